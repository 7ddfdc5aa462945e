// Checks indices, and moves the elements that they name, for Gather and Scatter.
#include "src/steps/index/indexing.h"

#include <cstring>

#include "src/base/message.h"
#include "src/steps/loop_order.h"

namespace nnplay::player {
namespace {

using Direction = Indexing::Direction;

/// Offsets at a time: 2 KB of stack, and enough to hide the cost of a call.
constexpr int64_t kOffsetsAtOnce = 256;
/// Shorter rows are copied faster element by element than by a call of memcpy.
constexpr int64_t kShortestCopiedRow = 5;
/// A loop with this many trips divides evenly enough among threads.
constexpr int64_t kAmpleTrips = 32;
constexpr double kIndexingNsPerElement = 1;
constexpr double kNsPerCopiedByte = 0.05;

template <Direction kDirection>
void copy_bytes(std::byte* dense, std::byte* indexed, size_t bytes) {
  // memmove, because a faulty file may overlap the two.
  if (kDirection == Direction::Gather) {
    std::memmove(dense, indexed, bytes);
  } else {
    std::memmove(indexed, dense, bytes);
  }
}

template <Direction kDirection, size_t kBytes>
void copy_elements(const RowPairs& pairs) {
  pairs.for_each_element(
      [](std::byte* dense, std::byte* indexed) { copy_bytes<kDirection>(dense, indexed, kBytes); });
}

template <Direction kDirection>
void copy_rows(const RowPairs& pairs) {
  for (int64_t i = 0; i < pairs.count; ++i) {
    copy_bytes<kDirection>(pairs.dense + i * pairs.spacing, pairs.indexed + pairs.offsets[i],
                           pairs.length * pairs.dense_stride);
  }
}

template <Direction kDirection>
Indexing::Move copier(bool whole_rows, int size) {
  if (whole_rows) return copy_rows<kDirection>;
  switch (size) {
    case 1: return copy_elements<kDirection, 1>;
    case 2: return copy_elements<kDirection, 2>;
    case 4: return copy_elements<kDirection, 4>;
    default: return copy_elements<kDirection, 8>;
  }
}

/// Returns how many it has gathered: all, or those before a negative or a bad index.
template <class Index, size_t kBytes>
int64_t gather_singly(const Indexing::Singles& given) {
  const Indexing::Singles run = given;
  const std::byte* indexed = run.indexed;
  std::byte* dense = run.dense;
  const std::byte* indices = run.indices;
  for (int64_t left = run.count; left > 0; --left) {
    const int64_t index = *reinterpret_cast<const Index*>(indices);
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(run.extent)) return run.count - left;
    std::memmove(dense, indexed + index * run.stride, kBytes);
    dense += run.spacings[0];
    indexed += run.spacings[1];
    indices += run.spacings[2];
  }
  return run.count;
}

template <class Index>
auto single_gatherer(int size) {
  return size == 1   ? gather_singly<Index, 1>
         : size == 2 ? gather_singly<Index, 2>
         : size == 4 ? gather_singly<Index, 4>
                     : gather_singly<Index, 8>;
}

void check(const Tensor& dense, const Tensor& indices, const Tensor& indexed) {
  require(indices.type == ElementType::I32 || indices.type == ElementType::I64,
          "indices are int32 or int64");
  require(size_of(dense.type) == size_of(indexed.type) && size_of(dense.type) != 0,
          "a gather or scatter moves elements of one size");
  require(indices.rank == dense.rank + 1 && indices.extent[dense.rank] == indexed.rank - dense.rank,
          "a gather or scatter has one index for each indexed axis");
  for (int axis = 0; axis < dense.rank; ++axis) {
    require(
        indices.extent[axis] == dense.extent[axis] && indexed.extent[axis] == dense.extent[axis],
        "the operands of a gather or scatter agree on their leading axes");
  }
}

}  // namespace

void Indexing::bind(Direction direction, const Tensor& dense, const Tensor& indices,
                    const Tensor& indexed, int threads, Move combine) {
  check(dense, indices, indexed);
  const int size = size_of(dense.type);
  const int index_size = size_of(indices.type);
  dense_ = dense.address;
  indexed_ = indexed.address;
  indices_ = indices.address;
  wide_indices_ = indices.type == ElementType::I64;
  index_stride_ = indices.stride[dense.rank] * index_size;
  axis_count_ = indexed.rank - dense.rank;
  for (int i = 0; i < axis_count_; ++i) {
    axes_[i] = {indexed.extent[dense.rank + i], indexed.stride[dense.rank + i] * size};
  }
  split_ = {};
  has_rows_ = false;
  if (dense.elements() == 0) return;

  Loops<3> loops;
  for (int axis = 0; axis < dense.rank; ++axis) {
    loops.push(dense.extent[axis], {dense.stride[axis] * size, indexed.stride[axis] * size,
                                    indices.stride[axis] * index_size});
  }
  // Two updates can meet only if they differ on no axis along which the target moves.
  loops_ = in_memory_order(loops, [direction](const auto& outer, const auto& inner) {
    return direction == Direction::Gather || outer.stride[kIndexed] != 0 ||
           inner.stride[kIndexed] != 0;
  });
  has_rows_ = loops_.depth > 0 && loops_.loop[loops_.depth - 1].stride[kIndices] == 0;
  const bool gathers_elements = direction == Direction::Gather && !has_rows_;
  if (gathers_elements && loops_.depth >= 2) {
    auto& inner = loops_.loop[loops_.depth - 1];
    auto& outer = loops_.loop[loops_.depth - 2];
    if (inner.extent < kShortestCopiedRow && outer.extent > inner.extent) std::swap(inner, outer);
  }
  gather_singly_ = !gathers_elements || axis_count_ != 1 ? nullptr
                   : wide_indices_                       ? single_gatherer<int64_t>(size)
                                                         : single_gatherer<int32_t>(size);
  whole_ = nest_of(loops_);

  const auto& [length, stride] = whole_.row;
  const bool whole_rows = combine == nullptr && length >= kShortestCopiedRow &&
                          stride[kDense] == size && stride[kIndexed] == size;
  move_ = combine != nullptr               ? combine
          : direction == Direction::Gather ? copier<Direction::Gather>(whole_rows, size)
                                           : copier<Direction::Scatter>(whole_rows, size);
  choose_split(direction, whole_rows ? kNsPerCopiedByte * size : kIndexingNsPerElement, threads);
}

/// Takes the outermost loop that is long enough, or else the longest. A scatter can take only one
/// along which the target moves, so that no element is written by two tasks.
void Indexing::choose_split(Direction direction, double ns_per_element, int threads) {
  int64_t trips = 1;
  for (int level = 0; level < loops_.depth && trips < kAmpleTrips; ++level) {
    const auto& [extent, stride] = loops_.loop[level];
    if (extent > trips && (direction == Direction::Gather || stride[kIndexed] != 0)) {
      trips = extent;
      split_level_ = level;
    }
  }
  const int64_t elements_per_trip = loops_.trips() / trips;
  const auto elements = static_cast<double>(elements_per_trip);
  // Only a gather writes memory that may be fresh.
  const double bytes = direction == Direction::Gather ? elements * sizeof(float) : 0;
  split_ = Split(trips, ns_per_element * elements, threads, bytes * Split::kWorstNsPerByte);
}

Indexing::Nest Indexing::nest_of(Loops<3> loops) const {
  const Loops<3>::Loop row = has_rows_ ? loops.pop() : Loops<3>::Loop{};
  const Loops<3>::Loop picks = loops.pop();
  return {loops, picks, row};
}

void Indexing::run(const Frame& frame) const {
  if (split_.items == 0) return;
  Fault fault;
  if (split_.tasks == 1) {
    walk(frame, whole_, {}, fault);
  } else {
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      Loops<3> share = loops_;
      auto& [extent, stride] = share.loop[split_level_];
      const int64_t begin = split_.begin(task);
      extent = split_.end(task) - begin;
      const Loops<3>::Offsets origin = {begin * stride[0], begin * stride[1], begin * stride[2]};
      walk(frame, nest_of(share), origin, fault);
    });
  }
  if (fault.found) {
    fail(NNP_INVALID_INPUT, "index {} is out of range for an axis of extent {}",
         {fault.index, fault.extent});
  }
}

void Indexing::walk(const Frame& frame, const Nest& nest, const Loops<3>::Offsets& origin,
                    Fault& fault) const {
  const Loops<3>::Loop& picks = nest.picks;
  int64_t offsets[kOffsetsAtOnce];
  bool failed = false;
  nest.outer.for_each(0, nest.outer.trips(), [&](const Loops<3>::Offsets& at) {
    for (int64_t first = 0, count = 0; first < picks.extent && !failed; first += count) {
      count = std::min(picks.extent - first, kOffsetsAtOnce);
      const auto start = [&](Address address, int operand) {
        return frame.at(address) + (origin[operand] + at[operand] + first * picks.stride[operand]);
      };
      if (gather_singly_ != nullptr && first == 0) {
        first = gather_singly_({start(dense_, kDense), start(indexed_, kIndexed),
                                start(indices_, kIndices), picks.stride, picks.extent,
                                axes_[0].extent, axes_[0].stride});
        count = std::min(picks.extent - first, kOffsetsAtOnce);
        if (count == 0) return;
      }
      for (int64_t i = 0; i < count; ++i) offsets[i] = i * picks.stride[kIndexed];
      const std::byte* indices = start(indices_, kIndices);
      const int64_t spacing = picks.stride[kIndices];
      failed = wide_indices_ ? !resolve<int64_t>(indices, spacing, count, offsets, fault)
                             : !resolve<int32_t>(indices, spacing, count, offsets, fault);
      if (failed) return;
      move_({.dense = start(dense_, kDense),
             .indexed = start(indexed_, kIndexed),
             .offsets = offsets,
             .count = count,
             .spacing = picks.stride[kDense],
             .length = nest.row.extent,
             .dense_stride = nest.row.stride[kDense],
             .indexed_stride = nest.row.stride[kIndexed],
             .kernels = *frame.kernels});
    }
  });
}

/// Adds to each of `count` offsets what its indices say. False if one is out of range.
template <class Index>
bool Indexing::resolve(const std::byte* indices, int64_t spacing, int64_t count, int64_t* offsets,
                       Fault& fault) const {
  for (int axis = 0; axis < axis_count_; ++axis) {
    const auto [extent, stride] = axes_[axis];
    const std::byte* column = indices + axis * index_stride_;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = *reinterpret_cast<const Index*>(column + i * spacing);
      const int64_t position = index < 0 ? index + extent : index;
      if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(extent)) [[unlikely]] {
        if (!fault.found.exchange(true)) {
          fault.index = index;
          fault.extent = extent;
        }
        return false;
      }
      offsets[i] += position * stride;
    }
  }
  return true;
}

}  // namespace nnplay::player
