// The Winograd transforms. Each form's matrices are compiled in, so that a zero costs nothing and a
// one an addition, and a vector of channels goes through a whole matrix in registers.
#include "kernels/simd/product/winograd.h"

#include <algorithm>
#include <utility>

#include "kernels/product.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/magnitude.h"
#include "schema/winograd.h"

namespace nnplay::NNP_ISA {
namespace {

using winograd::kForms;
using winograd::kMostPoints;

/// Vectors of channels that are transformed side by side. Each takes up to 9 registers for its
/// points, and the rest of 16 for factors and results. They span at most 16 channels.
constexpr int kAbreast = std::min(kRegisters / 16, NNP_PANEL_WIDTH / kLanes);
constexpr int kFiltersAbreast = 2;

template <int kCount>
[[gnu::always_inline]] inline Vector combine(const float (&row)[winograd::kMostPoints],
                                             const Vector (&x)[kCount]) {
  // Starting from a term whose factor is 1 saves a multiplication.
  int first = 0;
  unrolled<kCount>([&](int i) {
    if (row[i] == 1 || row[first] == 0) first = i;
  });
  Vector sum = row[first] == 1 ? x[first] : x[first] * Vector(row[first]);
  unrolled<kCount>([&](int i) {
    if (i == first || row[i] == 0) return;
    if (row[i] == 1 || row[i] == -1) {
      sum = row[i] > 0 ? sum + x[i] : sum - x[i];
    } else {
      // A factor and its negation share a register.
      sum = row[i] > 0 ? fma(x[i], Vector(row[i]), sum) : fnma(x[i], Vector(-row[i]), sum);
    }
  });
  return sum;
}

/// A matrix that is cheaper to apply. The points a and -a have rows, or columns, that differ only
/// in every other sign. Such a pair gives way to half its sum and half its difference, each with
/// half the terms, and two additions make up for that.
struct Folded {
  constexpr Folded(const float (&matrix)[kMostPoints][kMostPoints], bool by_columns) {
    const auto at = [&](auto& elements, int point, int i) -> auto& {
      return by_columns ? elements[i][point] : elements[point][i];
    };
    for (int point = 0; point < kMostPoints; ++point) {
      for (int i = 0; i < kMostPoints; ++i) at(elements, point, i) = at(matrix, point, i);
    }
    for (int point = 0; point < kMostPoints; ++point) {
      for (int other = point + 1; other < kMostPoints && partners[point] == 0; ++other) {
        int terms = 0;
        bool mirrored = true;
        for (int i = 0; i < kMostPoints; ++i) {
          const float own = at(elements, point, i);
          mirrored = mirrored && (own == at(elements, other, i) || own == -at(elements, other, i));
          terms += own != 0 ? 1 : 0;
        }
        if (!mirrored || terms < 3) continue;
        partners[point] = other;
        for (int i = 0; i < kMostPoints; ++i) {
          const float own = at(elements, point, i);
          const bool same = own == at(elements, other, i);
          at(elements, point, i) = same ? own : 0;
          at(elements, other, i) = same ? 0 : own;
        }
      }
    }
  }

  /// Replaces each pair by its sum and its difference.
  template <int kCount>
  [[gnu::always_inline]] void butterflies(Vector (&x)[kCount]) const {
    unrolled<kCount>([&](int i) {
      if (partners[i] == 0) return;
      const Vector other = x[partners[i]];
      x[partners[i]] = x[i] - other;
      x[i] += other;
    });
  }

  /// For a matrix that is folded by rows: calls `use(point, value)` for each.
  template <int kPoints, int kCount, class Use>
  [[gnu::always_inline]] void for_each_point(const Vector (&x)[kCount], const Use& use) const {
    unrolled<kPoints>([&](int i) {
      bool is_partner = false;
      unrolled<kPoints>([&](int j) { is_partner = is_partner || (i > 0 && partners[j] == i); });
      if (is_partner) return;
      const Vector own = combine(elements[i], x);
      if (partners[i] == 0) return use(i, own);
      const Vector other = combine(elements[partners[i]], x);
      use(i, own + other);
      use(partners[i], own - other);
    });
  }

  float elements[kMostPoints][kMostPoints]{};
  /// For the first of a pair, the second. For other points, 0.
  int partners[kMostPoints]{};
};

/// The end of results that hang over y's last channel or pixel, shared by all forms.
[[gnu::noinline]] void finish_ragged(const nnp_winograd_pass& pass, int64_t line, int64_t channel,
                                     const Vector* sums) {
  const nnp_epilogue& epilogue = pass.epilogue;
  const int64_t count = std::min<int64_t>(pass.channels - channel, kLanes);
#pragma GCC unroll 1
  for (int64_t i = 0; i < pass.results; ++i) {
    Vector sum[1] = {sums[i]};
    if (epilogue.residual != nullptr) {
      const int64_t pixel = line * pass.residual_line_stride + i * epilogue.residual_stride;
      sum[0] += load_first(epilogue.residual + pixel + channel, count);
    }
    activate_sums(epilogue.activation, sum);
    float* y = epilogue.y + line * pass.y_line_stride + i * epilogue.y_stride + channel;
    if (count == kLanes) {
      store(y, sum[0]);
    } else {
      store_first(y, sum[0], count);
    }
  }
}

template <size_t kForm>
struct Transforms {
  static constexpr int kPoints = kForms[kForm].points();
  static constexpr int kOutputs = kForms[kForm].outputs;
  static constexpr auto kMatrices = winograd::matrices_of<float>(kForms[kForm]);
  static constexpr Folded kInput{kMatrices.input, false};
  static constexpr Folded kFilter{kMatrices.filter, false};
  static constexpr Folded kOutput{kMatrices.output, true};

  [[gnu::flatten]] static void input_transform(const nnp_winograd_pass& shared) {
    const nnp_winograd_pass pass = shared;  // which no store can then change
    LargestMagnitude largest;
    for (int64_t line = 0; line < pass.lines; ++line) {
      const float* pixels[kPoints];
      unrolled<kPoints>([&](int i) { pixels[i] = pass.x[line * kPoints + i] + pass.x_offset; });
      float* y = pass.epilogue.y + line * pass.y_line_stride;
      const auto transform = [&](int64_t channel, const auto& load_lanes) {
        Vector x[kAbreast][kPoints];
        unrolled<kPoints>([&](int i) {
          unrolled<kAbreast>([&](int v) { x[v][i] = load_lanes(pixels[i] + channel, v * kLanes); });
        });
        if (pass.magnitude != nullptr) {
          unrolled<kPoints>(
              [&](int i) { unrolled<kAbreast>([&](int v) { largest.add(x[v][i]); }); });
        }
        unrolled<kAbreast>([&](int v) {
          kInput.for_each_point<kPoints>(x[v], [&](int i, Vector value) {
            store(y + channel + v * kLanes + i * pass.epilogue.y_stride, value);
          });
        });
      };
      int64_t channel = 0;
      for (; channel + kAbreast * kLanes <= pass.channels; channel += kAbreast * kLanes) {
        transform(channel, [](const float* x, int at) { return load(x + at); });
      }
      if (channel == pass.channels) continue;
      transform(channel, [&](const float* x, int at) {
        return load_first(x + at, pass.channels - channel - at);
      });
    }
    if (pass.magnitude == nullptr) return;
    largest.add(Vector(*pass.magnitude));
    *pass.magnitude = largest.value();
  }

  [[gnu::flatten]] static void filter_transform(const nnp_filter_pass& pass) {
    constexpr int kTaps = kForms[kForm].taps;
    constexpr int kCount = kFiltersAbreast;
    const int64_t lines = pass.lines;
    const int64_t taps = pass.taps;
    const int64_t point_stride = pass.point_stride;
    // A tap that is missing is read from the last one's place, and dropped.
    int64_t offsets[kTaps];
    unrolled<kTaps>([&](int i) { offsets[i] = std::min<int64_t>(i, taps - 1) * pass.tap_stride; });
    float* const y = pass.y;
    // The last vectors may step back over the others.
    const int64_t end = pass.floats;
    const int64_t last = end - int64_t{kCount} * kLanes;
    for (int64_t next = 0; next < end; next += int64_t{kCount} * kLanes) {
      const int64_t at = std::min(next, last);
      Vector sums[kCount][kTaps];
      unrolled<kCount * kTaps>([&](int i) { sums[i / kTaps][i % kTaps] = Vector(0.0F); });
#pragma GCC unroll 1
      for (int64_t line = 0; line < lines; ++line) {
        const Vector factor(pass.line[line].factor);
        const float* x = pass.line[line].first_tap + at;
        unrolled<kCount * kTaps>([&](int i) {
          Vector& sum = sums[i % kCount][i / kCount];
          sum = fma(load(x + offsets[i / kCount] + i % kCount * kLanes), factor, sum);
        });
      }
      unrolled<kCount>([&](int v) {
        if (taps < kTaps) [[unlikely]] {
          unrolled<kTaps>([&](int i) { sums[v][i] = i < taps ? sums[v][i] : Vector(0.0F); });
        }
        kFilter.for_each_point<kPoints>(sums[v], [&](int i, Vector value) {
          store(y + at + v * kLanes + i * point_stride, value);
        });
      });
    }
  }

  /// Calls `finish(line, channel, sums)` for each vector of channels.
  template <class Finish>
  static void for_each_sum(const nnp_winograd_pass& pass, const Finish& finish) {
    for (int64_t line = 0; line < pass.lines; ++line) {
      const float* pixels[kPoints];
      unrolled<kPoints>([&](int i) { pixels[i] = pass.x[line * kPoints + i] + pass.x_offset; });
      for (int64_t channel = 0; channel < pass.channels; channel += kAbreast * kLanes) {
        Vector x[kAbreast][kPoints];
        unrolled<kPoints>([&](int i) {
          unrolled<kAbreast>([&](int v) { x[v][i] = load(pixels[i] + channel + v * kLanes); });
        });
        unrolled<kAbreast>([&](int v) {
          if (v > 0 && channel + v * kLanes >= pass.channels) return;
          Vector sums[kOutputs];
          kOutput.butterflies(x[v]);
          unrolled<kOutputs>([&](int i) { sums[i] = combine(kOutput.elements[i], x[v]); });
          finish(line, channel + v * kLanes, sums);
        });
      }
    }
  }

  [[gnu::flatten]] static void output_transform(const nnp_winograd_pass& shared) {
    const nnp_winograd_pass pass = shared;
    const nnp_epilogue& epilogue = pass.epilogue;
    const int64_t whole = pass.results == kOutputs ? pass.channels / kLanes * kLanes : 0;
    const auto put = [&](int64_t line, int64_t channel, const Vector(&sums)[kOutputs]) {
      float* y = epilogue.y + line * pass.y_line_stride + channel;
      unrolled<kOutputs>([&](int i) { store(y + i * epilogue.y_stride, sums[i]); });
    };
    if (whole == pass.channels && epilogue.bias == nullptr && epilogue.residual == nullptr &&
        epilogue.activation.function == NNP_Identity) {
      for_each_sum(pass, put);
      return;
    }
    for_each_sum(pass, [&](int64_t line, int64_t channel, Vector(&sums)[kOutputs]) {
      if (epilogue.bias != nullptr) {
        const Vector bias = load(epilogue.bias + channel);
        unrolled<kOutputs>([&](int i) { sums[i] += bias; });
      }
      if (channel >= whole) {
        Vector spilled[kOutputs];
        unrolled<kOutputs>([&](int i) { spilled[i] = sums[i]; });
        finish_ragged(shared, line, channel, spilled);
        return;
      }
      if (epilogue.residual != nullptr) {
        const float* residual = epilogue.residual + line * pass.residual_line_stride + channel;
        unrolled<kOutputs>(
            [&](int i) { sums[i] += load(residual + i * epilogue.residual_stride); });
      }
      activate_sums(epilogue.activation, sums);
      put(line, channel, sums);
    });
  }
};

struct FormKernels {
  void (*input_transform)(const nnp_winograd_pass&);
  void (*output_transform)(const nnp_winograd_pass&);
  void (*filter_transform)(const nnp_filter_pass&);
};

constexpr auto kFormKernels = []<size_t... kForm>(std::index_sequence<kForm...>) {
  return std::array{FormKernels{Transforms<kForm>::input_transform,
                                Transforms<kForm>::output_transform,
                                Transforms<kForm>::filter_transform}...};
}(std::make_index_sequence<kForms.size()>());

}  // namespace

void winograd_input_transform(const nnp_winograd_pass* pass) {
  kFormKernels[pass->matrix.form].input_transform(*pass);
}

void winograd_output_transform(const nnp_winograd_pass* pass) {
  if (kWideVectors && pass->channels % kLanes != 0)
    return kFallbackSet.product->output_transform(pass);
  kFormKernels[pass->matrix.form].output_transform(*pass);
}

void winograd_filter_transform(const nnp_filter_pass* pass) {
  if (pass->floats < int64_t{kFiltersAbreast} * kLanes)
    return kFallbackSet.product->filter_transform(pass);
  kFormKernels[pass->matrix.form].filter_transform(*pass);
}

}  // namespace nnplay::NNP_ISA
