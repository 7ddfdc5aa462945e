// The operands and arguments of each kind of step, by name.
//
// A step has three lists: its reads, its writes and its arguments. This is the one place that says
// where each stands. The *_steps.fbs files give their types, shapes and meanings.
#pragma once

#include <concepts>

namespace nnplay::operands {

// A position in one of the lists. It converts to an index, but no bare number converts to it.
enum Read : int {};
enum Write : int {};
enum Argument : int {};

/// The argument `count` places after `first`, as in `kPadBefore + axis`.
constexpr Argument operator+(Argument first, std::integral auto count) {
  return Argument{static_cast<int>(first) + static_cast<int>(count)};
}

/// The result of every step that has just one.
inline constexpr Write kY{0};
/// What a step computes on, unless its kind has a better name for it.
inline constexpr Read kX{0};

namespace gather {
inline constexpr Read kData{0}, kIndices{1};
/// Of a lookup in narrow panels.
inline constexpr Argument kColumns{0};
}  // namespace gather

namespace scatter {
inline constexpr Read kUpdates{0}, kIndices{1};
}

namespace norm {
inline constexpr Read kScale{1}, kBias{2};
}

/// MatMul, whose a is x and whose b is the weights; Conv; and IntegerLayer.
namespace layer {
inline constexpr Read kWeights{1}, kBias{2}, kResidual{3};
/// Of a MatMul or a direct Conv that has a `weight_level`.
inline constexpr Read kPairSums{4}, kColumnScales{5}, kLiveTerms{6};
/// Of a Conv that `allows_winograd`.
inline constexpr Read kChannelCredits{7}, kTransformed{8};
}  // namespace layer

/// Conv, IntegerLayer and Pool. Each is the first of three: for d, h and w.
namespace window {
inline constexpr Argument kPadBefore{0};
/// Only Pool has it.
inline constexpr Argument kPadAfter{3};
}  // namespace window

namespace conv_block {
inline constexpr Read kPointwiseWeights{4}, kPointwiseBias{5};
}

namespace integer {
inline constexpr Read kColumnSums{4}, kOffsets{5}, kWeightZeros{6}, kScales{7}, kXZero{8},
    kXScale{9}, kHeadrooms{10};
}

namespace recurrent {
inline constexpr Read kWeights{1}, kResetWeights{2}, kBias{3}, kPeepholes{4}, kLengths{5},
    kFirstH{6}, kFirstC{7};
inline constexpr Write kH{0}, kC{1}, kEachH{2};
}  // namespace recurrent

namespace attention {
inline constexpr Read kQueries{0}, kKeys{1}, kValues{2}, kMask{3}, kKeep{4};
inline constexpr Argument kFirstPosition{0};
}  // namespace attention

/// NonZero and Nms.
namespace selection {
inline constexpr Write kSelected{0}, kCount{1};
}

namespace nms {
inline constexpr Read kBoxes{0}, kScores{1}, kMostOverlap{2}, kScoreFloor{3};
}

namespace trees {
inline constexpr Read kValues{1};
}

namespace fft {
inline constexpr Read kRoots{1};
}

namespace resample {
inline constexpr Read kColumnIndices{1}, kColumnWeights{2}, kRowIndices{3}, kRowWeights{4};
}

namespace external {
inline constexpr Argument kScratchBytes{0};
}

}  // namespace nnplay::operands
