// Nested loops over the axes that several strided operands share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "schema/element_type.h"

namespace nnplay::player {

/// Loops, outermost first, that each advance `kOperands` positions by strides of their own.
template <int kOperands>
struct Loops {
  using Offsets = std::array<int64_t, kOperands>;

  struct Loop {
    int64_t extent = 1;
    Offsets stride{};
  };

  int depth = 0;
  std::array<Loop, kMaxRank> loop{};

  /// Adds an innermost loop, merging it into the previous one if every operand runs straight on.
  void push(int64_t extent, const Offsets& stride) {
    if (extent == 1) return;
    bool merges = depth > 0;
    for (int i = 0; merges && i < kOperands; ++i) {
      merges = loop[depth - 1].stride[i] == stride[i] * extent;
    }
    if (merges) {
      loop[depth - 1] = {loop[depth - 1].extent * extent, stride};
    } else {
      loop[depth++] = {extent, stride};
    }
  }

  /// Takes off the innermost loop, for a kernel to run; a loop of one trip if there is none.
  Loop pop() { return depth > 0 ? loop[--depth] : Loop{}; }

  int64_t trips() const {
    int64_t count = 1;
    for (int level = 0; level < depth; ++level) count *= loop[level].extent;
    return count;
  }

  /// Calls `visit(offsets)` for the trips from `begin` up to `end`, in order.
  template <class Visit>
  void for_each(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, kMaxRank> index;
    Offsets offsets{};
    int64_t rest = begin;
    for (int level = depth - 1; level >= 0; --level) {
      index[level] = 0;
      if (rest == 0) continue;  // spares the usual call, from trip 0, its divisions
      index[level] = rest % loop[level].extent;
      rest /= loop[level].extent;
      for (int i = 0; i < kOperands; ++i) offsets[i] += index[level] * loop[level].stride[i];
    }
    for (int64_t trip = begin; trip < end; ++trip) {
      visit(offsets);
      for (int level = depth - 1; level >= 0; --level) {
        const Loop& current = loop[level];
        const bool carries = ++index[level] == current.extent;
        const int64_t move = carries ? 1 - current.extent : 1;
        for (int i = 0; i < kOperands; ++i) offsets[i] += move * current.stride[i];
        if (!carries) break;
        index[level] = 0;
      }
    }
  }
};

constexpr int64_t divide_up(int64_t x, int64_t y) { return (x + y - 1) / y; }

/// Rounded up to whole cache lines.
constexpr int64_t whole_lines(int64_t bytes) { return divide_up(bytes, 64) * 64; }

/// A count of like items, cut into tasks of nearly equal size.
struct Split {
  /// Below this, handing work to another core costs more than it saves.
  static constexpr double kSmallestTaskNs = 5000;
  /// A few tasks each let a thread that was held up be helped.
  static constexpr int kTasksPerThread = 4;

  int64_t items = 0;
  int64_t tasks = 1;

  /// A run can stop between tasks, so none should take longer.
  static constexpr double kLongestTaskNs = 1e7;

  /// To write a byte of a page that the system has yet to supply.
  static constexpr double kWorstNsPerByte = 1;

  Split() = default;
  /// `worst_ns` is for items that some data, or fresh memory, makes far slower than usual.
  Split(int64_t items, double ns_per_item, int threads, double worst_ns = 0)
      : Split(among(threads, items, ns_per_item)) {
    const double brief =
        static_cast<double>(items) * std::max(ns_per_item, worst_ns) / kLongestTaskNs;
    if (brief > static_cast<double>(tasks)) {
      tasks = std::min(static_cast<int64_t>(std::min(brief, 0x1p30)), items);
    }
  }

  /// Only as far as the threads need, for tasks that look out for a stop themselves.
  static Split among(int threads, int64_t items, double ns_per_item) {
    Split split;
    split.items = items;
    const double worthwhile = static_cast<double>(items) * ns_per_item / kSmallestTaskNs;
    if (threads == 1 || worthwhile < 2 || items < 2) return split;
    split.tasks = std::min(
        items, static_cast<int64_t>(std::min<double>(worthwhile, threads * kTasksPerThread)));
    if (split.tasks > threads) split.tasks -= split.tasks % threads;
    return split;
  }

  int64_t begin(int64_t task) const { return items / tasks * task + std::min(task, items % tasks); }
  int64_t end(int64_t task) const { return begin(task + 1); }
};

}  // namespace nnplay::player
