// Checks the caller's inputs against the model, and makes them what steps expect: dense, aligned,
// and out of the way of every write.
#pragma once

#include <span>
#include <vector>

#include "src/run/memories.h"

namespace nnplay::player {

using InputList = std::span<const nnp_tensor* const>;

/// Throws unless the tensor and its data suit the port. Returns its size in bytes when dense.
int64_t check_tensor(const nnp_port& port, const nnp_tensor* tensor);

/// Makes a dense copy of a tensor that has strides and is not empty.
void copy_strided(std::byte* to, const nnp_tensor& tensor);

class Inputs {
 public:
  explicit Inputs(const Model& model);

  /// Sets the symbols from the shapes, and points the input blocks at the data or at a copy of it.
  void accept(InputList tensors, std::span<int64_t> registers, Memories& memories);

  /// Ignores the data, and reserves room for the case that all of it must be copied.
  void accept_shapes(InputList tensors, std::span<int64_t> registers, Memories& memories);

 private:
  struct DynamicAxis {
    uint32_t input;
    uint32_t axis;
    uint32_t symbol;
  };

  struct Slot {
    int element_size;
    /// When dense.
    int64_t bytes;
    bool staged;
  };

  void check_shapes(InputList tensors, std::span<int64_t> registers);
  void set_symbols(InputList tensors, std::span<int64_t> registers) const;
  void stage(InputList tensors, Memories& memories) const;
  void reserve_staging(Memories& memories) const;

  std::span<const nnp_port> ports_;
  uint32_t first_size_register_;
  std::vector<DynamicAxis> dynamic_axes_;
  std::vector<Slot> slots_;
};

}  // namespace nnplay::player
