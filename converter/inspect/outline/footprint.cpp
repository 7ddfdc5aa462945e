#include "converter/inspect/outline/footprint.h"

#include <algorithm>
#include <cmath>

namespace nnplay::converter {
namespace {

/// A run for each pixel of a picture of 4 megapixels: 64 MiB.
constexpr int64_t kMostRuns = int64_t{1} << 22;
/// Far enough from overflow, and exact in JSON.
constexpr double kLargestAddress = 0x1p50;

}  // namespace

Footprint::Footprint(int64_t offset, int64_t element_bytes, std::vector<Axis> axes) {
  double reach = static_cast<double>(offset);
  for (const auto& [extent, stride] : axes) {
    if (extent <= 0) return;
    reach += std::abs(static_cast<double>(stride)) * static_cast<double>(extent - 1);
  }
  if (offset < 0 || reach > kLargestAddress) return;

  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1 || axis.stride == 0; });
  hull_ = {offset, offset + element_bytes};
  for (auto& [extent, stride] : axes) {
    (stride < 0 ? hull_.begin : hull_.end) += (extent - 1) * stride * element_bytes;
    stride = std::abs(stride) * element_bytes;
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  run_bytes_ = element_bytes;
  for (const Axis& axis : axes) {
    if (repeats_.empty() && axis.stride <= run_bytes_) {
      run_bytes_ += (axis.extent - 1) * axis.stride;
    } else {
      repeats_.push_back(axis);
    }
  }
}

ByteRuns Footprint::runs() const {
  if (run_bytes_ == 0) return {};
  ByteRuns runs = {{hull_.begin, hull_.begin + run_bytes_}};
  for (const auto& [extent, stride] : repeats_) {
    const int64_t count = std::ssize(runs);
    const bool overlaps = hull_.begin + stride < runs.back().end;
    if (overlaps || extent > kMostRuns / count) return {hull_};
    runs.resize(count * extent);
    for (int64_t i = count; i < count * extent; ++i) {
      runs[i] = {runs[i - count].begin + stride, runs[i - count].end + stride};
    }
  }
  return runs;
}

bool subtract_runs(ByteRuns& runs, const ByteRuns& taken) {
  ByteRuns left;
  bool met = false;
  size_t next = 0;
  for (ByteRange run : runs) {
    while (next < taken.size() && taken[next].end <= run.begin) ++next;
    for (size_t i = next; i < taken.size() && taken[i].begin < run.end; ++i) {
      met = true;
      if (run.begin < taken[i].begin) left.push_back({run.begin, taken[i].begin});
      run.begin = taken[i].end;
    }
    if (run.begin < run.end) left.push_back(run);
  }
  runs = std::move(left);
  return met;
}

}  // namespace nnplay::converter
