// Lets a run write its large outputs straight into the arrays that Python gets.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "python/core/arrays.h"

namespace nnplay::python {

class OutputArrays {
 public:
  explicit OutputArrays(const Player& player, size_t count) : player_(player), outputs_(count) {}

  /// Before a run: the output is to be returned, in the array `into` if that is not None.
  void want(size_t index, nb::handle into);
  /// For `nnp_run_options.place_output`. It needs no GIL.
  void* place(size_t index) noexcept;
  /// After a run. Only the first call for an output can spare the copy.
  nb::object take(size_t index);
  /// Lets go of what was wanted and not taken.
  void forget();
  /// Gives back the memory that no array has.
  void trim();

 private:
  struct Block {
    struct alignas(64) Line {
      std::byte bytes[64];
    };
    std::unique_ptr<Line[]> lines;
    size_t size = 0;
  };

  struct Output {
    bool is_wanted = false;
    std::optional<BorrowedTensor> into;
    nb::object into_array;
    /// Each is used again once its array is gone, which spares a large one its page faults. A loop
    /// often holds the last result while it computes the next.
    std::array<std::shared_ptr<Block>, 2> blocks;
    std::shared_ptr<Block> placed;
  };

  bool all_suit_their_arrays() const;
  static std::shared_ptr<Block> block_for(Output& output, size_t size);

  const Player& player_;
  std::vector<Output> outputs_;
};

}  // namespace nnplay::python
