// Traces a NaN or an infinity in a model's outputs back to the ONNX tensor in which it arose.
//
// Sound models hold both: an attention mask is -inf, and a Where discards the NaN of 0 / 0. So the
// search follows the graph backwards, and stops at each tensor that does not hold what it seeks.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "converter/import/onnx/model.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

enum class NonFinite { NaN, Infinity };

/// For each tensor that a run has exposed, by name, whether it holds a NaN or an infinity. The
/// search passes through the tensors that are not listed.
class Sightings {
 public:
  void record(const std::string& name, const TensorView& tensor);
  bool has_seen(const std::string& name) const { return seen_.contains(name); }
  bool holds(const std::string& name, NonFinite kind) const;

 private:
  struct Contents {
    bool nan = false;
    bool infinity = false;
  };
  std::unordered_map<std::string, Contents> seen_;
};

/// Which tensors of an ONNX model's main graph each is computed from.
class Lineage {
 public:
  Lineage() = default;
  explicit Lineage(const OnnxModel& model);

  /// The earliest tensor from which `kind` reaches one of `ends`.
  std::optional<Origin> origin(NonFinite kind, std::vector<std::string> ends,
                               const Sightings& sightings) const;
  /// The tensors that the node which makes `tensor` reads.
  const std::vector<std::string>& sources(const std::string& tensor) const;
  /// Those on the way to `tensor` that have not been seen, back to the nearest that have.
  std::vector<std::string> unseen_before(const std::string& tensor,
                                         const Sightings& sightings) const;

 private:
  struct Entry {
    Origin origin;
    size_t position;
    std::vector<std::string> sources;
  };

  template <class Passes>
  std::vector<const Entry*> walk_back(std::vector<std::string> pending, const Passes& passes) const;

  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace nnplay::converter
