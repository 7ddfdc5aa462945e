// Reductions, softmax and norm on vectors.
#include "kernels/reduce.h"

#include <bit>
#include <cmath>

#include "kernels/parts.h"
#include "kernels/simd/elementary.h"
#include "kernels/simd/reducers.h"
#include "kernels/simd/toolchain.h"
#include "kernels/simd/typed/typed.h"

namespace nnplay::NNP_ISA {
namespace {

template <class Use>
void with_reducer(nnp_reduce_op op, Use use) {
  switch (op) {
    case NNP_REDUCE_SUM: return use(SumReducer());
    case NNP_REDUCE_PRODUCT: return use(ProductReducer());
    case NNP_REDUCE_MAX: return use(MaxReducer());
    case NNP_REDUCE_MIN: return use(MinReducer());
  }
}

void along(const nnp_reduction* reduction, const float* x, float* y) {
  with_reducer(reduction->op, [x, y, shape = *reduction]<class Reducer>(Reducer) {
    for (int64_t j = 0; j < shape.count; ++j) {
      y[j] = first_lane(reduce_values<Reducer>(x + j * shape.stride, shape.length)) / shape.divisor;
    }
  });
}

void across(const nnp_reduction* reduction, const float* x, float* y) {
  with_reducer(reduction->op, [x, y, shape = *reduction]<class Reducer>(Reducer) {
    const auto for_each_row = [&](auto visit) {
      for (int64_t i = 0; i < shape.length; ++i) visit(x + i * shape.stride);
    };
    reduce_columns<Reducer>(shape.count, y, for_each_row,
                            [&](Vector total) { return total / Vector(shape.divisor); });
  });
}

int64_t find_extreme(nnp_reduce_op op, int last, const float* x, int64_t length) {
  const Vector extreme = op == NNP_REDUCE_MAX ? reduce_values<MaxReducer>(x, length)
                                              : reduce_values<MinReducer>(x, length);
  const bool wants_nan = std::isnan(first_lane(extreme));
  // A word's worth of values at a time, so that a short row has no branch to mispredict.
  constexpr int64_t kWord = 64;
  const int64_t words = (length + kWord - 1) / kWord;
  for (int64_t i = 0; i < words; ++i) {
    const int64_t begin = (last != 0 ? words - 1 - i : i) * kWord;
    const int64_t count = std::min(length - begin, kWord);
    uint64_t hits = 0;
    for_each_place(0, count, [&](auto place) {
      const Vector values = place.read(x + begin);
      hits |= uint64_t{wants_nan ? nan_lanes(values) : equal_lanes(values, extreme)} << place.at;
    });
    hits &= ~uint64_t{0} >> (kWord - count);
    if (hits != 0) return begin + (last != 0 ? std::bit_width(hits) - 1 : std::countr_zero(hits));
  }
  return 0;
}

/// Takes each row through three passes, each of which gets what those before returned. The
/// second may correct the first. A pass ends in a long chain of latencies, so short rows go through
/// it in groups, whose chains overlap.
template <class First, class Second, class Third>
void in_three_passes(const nnp_float_rows rows, First first, Second second, Third third) {
  constexpr int64_t kGroup = 8;
  constexpr int64_t kLongestGrouped = 256;  // a group's x and y fill half of a 32 KB cache
  const int64_t group = rows.length <= kLongestGrouped ? kGroup : 1;
  for (int64_t begin = 0; begin < rows.count; begin += group) {
    const int64_t count = std::min(group, rows.count - begin);
    const auto x = [&](int64_t row) { return rows.x + (begin + row) * rows.x_stride; };
    const auto y = [&](int64_t row) { return rows.y + (begin + row) * rows.y_stride; };
    Vector centres[kGroup];
    Vector factors[kGroup];
    for (int64_t row = 0; row < count; ++row) centres[row] = first(x(row));
    for (int64_t row = 0; row < count; ++row) factors[row] = second(x(row), y(row), centres[row]);
    for (int64_t row = 0; row < count; ++row) third(x(row), y(row), centres[row], factors[row]);
  }
}

/// A row's largest values each add 1 to its sum of exponentials, which would swallow small terms,
/// and so round a small loss to 0. For a logarithm they are counted apart, by this.
Vector one_if_zero(Vector shifted) {
  return xsimd::select(shifted == Vector(0), Vector(1), Vector(0));
}

template <bool kLogarithm>
void softmax_long_rows(const nnp_float_rows& rows) {
  const int64_t length = rows.length;
  in_three_passes(
      rows, [=](const float* x) { return reduce_values<AnyMaxReducer>(x, length); },
      [=](const float* x, float* y, Vector largest) {
        const Vector total = reduce_row<SumReducer>(length, [=](auto place) {
          const Vector shifted = place.read(x) - largest;
          const Vector power = lifted_exp(shifted);
          if (kLogarithm) return xsimd::select(shifted == Vector(0), Vector(0), power);
          place.write(y, power);
          return power;
        });
        if (!kLogarithm) return Vector(1) / total;
        const Vector ones = reduce_row<SumReducer>(
            length, [=](auto place) { return one_if_zero(place.read(x) - largest); });
        return Vector(std::log1p(first_lane(ones) - 1 + first_lane(total) / kLift));
      },
      [=](const float* x, float* y, Vector largest, Vector factor) {
        for_each_place(0, length, [=](auto place) {
          place.write(y, kLogarithm ? place.read(x) - largest - factor : place.read(y) * factor);
        });
      });
}

/// Rows shorter than a vector would leave lanes idle. So they are transposed, this many at a time,
/// and each lane takes a row.
constexpr int kShortRows = 8 * kLanes;

/// The softmax of kLanes rows, whose i-th values are at `columns + i * kShortRows`.
void softmax_lanes(float* columns, int64_t length, bool logarithm) {
  float* const end = columns + length * kShortRows;
  Vector largest(MaxReducer::kIdentity);
  for (float* at = columns; at < end; at += kShortRows) largest = xsimd::max(largest, load(at));
  Vector total(0);
  Vector ones(0);
  for (float* at = columns; at < end; at += kShortRows) {
    const Vector shifted = load(at) - largest;
    const Vector power = lifted_exp(shifted);
    store(at, logarithm ? shifted : power);
    const Vector one = logarithm ? one_if_zero(shifted) : Vector(0);
    ones += one;
    total += logarithm ? fnma(one, power, power) : power;
  }
  Vector adjustment = Vector(1) / total;
  if (logarithm) {
    // The second term restores what rounding the sum has lost.
    const Vector rest = ones - Vector(1) + total / Vector(kLift);
    const Vector sum = rest + Vector(1);
    adjustment = xsimd::log(sum) + (rest - (sum - Vector(1))) / sum;
  }
  for (float* at = columns; at < end; at += kShortRows) {
    store(at, logarithm ? load(at) - adjustment : load(at) * adjustment);
  }
}

void softmax_short_rows(const nnp_float_rows rows, bool logarithm) {
  alignas(Vector) float columns[kLanes][kShortRows];
  for (int64_t first = 0; first < rows.count; first += kShortRows) {
    const int64_t count = std::min<int64_t>(rows.count - first, kShortRows);
    const float* x = rows.x + first * rows.x_stride;
    float* y = rows.y + first * rows.y_stride;
    for (int64_t i = 0; i < rows.length; ++i) {
      store(&columns[i][(count - 1) / kLanes * kLanes], Vector(0));  // the lanes without a row
      for (int64_t row = 0; row < count; ++row) columns[i][row] = x[row * rows.x_stride + i];
    }
    for (int64_t row = 0; row < count; row += kLanes) {
      softmax_lanes(&columns[0][row], rows.length, logarithm);
    }
    for (int64_t i = 0; i < rows.length; ++i) {
      for (int64_t row = 0; row < count; ++row) y[row * rows.y_stride + i] = columns[i][row];
    }
  }
}

/// For rows of exactly 16, as a detector's bins are. Each stays in registers, beside some others.
[[gnu::flatten]] void softmax_sixteens(const nnp_float_rows rows) {
  constexpr int kCount = kWideVectors ? 4 : 2;
  constexpr int kVectors = NNP_PANEL_WIDTH / kLanes;
  for (int64_t first = 0; first < rows.count; first += kCount) {
    Vector x[kCount][kVectors];
    Vector shared[kCount];
    const auto row = [&](int r) { return std::min(first + r, rows.count - 1); };
    const auto reduce = [&](auto reducer) {
      unrolled<kCount>([&](int r) {
        shared[r] = x[r][0];
        unrolled<kVectors - 1>([&](int v) { shared[r] = reducer(shared[r], x[r][v + 1]); });
        shared[r] = reduce_lanes(shared[r], reducer);
      });
    };
    const auto each = [](const auto& visit) {
      unrolled<kCount * kVectors>([&](int i) { visit(i / kVectors, i % kVectors); });
    };
    each([&](int r, int v) { x[r][v] = load(rows.x + row(r) * rows.x_stride + v * kLanes); });
    reduce(AnyMaxReducer());
    each([&](int r, int v) { x[r][v] = lifted_exp(x[r][v] - shared[r]); });
    reduce(SumReducer());
    each([&](int r, int v) {
      store(rows.y + row(r) * rows.y_stride + v * kLanes, x[r][v] * (Vector(1) / shared[r]));
    });
  }
}

void softmax(const nnp_float_rows* rows, int logarithm) {
  if (rows->length == NNP_PANEL_WIDTH && logarithm == 0) return softmax_sixteens(*rows);
  if (rows->length < kLanes) {
    return kWideVectors ? kFallbackSet.reduce->softmax(rows, logarithm)
                        : softmax_short_rows(*rows, logarithm != 0);
  }
  if (logarithm != 0) return softmax_long_rows<true>(*rows);
  softmax_long_rows<false>(*rows);
}

[[gnu::always_inline]] inline Vector variance_around(const float* x, int64_t length, Vector mean) {
  const Vector squares = reduce_row<SumReducer>(length, [=](auto place) {
    const Vector deviation = place.read(x) - mean;
    return deviation * deviation;
  });
  return squares / Vector(static_cast<float>(length));
}

/// Corrects the mean by that of the deviations from it, and returns the variance around the result.
[[gnu::noinline]] Vector refine_mean(const float* x, int64_t length, Vector& mean) {
  const Vector rough = mean;
  mean += reduce_row<SumReducer>(length, [=](auto place) { return place.read(x) - rough; }) /
          Vector(static_cast<float>(length));
  return variance_around(x, length, mean);
}

void norm(const nnp_float_rows* rows, const nnp_norm* parameters) {
  const nnp_norm norm = *parameters;
  const int64_t length = rows->length;
  const Vector count(static_cast<float>(length));
  in_three_passes(
      *rows,
      [=](const float* x) {
        return norm.rms != 0 ? Vector(0) : reduce_values<SumReducer>(x, length) / count;
      },
      [=](const float* x, float* /*y*/, Vector& mean) {
        Vector variance = variance_around(x, length, mean);
        if (nnp_mean_swamps(first_lane(mean), first_lane(variance)) != 0) [[unlikely]] {
          variance = refine_mean(x, length, mean);
        }
        return Vector(1) / square_root(variance + Vector(norm.epsilon));
      },
      [=](const float* x, float* y, Vector mean, Vector factor) {
        for_each_place(0, length, [=](auto place) {
          Vector value = (place.read(x) - mean) * factor;
          if (norm.scale != nullptr) value *= place.read(norm.scale);
          if (norm.bias != nullptr) value += place.read(norm.bias);
          place.write(y, value);
        });
      });
}

}  // namespace

extern const nnp_reduce_kernels kReduceKernels = {
    .along = along,
    .across = across,
    .find_extreme = find_extreme,
    .softmax = NNP_IF_BUILT(NORM, softmax),
    .norm = NNP_IF_BUILT(NORM, norm),
    .find_typed = NNP_IF_BUILT(TYPED_REDUCE, find_typed_reduction),
};

}  // namespace nnplay::NNP_ISA
