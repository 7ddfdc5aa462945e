#include "converter/quantize/int4_rounding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "converter/base/progress.h"

namespace nnplay::converter {
namespace {

constexpr int64_t kMostMomentTerms = 1024;
/// The steps that a block's largest weight is tried at. Past 8 it is clipped, for finer steps.
constexpr float kInt4Reaches[] = {-8, -8.4F, -8.8F, -9.3F, -7.6F, -7.2F, -6.8F, 7, 7.4F};
/// This part of the moments' mean diagonal is added to it, so that few samples are not overfitted.
constexpr float kDamping = 0.05F;

/// So many channels are rounded side by side, in loops that the compiler turns into vectors.
constexpr int kSideBySide = 32;
using Lanes = std::array<float, kSideBySide>;

/// sum + the `count` rows, `stride` apart, each times its factor.
Lanes add_multiples(Lanes sum, const float* factors, const Lanes* rows, int64_t stride,
                    int64_t count) {
  for (int64_t i = 0; i < count; ++i, rows += stride) {
    const float factor = factors[i];
#pragma GCC unroll 32
    for (int lane = 0; lane < kSideBySide; ++lane) sum[lane] += factor * (*rows)[lane];
  }
  return sum;
}

/// How some terms are to be rounded. With their moments as L D L', each term's target is its weight
/// plus the errors of the later terms, times its column of L. So they are rounded from the last on.
class Feedback {
 public:
  /// `moments` may be null.
  Feedback(const std::vector<float>* moments, int64_t terms)
      : order_(terms), importances_(terms, 1) {
    std::iota(order_.begin(), order_.end(), 0);
    if (moments == nullptr) return;
    double mean = 0;
    for (int64_t i = 0; i < terms; ++i)
      mean += (*moments)[i * terms + i] / static_cast<double>(terms);
    if (!(mean > FLT_MIN && mean < FLT_MAX)) return;
    const auto moment = [&](int64_t i, int64_t j) {
      return static_cast<float>((*moments)[i * terms + j] / mean) + (i == j ? kDamping : 0);
    };
    for (int64_t i = 0; i < terms; ++i) importances_[i] = moment(i, i);
    // The largest inputs go first, while most terms are left to make up for them.
    std::ranges::sort(order_, {}, [&](int64_t i) { return std::pair(importances_[i], i); });
    factorise(moment);
  }

  /// The term at this place of the order.
  int64_t term(int64_t place) const { return order_[place]; }
  float importance(int64_t term) const { return importances_[term]; }

  /// `errors` are by place.
  Lanes target(int64_t place, const Lanes& weights, const Lanes* errors) const {
    if (columns_.empty()) return weights;
    return add_multiples(weights, column(place) + place + 1, errors + place + 1, 1,
                         std::ssize(order_) - place - 1);
  }

 private:
  const float* column(int64_t place) const { return columns_[place * stride_].data(); }

  void factorise(const auto& moment) {
    const int64_t terms = std::ssize(order_);
    stride_ = (terms + kSideBySide - 1) / kSideBySide;
    columns_.resize(terms * stride_);
    std::vector<float> diagonal(terms);
    std::vector<float> factors(terms);
    for (int64_t j = 0; j < terms; ++j) {
      if (j % kSideBySide == 0) ProgressInForce::heartbeat();
      for (int64_t k = 0; k < j; ++k) factors[k] = -column(k)[j] * diagonal[k];
      for (int64_t at = j / kSideBySide; at < stride_; ++at) {
        Lanes own{};
        for (int64_t i = at * kSideBySide; i < std::min((at + 1) * kSideBySide, terms); ++i)
          own[i % kSideBySide] = moment(order_[j], order_[i]);
        own = add_multiples(own, factors.data(), &columns_[at], stride_, j);
        // No less than the damping is left, but for rounding.
        if (at == j / kSideBySide) diagonal[j] = std::max(kDamping, own[j % kSideBySide]);
        for (float& x : own) x /= diagonal[j];
        columns_[j * stride_ + at] = own;
      }
    }
  }

  std::vector<int64_t> order_;
  std::vector<float> importances_;
  /// Those of L, each in `stride_` pieces. Empty without moments.
  std::vector<Lanes> columns_;
  int64_t stride_ = 0;
};

/// For the terms from `first` up to `end`. Each candidate's codes get the scale that fits them
/// best, and the least squared error wins.
Lanes block_scales(const Lanes* weights, int64_t first, int64_t end, const Feedback& feedback) {
  Lanes extremes{};
  for (int64_t i = first; i < end; ++i) {
    for (int lane = 0; lane < kSideBySide; ++lane) {
      extremes[lane] =
          std::abs(weights[i][lane]) > std::abs(extremes[lane]) ? weights[i][lane] : extremes[lane];
    }
  }
  // The player would flush a scale that is not a normal number.
  Lanes inverses;
  std::ranges::transform(extremes, inverses.begin(),
                         [](float x) { return std::abs(x) < FLT_MIN * 2 * INT8_MAX ? 0 : 1 / x; });
  Lanes best{};
  Lanes most_explained{};
  for (const float reach : kInt4Reaches) {
    Lanes correlations{};
    Lanes norms{};
    for (int64_t i = first; i < end; ++i) {
      const float importance = feedback.importance(i);
      const Lanes own = weights[i];
      for (int lane = 0; lane < kSideBySide; ++lane) {
        const float weight = own[lane] * inverses[lane];
        const float code = nearest_code(weight * reach, -8, 7);
        correlations[lane] += importance * code * weight;
        norms[lane] += importance * code * code;
      }
    }
    for (int lane = 0; lane < kSideBySide; ++lane) {
      const float step = correlations[lane] / norms[lane];
      if (!(step * correlations[lane] > most_explained[lane])) continue;
      most_explained[lane] = step * correlations[lane];
      best[lane] = with_half_precision(step * extremes[lane]);
    }
  }
  return best;
}

}  // namespace

int64_t moments_side(int64_t terms) {
  const int64_t blocks = (terms + NNP_Q_BLOCK - 1) / NNP_Q_BLOCK;
  const int64_t parts = (terms + kMostMomentTerms - 1) / kMostMomentTerms;
  return (blocks + parts - 1) / parts * NNP_Q_BLOCK;
}

float with_half_precision(float x) {
  constexpr uint32_t kLostBits = (1U << 13) - 1;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + kLostBits / 2) & ~kLostBits);
}

NarrowTensor round_to_int4(const Tensor& channels, const SecondMoments* moments) {
  const int64_t count = channels.shape()[0];
  const int64_t terms = channels.shape()[1];
  const int64_t blocks = (terms + NNP_Q_BLOCK - 1) / NNP_Q_BLOCK;
  const int64_t side = moments_side(terms);
  const auto data = allocate_bytes(channels.count());
  auto* codes = reinterpret_cast<int8_t*>(data.get());
  std::vector<float> all_scales(count * blocks);
  std::vector<Lanes> weights(side);
  std::vector<Lanes> errors(side);
  std::vector<Lanes> scales(side / NNP_Q_BLOCK);
  for (int64_t first = 0; first < terms; first += side) {
    const int64_t size = std::min(side, terms - first);
    const Feedback feedback(moments != nullptr ? &(*moments)[first / side] : nullptr, size);
    for (int64_t channel = 0; channel < count; channel += kSideBySide) {
      ProgressInForce::heartbeat();
      const int64_t lanes = std::min<int64_t>(kSideBySide, count - channel);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        for (int64_t i = 0; i < size; ++i)
          weights[i][lane] = channels.at<float>((channel + lane) * terms + first + i);
      }
      for (int64_t i = 0; i < size; i += NNP_Q_BLOCK) {
        const Lanes& own = scales[i / NNP_Q_BLOCK] =
            block_scales(weights.data(), i, std::min<int64_t>(i + NNP_Q_BLOCK, size), feedback);
        for (int64_t lane = 0; lane < lanes; ++lane)
          all_scales[(channel + lane) * blocks + (first + i) / NNP_Q_BLOCK] = own[lane];
      }
      for (int64_t place = size - 1; place >= 0; --place) {
        const int64_t term = feedback.term(place);
        const Lanes own = weights[term];
        const Lanes steps = scales[term / NNP_Q_BLOCK];
        Lanes rounded = feedback.target(place, own, errors.data());
        for (int lane = 0; lane < kSideBySide; ++lane)
          rounded[lane] = nearest_code(rounded[lane] / steps[lane], -8, 7);
        for (int lane = 0; lane < kSideBySide; ++lane)
          errors[place][lane] = own[lane] - rounded[lane] * steps[lane];
        for (int64_t lane = 0; lane < lanes; ++lane) {
          codes[(channel + lane) * terms + first + term] =
              static_cast<int8_t>(steps[lane] != 0 ? rounded[lane] : 0);
        }
      }
    }
  }
  return {.codes = {ElementType::I8, channels.shape(), data.get(), data},
          .scales = {ElementType::F32, {count, blocks}, all_scales.data()},
          .blocks = {1, std::min<int64_t>(NNP_Q_BLOCK, terms)}};
}

}  // namespace nnplay::converter
