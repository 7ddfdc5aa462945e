// Reductions, softmax and norm on vectors.
#include "kernels/reduce.h"

#include <bit>
#include <cmath>

#include "kernels/simd/elementary.h"
#include "kernels/simd/fold.h"

namespace nnplay::NNP_ISA {
namespace {

template <class Use>
void with_fold(nnp_fold fold, Use use) {
  switch (fold) {
    case NNP_FOLD_SUM: return use(SumFold());
    case NNP_FOLD_PRODUCT: return use(ProductFold());
    case NNP_FOLD_MAX: return use(MaxFold());
    case NNP_FOLD_MIN: return use(MinFold());
  }
}

void along(const nnp_reduction* reduction, const float* x, float* y) {
  with_fold(reduction->fold, [x, y, shape = *reduction]<class Fold>(Fold) {
    for (int64_t j = 0; j < shape.count; ++j) {
      y[j] = first_lane(fold_values<Fold>(x + j * shape.stride, shape.length)) / shape.divisor;
    }
  });
}

void across(const nnp_reduction* reduction, const float* x, float* y) {
  with_fold(reduction->fold, [x, y, shape = *reduction]<class Fold>(Fold) {
    const auto for_each_row = [&](auto visit) {
      for (int64_t i = 0; i < shape.length; ++i) visit(x + i * shape.stride);
    };
    fold_columns<Fold>(shape.count, y, for_each_row,
                       [&](Vector total) { return total / Vector(shape.divisor); });
  });
}

int64_t find_extreme(nnp_fold fold, int last, const float* x, int64_t length) {
  const Vector extreme =
      fold == NNP_FOLD_MAX ? fold_values<MaxFold>(x, length) : fold_values<MinFold>(x, length);
  const bool wants_nan = std::isnan(first_lane(extreme));
  const int64_t vectors = (length + kLanes - 1) / kLanes;
  for (int64_t i = 0; i < vectors; ++i) {
    const int64_t at = (last != 0 ? vectors - 1 - i : i) * kLanes;
    const int64_t count = std::min<int64_t>(length - at, kLanes);
    const Vector values = count == kLanes ? load(x + at) : load_first(x + at, count);
    uint32_t hits = wants_nan ? nan_lanes(values) : equal_lanes(values, extreme);
    hits &= (1U << count) - 1;
    if (hits != 0) return at + (last != 0 ? std::bit_width(hits) - 1 : std::countr_zero(hits));
  }
  return 0;
}

/// Cheaper than MaxFold, and enough for softmax, where a NaN reaches every result through the sum.
struct AnyMaxFold : MaxFold {
  Vector operator()(Vector x, Vector y) const { return xsimd::max(x, y); }
};

void softmax_row(const float* x, float* y, int64_t length, bool logarithm) {
  const Vector largest = fold_values<AnyMaxFold>(x, length);
  const Vector total = fold_row<SumFold>(length, [=](auto place) {
    const Vector shifted = place.read(x) - largest;
    const Vector power = exp(shifted);
    place.write(y, logarithm ? shifted : power);
    return power;
  });
  if (logarithm) {
    const Vector log_total(std::log(first_lane(total)));
    for_each_place(0, length, [=](auto place) { place.write(y, place.read(y) - log_total); });
  } else {
    const Vector reciprocal = Vector(1) / total;
    for_each_place(0, length, [=](auto place) { place.write(y, place.read(y) * reciprocal); });
  }
}

/// Rows shorter than a vector would leave lanes idle. So they are transposed, this many at a time,
/// and each lane takes a row.
constexpr int kShortRows = 8 * kLanes;

/// The softmax of kLanes rows, whose i-th values are at `columns + i * kShortRows`.
void softmax_lanes(float* columns, int64_t length, bool logarithm) {
  float* const end = columns + length * kShortRows;
  Vector largest(MaxFold::kIdentity);
  for (float* at = columns; at < end; at += kShortRows) largest = xsimd::max(largest, load(at));
  Vector total(0);
  for (float* at = columns; at < end; at += kShortRows) {
    const Vector shifted = load(at) - largest;
    const Vector power = exp(shifted);
    store(at, logarithm ? shifted : power);
    total += power;
  }
  const Vector adjustment = logarithm ? xsimd::log(total) : Vector(1) / total;
  for (float* at = columns; at < end; at += kShortRows) {
    store(at, logarithm ? load(at) - adjustment : load(at) * adjustment);
  }
}

void softmax_short_rows(const nnp_rows rows, bool logarithm) {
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

void softmax(const nnp_rows* rows, int logarithm) {
  if (rows->length < kLanes) return softmax_short_rows(*rows, logarithm != 0);
  for (int64_t row = 0; row < rows->count; ++row) {
    softmax_row(rows->x + row * rows->x_stride, rows->y + row * rows->y_stride, rows->length,
                logarithm != 0);
  }
}

void norm_row(const float* x, float* y, int64_t length, const nnp_norm norm) {
  const Vector count(static_cast<float>(length));
  const Vector mean = norm.rms != 0 ? Vector(0) : fold_values<SumFold>(x, length) / count;
  const Vector squares = fold_row<SumFold>(length, [=](auto place) {
    const Vector deviation = place.read(x) - mean;
    return deviation * deviation;
  });
  const Vector factor = Vector(1) / xsimd::sqrt(squares / count + Vector(norm.epsilon));
  for_each_place(0, length, [=](auto place) {
    Vector value = (place.read(x) - mean) * factor;
    if (norm.scale != nullptr) value *= place.read(norm.scale);
    if (norm.bias != nullptr) value += place.read(norm.bias);
    place.write(y, value);
  });
}

void norm(const nnp_rows* rows, const nnp_norm* parameters) {
  for (int64_t row = 0; row < rows->count; ++row) {
    norm_row(rows->x + row * rows->x_stride, rows->y + row * rows->y_stride, rows->length,
             *parameters);
  }
}

}  // namespace

extern const nnp_reduce_kernels kReduceKernels = {
    .along = along,
    .across = across,
    .find_extreme = find_extreme,
    .softmax = softmax,
    .norm = norm,
};

}  // namespace nnplay::NNP_ISA
