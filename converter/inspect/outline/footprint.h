// The bytes that a strided operand touches. Parts of a channels-last Concat interleave, so their
// first and last bytes alone do not tell whether two of them meet.
#pragma once

#include <cstdint>
#include <vector>

namespace nnplay::converter {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool meets(const ByteRange& other) const { return begin < other.end && other.begin < end; }
};

/// In rising order, and apart from each other.
using ByteRuns = std::vector<ByteRange>;

class Footprint {
 public:
  struct Axis {
    int64_t extent;
    /// In elements.
    int64_t stride;
  };

  Footprint() = default;
  /// It is empty if an extent is not positive, or if no memory could hold it.
  Footprint(int64_t offset, int64_t element_bytes, std::vector<Axis> axes);

  /// From its first byte to its last.
  const ByteRange& hull() const { return hull_; }
  /// The hull stands in for more runs than are quick to list.
  ByteRuns runs() const;

 private:
  ByteRange hull_;
  int64_t run_bytes_ = 0;
  /// The axes along which the run repeats, the smallest stride first. These strides are in bytes.
  std::vector<Axis> repeats_;
};

/// Takes the bytes of `taken` out of `runs`, and tells whether there were any.
bool subtract_runs(ByteRuns& runs, const ByteRuns& taken);

}  // namespace nnplay::converter
