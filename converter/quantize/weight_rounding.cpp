#include "converter/quantize/weight_rounding.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "converter/backend/evaluate.h"
#include "converter/base/progress.h"
#include "schema/words.h"

namespace nnplay::converter {
namespace {

/// A channel is ruined if rounding changes its other weights by this part of their root mean
/// square. In int8 that takes an outlier of about 150 times theirs.
constexpr double kRuinousError = 1.0 / 3;

constexpr float kLargestFloat16 = 65504;
constexpr float kLeastNormalFloat16 = 0x1p-14F;
constexpr float kLargestBFloat16 = 0x1.fep127F;
/// Its scale times any sum of 32 bits is finite.
constexpr float kLargestWordWeight = 0x1p90F;

/// Sums of squares.
struct Energy {
  double weights = 0;
  double errors = 0;

  void add(double weight, double rounded) {
    weights += weight * weight;
    errors += (rounded - weight) * (rounded - weight);
  }
  double relative_error() const { return weights > 0 ? std::sqrt(errors / weights) : 0; }
};

/// A channel at a time, since the tensor need not be aligned.
class Channels {
 public:
  explicit Channels(const Tensor& tensor) : tensor_(tensor), weights_(tensor.shape()[1]) {}

  int64_t count() const { return tensor_.shape()[0]; }
  int64_t terms() const { return tensor_.shape()[1]; }
  const float* operator[](int64_t channel) {
    if (channel % kChannelsPerBeat == 0) ProgressInForce::heartbeat();
    const size_t bytes = weights_.size() * sizeof(float);
    std::memcpy(weights_.data(), tensor_.bytes().data() + channel * bytes, bytes);
    return weights_.data();
  }

 private:
  static constexpr int64_t kChannelsPerBeat = 32;

  const Tensor& tensor_;
  std::vector<float> weights_;
};

/// The position of the largest magnitude, or of a NaN.
int64_t extreme_of(const float* weights, int64_t count) {
  int64_t extreme = 0;
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float size = std::abs(weights[i]);
    if (size <= largest) continue;
    if (std::isnan(size)) return i;
    largest = size;
    extreme = i;
  }
  return extreme;
}

/// With one scale for each channel, or for each block of Q8.
NarrowTensor round_to_int8(const Tensor& tensor, bool in_blocks) {
  Channels channels(tensor);
  const int64_t terms = channels.terms();
  const int64_t block = in_blocks ? std::min<int64_t>(NNP_Q_BLOCK, terms) : terms;
  const auto data = allocate_bytes(tensor.count());
  auto* code = reinterpret_cast<int8_t*>(data.get());
  std::vector<float> scales;
  for (int64_t channel = 0; channel < channels.count(); ++channel) {
    const float* weights = channels[channel];
    for (int64_t begin = 0; begin < terms; begin += block) {
      const int64_t count = std::min(block, terms - begin);
      const float exact = std::abs(weights[begin + extreme_of(weights + begin, count)]) / INT8_MAX;
      // The player would flush a scale that is not a normal number.
      const float scale = scales.emplace_back(exact < 2 * FLT_MIN ? 0
                                              : in_blocks         ? with_half_precision(exact)
                                                                  : exact);
      for (int64_t i = begin; i < begin + count; ++i) {
        *code++ = static_cast<int8_t>(
            scale != 0 ? nearest_code(weights[i] / scale, INT8_MIN, INT8_MAX) : 0);
      }
    }
  }
  return {.codes = {ElementType::I8, tensor.shape(), data.get(), data},
          .scales = {ElementType::F32,
                     {channels.count(), std::ssize(scales) / channels.count()},
                     scales.data()},
          .blocks = in_blocks ? CodedWeights{1, block} : CodedWeights{}};
}

RoundedWeights round_to_codes(const Tensor& tensor, nnp_weight_format type,
                              const SecondMoments* moments) {
  const bool int4 = type == NNP_WEIGHTS_INT4 || type == NNP_WEIGHTS_Q4;
  RoundedWeights rounded{int4 ? round_to_int4(tensor, moments)
                              : round_to_int8(tensor, type == NNP_WEIGHTS_Q8)};
  rounded.tensor.blocks.takes_bytes = nnp_is_q(type) != 0;
  Channels channels(tensor);
  const int64_t terms = channels.terms();
  const int64_t block = rounded.tensor.blocks.block > 1 ? rounded.tensor.blocks.block : terms;
  Energy total;
  for (int64_t channel = 0, at = 0; channel < channels.count(); ++channel) {
    const float* weights = channels[channel];
    const auto* codes =
        reinterpret_cast<const int8_t*>(rounded.tensor.codes.bytes().data()) + channel * terms;
    const int64_t extreme = extreme_of(weights, terms);
    Energy others;
    bool alive = false;
    for (int64_t begin = 0; begin < terms; begin += block) {
      const auto scale = rounded.tensor.scales.at<float>(at++);
      alive = alive || scale != 0;
      for (int64_t i = begin; i < std::min(begin + block, terms); ++i) {
        const float weight = static_cast<float>(codes[i]) * scale;
        i == extreme ? total.add(weights[i], weight) : others.add(weights[i], weight);
      }
    }
    // Weights that make up for each other's errors stray on purpose.
    if (alive && !(int4 && moments != nullptr) && others.relative_error() > kRuinousError) {
      return {.misfit = "an outlier would ruin the rest of its channel"};
    }
    total.weights += others.weights;
    total.errors += others.errors;
  }
  rounded.error = total.relative_error();
  return rounded;
}

/// Returns the block's scale, which is the step that the player would give a row of these.
float code_words(const float* weights, int64_t count, int16_t* codes) {
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += double{weights[i]} * weights[i];
  const float largest = std::abs(weights[extreme_of(weights, count)]);
  const float scale = nnp_word_step(static_cast<float>(std::min<double>(squares, FLT_MAX)), largest,
                                    std::sqrt(static_cast<float>(count)));
  for (int64_t i = 0; i < count; ++i) {
    codes[i] = static_cast<int16_t>(nnp_word_bits(weights[i] / scale));
  }
  return scale;
}

/// The norm of each row of the matrix whose columns are so many channels, from the `first` on, over
/// the largest. The columns count alike, whatever their own scales.
std::vector<double> row_norms_of(Channels& channels, int64_t first, int64_t count) {
  const auto terms = static_cast<size_t>(channels.terms());
  std::vector<double> norms(terms, 1);
  // The second round measures the columns without a huge row's say.
  for (int round = 0; round < 2; ++round) {
    std::vector<double> inverses(terms);
    std::ranges::transform(norms, inverses.begin(), [](double x) { return x > 0 ? 1 / x : 0; });
    std::vector<double> squares(terms);
    for (int64_t channel = first; channel < first + count; ++channel) {
      const float* weights = channels[channel];
      const auto square = [](double x) { return x * x; };
      const double column = std::transform_reduce(
          weights, weights + terms, inverses.begin(), 0.0, std::plus{},
          [&](double weight, double inverse) { return square(weight * inverse); });
      const double share = column > 0 ? 1 / column : 0;
      for (size_t i = 0; i < terms; ++i) squares[i] += square(weights[i]) * share;
    }
    const double largest = std::max(std::ranges::max(squares), DBL_MIN);
    std::ranges::transform(squares, norms.begin(),
                           [&](double x) { return std::sqrt(x / largest); });
  }
  return norms;
}

/// A term whose weights are r times the usual is often 1 / r times as large itself. With the root
/// of r as its row scale, both operands give up as many digits. But large weights often meet large
/// terms, so those get less; and neither side's weights give up more than a limit.
std::vector<float> row_scales_of(const std::vector<double>& norms) {
  constexpr double kMostLoss = 16;
  std::vector<double> live = norms;
  std::erase(live, 0.0);
  if (live.empty()) return std::vector<float>(norms.size());
  const auto usual = live.begin() + std::ssize(live) * 7 / 8;
  std::ranges::nth_element(live, usual);
  const auto scale_of = [&](double norm) {
    const double r = norm / *usual;
    return r > 1 ? std::max(std::sqrt(std::sqrt(r)), r / kMostLoss)
                 : std::min(std::sqrt(r), r * kMostLoss);
  };
  std::vector<float> scales;
  scales.reserve(norms.size());
  for (const double norm : norms) {
    const auto scale = static_cast<float>(std::min(scale_of(norm), 0x1p100));
    scales.push_back(norm > 0 ? std::max(scale, FLT_MIN) : 0);
  }
  return scales;
}

RoundedWeights round_to_words(const Tensor& tensor, const WordLayout& layout) {
  Channels channels(tensor);
  const int64_t terms = channels.terms();
  const int64_t columns = channels.count() / layout.matrices;
  const int64_t block = layout.block > 0 ? layout.block : nnp_word_block(terms);
  const int64_t blocks = (terms + block - 1) / block;
  const auto data = allocate_bytes(tensor.count() * int64_t{sizeof(int16_t)});
  std::vector<float> scales;
  std::vector<float> row_scales;
  std::vector<float> evened(terms);
  Energy energy;
  for (int64_t channel = 0; channel < channels.count(); ++channel) {
    if (channel % columns == 0) {
      std::ranges::copy(row_scales_of(row_norms_of(channels, channel, columns)),
                        std::back_inserter(row_scales));
    }
    const float* rows = &row_scales[channel / columns * terms];
    const float* weights = channels[channel];
    for (int64_t i = 0; i < terms; ++i) evened[i] = weights[i] / std::max(rows[i], FLT_MIN);
    int16_t* codes = reinterpret_cast<int16_t*>(data.get()) + channel * terms;
    for (int64_t begin = 0; begin < terms; begin += block) {
      const int64_t end = std::min(begin + block, terms);
      const double scale =
          scales.emplace_back(code_words(&evened[begin], end - begin, codes + begin));
      for (int64_t i = begin; i < end; ++i) energy.add(weights[i], codes[i] * scale * rows[i]);
    }
  }
  return {{.codes = {ElementType::I16, {layout.matrices, columns, terms}, data.get(), data},
           .scales = {ElementType::F32, {layout.matrices, columns, blocks}, scales.data()},
           .blocks = blocks > 1 ? CodedWeights{2, block} : CodedWeights{},
           .row_scales = {ElementType::F32, {layout.matrices, 1, terms}, row_scales.data()}},
          energy.relative_error()};
}

RoundedWeights round_to_halves(const Tensor& tensor, ElementType type) {
  RoundedWeights rounded{{.codes = cast_tensor(tensor, type)}};
  const Tensor widened = rounded.tensor.widened();
  const auto* after = reinterpret_cast<const float*>(widened.bytes().data());
  Energy energy;
  for (int64_t i = 0; i < tensor.count(); ++i) energy.add(tensor.at<float>(i), after[i]);
  rounded.error = energy.relative_error();
  return rounded;
}

/// Infinite if any weight is not finite.
float largest_weight(const Tensor& tensor) {
  Channels channels(tensor);
  float largest = 0;
  for (int64_t channel = 0; channel < channels.count(); ++channel) {
    const float* weights = channels[channel];
    const float size = std::abs(weights[extreme_of(weights, channels.terms())]);
    largest = std::isnan(size) ? INFINITY : std::max(largest, size);
  }
  return largest;
}

}  // namespace

nnp_weight_format worth_using(nnp_weight_format type, int64_t terms) {
  // With fewer terms than this, a scale takes much of what its codes save.
  constexpr int64_t kFewestTermsToScale = 16;
  const bool scaled = type == NNP_WEIGHTS_INT8 || type == NNP_WEIGHTS_INT4 || nnp_is_q(type) != 0;
  return scaled && terms < kFewestTermsToScale ? NNP_WEIGHTS_FLOAT16 : type;
}

nnp_weight_format next_wider(nnp_weight_format type) {
  if (type == NNP_WEIGHTS_INT4) return NNP_WEIGHTS_INT8;
  if (type == NNP_WEIGHTS_Q4) return NNP_WEIGHTS_Q8;
  return type == NNP_WEIGHTS_INT8 || type == NNP_WEIGHTS_Q8 ? NNP_WEIGHTS_FLOAT16
                                                            : NNP_WEIGHTS_FLOAT32;
}

RoundedWeights round_weights(const Tensor& channels, nnp_weight_format type,
                             const WordLayout& words, const SecondMoments* moments) {
  const float largest = largest_weight(channels);
  if (std::isinf(largest)) return {.misfit = "some are not finite"};
  // A code may stand for a little more than the largest weight.
  const float limit = type == NNP_WEIGHTS_INT16      ? kLargestWordWeight
                      : type == NNP_WEIGHTS_FLOAT16  ? kLargestFloat16
                      : type == NNP_WEIGHTS_BFLOAT16 ? kLargestBFloat16
                                                     : FLT_MAX / 2;
  if (largest > limit) return {.misfit = "some are too large"};
  if (type == NNP_WEIGHTS_INT16) {
    const bool tiny = largest > 0 && largest < FLT_MIN * int{NNP_WORD_NORM};
    return tiny ? RoundedWeights{.misfit = "all are too small"} : round_to_words(channels, words);
  }
  if (type == NNP_WEIGHTS_BFLOAT16) return round_to_halves(channels, ElementType::BF16);
  if (type != NNP_WEIGHTS_FLOAT16) return round_to_codes(channels, type, moments);
  if (largest > 0 && largest < kLeastNormalFloat16) return {.misfit = "all are too small"};
  return round_to_halves(channels, ElementType::F16);
}

}  // namespace nnplay::converter
