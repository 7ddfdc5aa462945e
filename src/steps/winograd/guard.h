// Finds the outputs of a Winograd tile that the fast path would get wrong; see accuracy_guard.h.
#pragma once

#include <array>

#include "src/steps/winograd/layer.h"

namespace nnplay::player {

struct TileVerdict {
  /// Bit i is set if line i of the tile must be computed directly.
  uint8_t direct_lines;
  /// Bit 8 i + j is set if output j of line i reads only zeros, so that its sum is exactly zero.
  uint64_t zero_sums;

  bool is_fast() const { return direct_lines == 0 && zero_sums == 0; }
  bool is_direct(int line) const { return (direct_lines >> line & 1) != 0; }
  static uint64_t bit(int line, int pixel) { return uint64_t{1} << (8 * line + pixel); }
};

class WinogradGuard {
 public:
  explicit WinogradGuard(const WinogradLayer& layer) : layer_(layer) {}

  void bind(const Binder& binder);

  /// `magnitude` is the largest among all the inputs of the tile.
  TileVerdict judge(const Frame& frame, const Corner& at, float magnitude) const;

 private:
  /// Neighbouring outputs along an axis, whose windows have one input in common.
  struct Group {
    int first;
    int end;
    int input;
    /// The largest of their gains.
    float gain;
  };
  struct Axis {
    Axis() = default;
    Axis(const TileAxis& form, const ConvAxis& axis);

    int64_t form_index = -1;
    /// For each output, how many times its rounding errors exceed float32's.
    std::array<float, winograd::kMostPoints> gains{};
    std::array<Group, winograd::kMostPoints> groups{};
    int group_count = 0;
  };

  bool common_inputs_suffice(const Frame& frame, const Corner& at, float magnitude) const;
  TileVerdict judge_each_window(const Frame& frame, const Corner& at, float magnitude) const;

  const WinogradLayer& layer_;
  Axis h_;
  Axis w_;
  /// By which each channel is multiplied before it vouches for a window.
  Address credits_;
  float least_share_ = 0;
};

}  // namespace nnplay::player
