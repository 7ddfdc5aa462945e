// Three things keep the error of a sum small, each by what is known of x:
//  - An output's scale is the one of least error, given that the few groups of weights which then
//    lack headroom must shrink. Channels of x that vary more count for more.
//  - Neighbouring pixels are alike, so a tap makes up for the errors of the taps before it.
//  - What is left of the error's mean is reported, for the bias to take back.
#include "converter/quantize/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace nnplay::converter {
namespace {

/// A channel that hardly varies on the samples may on other inputs. This is the least that it
/// counts for, as a part of the mean.
constexpr double kLeastImportance = 0.05;
/// Beyond this, errors that are passed on grow faster than they cancel.
constexpr float kMostCorrelation = 0.85F;
/// For an output with no weights to speak of.
constexpr double kLeastScale = 0x1p-60;

/// One term of the sums of a group of outputs.
struct Term {
  float mean = 0;
  float variance = 0;
  float importance = 0;
  /// Its correlation with the tap to its left and the one above, where those exist.
  float left = 0;
  float above = 0;
};

/// Rounds one output's weights at a time.
class Rounder {
 public:
  Rounder(const Filters& filters, nnp_headroom headroom)
      : filters_(filters),
        channels_(filters.weights.shape().back()),
        count_(filters.weights.count() / filters.weights.shape()[0]),
        row_(filters.window.empty() ? 0 : filters.window.back().taps * channels_),
        group_size_(headroom == NNP_QUAD_HEADROOM   ? 4
                    : headroom == NNP_PAIR_HEADROOM ? 2
                                                    : 1),
        terms_(nnp_padded_terms(count_)),
        members_(terms_.size()),
        weights_(terms_.size()),
        codes_(terms_.size()),
        errors_(row_ + channels_ + terms_.size()) {
    std::vector<int> filled(terms_.size());
    for (int64_t term = 0; term < std::ssize(terms_); ++term) {
      const int64_t group = group_size_ == 1 ? term : nnp_headroom_group(headroom, term);
      members_[group * group_size_ + filled[group]++] = term;
    }
  }

  RoundedFilters run() {
    const int64_t outputs = filters_.weights.shape()[0];
    const int64_t outputs_per_group = outputs / filters_.groups;
    std::vector<int8_t> codes;
    codes.reserve(filters_.weights.count());
    RoundedFilters result;
    for (int64_t output = 0; output < outputs; ++output) {
      if (output % outputs_per_group == 0) describe_terms(output / outputs_per_group);
      const size_t bytes = count_ * sizeof(float);
      std::memcpy(weights_.data(), &filters_.weights.bytes()[output * bytes], bytes);
      const double least = filters_.least_scales.empty() ? 0 : filters_.least_scales[output];
      const auto scale = static_cast<float>(std::max({best_scale(), least, kLeastScale}));
      round(scale);
      make_headroom();
      measure(scale, result);
      codes.insert(codes.end(), codes_.data(), codes_.data() + count_);
    }
    result.codes = Tensor(ElementType::I8, filters_.weights.shape(), codes.data());
    return result;
  }

 private:
  /// The weights of one sign in one group: their sum, and what each unit squared of shrinking it
  /// costs.
  struct Load {
    double sum = 0;
    double stiffness = 0;
  };

  void describe_terms(int64_t group) {
    const Window& window = filters_.window;
    const int64_t columns = window.empty() ? 1 : window.back().taps;
    const int64_t rows = window.size() < 2 ? 1 : window[window.size() - 2].taps;
    const bool dilated =
        std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.dilation > 1; });
    double total = 0;
    for (int64_t term = 0; term < count_; ++term) {
      const Distribution::Channel input =
          filters_.inputs.empty() ? Distribution::Channel{}
                                  : filters_.inputs[group * channels_ + term % channels_];
      const float correlation = dilated ? 0 : std::clamp(input.correlation, 0.F, kMostCorrelation);
      const int64_t tap = term / channels_;
      terms_[term] = {.mean = input.mean,
                      .variance = input.variance,
                      .left = tap % columns > 0 ? correlation : 0,
                      .above = tap / columns % rows > 0 ? correlation : 0};
      total += input.variance;
    }
    const double mean = total / static_cast<double>(count_);
    for (int64_t term = 0; term < count_; ++term) {
      const double relative = mean > 0 && std::isfinite(mean) ? terms_[term].variance / mean : 1;
      terms_[term].importance = static_cast<float>(std::max(relative, kLeastImportance));
    }
  }

  /// Rounding costs count * scale^2 / 12, and each load above the limit stiffness * excess^2. The
  /// derivative is piecewise linear in the limit, so Newton's method ends on the minimum.
  double best_scale() {
    const float* const weights = weights_.data();
    const Term* const terms = terms_.data();
    const int64_t* const members_end = members_.data() + members_.size();
    loads_.clear();
    double largest = 0;
    for (const int64_t* group = members_.data(); group != members_end; group += group_size_) {
      Load sides[2];
      for (int i = 0; i < group_size_; ++i) {
        const double weight = weights[group[i]];
        Load& side = sides[weight < 0];
        side.sum += weight < 0 ? -weight : weight;
        side.stiffness += terms[group[i]].importance * weight * weight;
      }
      const Load& load = sides[sides[1].sum > sides[0].sum];
      if (load.sum <= largest / 2) continue;
      largest = std::max(largest, load.sum);
      loads_.push_back({load.sum, load.stiffness / (load.sum * load.sum)});
    }

    const double steps = group_size_ == 1 ? INT8_MAX : int{NNP_HEADROOM_LIMIT};
    for (double limit = largest / 2;;) {
      double pull = 0;
      double stiffness = static_cast<double>(count_) / (12 * steps * steps);
      std::erase_if(loads_, [&](const Load& load) { return load.sum <= limit; });
      for (const Load& load : loads_) {
        pull += load.stiffness * load.sum;
        stiffness += load.stiffness;
      }
      if (pull / stiffness <= limit) return limit / steps;
      limit = pull / stiffness;
    }
  }

  /// In steps, for each term. Zeros precede it, for the taps that have nothing to their left.
  float* errors() { return errors_.data() + row_ + channels_; }

  /// The feedback is the best one for an image whose correlation falls off geometrically.
  void round(float scale) {
    const float* const weights = weights_.data();
    const Term* const terms = terms_.data();
    int8_t* const codes = codes_.data();
    float* const error = errors();
    for (int64_t at = 0; at < count_; ++at) {
      const float left = terms[at].left;
      const float above = terms[at].above;
      const float target = weights[at] / scale - left * error[at - channels_] -
                           above * (error[at - row_] - left * error[at - row_ - channels_]);
      const int nearest = static_cast<int>(target + (target < 0 ? -0.5F : 0.5F));
      codes[at] = static_cast<int8_t>(nearest > INT8_MAX    ? INT8_MAX
                                      : nearest < -INT8_MAX ? -INT8_MAX
                                                            : nearest);
      error[at] = static_cast<float>(codes[at]) - target;
    }
  }

  void make_headroom() {
    const int8_t* const codes = codes_.data();
    const int64_t* const members_end = members_.data() + members_.size();
    for (const int64_t* group = members_.data(); group != members_end; group += group_size_) {
      int positive = 0;
      int negative = 0;
      for (int i = 0; i < group_size_; ++i) {
        (codes[group[i]] > 0 ? positive : negative) += codes[group[i]];
      }
      for (; positive > NNP_HEADROOM_LIMIT; --positive) shrink(group, 1);
      for (; negative < -NNP_HEADROOM_LIMIT; ++negative) shrink(group, -1);
    }
  }

  /// Takes one step from the member of this sign that it costs least.
  void shrink(const int64_t* group, int sign) {
    const auto step = static_cast<float>(sign);
    const int64_t term = *std::ranges::min_element(group, group + group_size_, {}, [&](int64_t at) {
      return codes_[at] * sign > 0 ? terms_[at].importance * (1 - 2 * step * errors()[at])
                                   : HUGE_VALF;
    });
    codes_[term] = static_cast<int8_t>(codes_[term] - sign);
    errors()[term] -= step;
  }

  void measure(double scale, RoundedFilters& result) {
    const float* const weights = weights_.data();
    const Term* const terms = terms_.data();
    const int8_t* const codes = codes_.data();
    const float* const error = errors();
    double shift = 0;
    for (int64_t at = 0; at < count_; ++at) {
      const double weight = weights[at];
      shift += terms[at].mean * (codes[at] * scale - weight);
      result.signal += terms[at].variance * weight * weight;
      result.noise += terms[at].variance * scale * error[at] * scale * error[at];
      result.gain += weight * weight;
    }
    result.scales.push_back(scale);
    result.shifts.push_back(shift);
  }

  const Filters& filters_;
  int64_t channels_;
  /// The terms of a sum, and of one row of its taps.
  int64_t count_;
  int64_t row_;
  int group_size_;
  std::vector<Term> terms_;
  /// The terms' numbers, a pair or a quad after another.
  std::vector<int64_t> members_;
  std::vector<float> weights_;
  std::vector<int8_t> codes_;
  std::vector<float> errors_;
  std::vector<Load> loads_;
};

}  // namespace

RoundedFilters round_filters(const Filters& filters, nnp_headroom headroom) {
  return Rounder(filters, headroom).run();
}

}  // namespace nnplay::converter
