#include "src/run/broadcasts.h"

#include "src/base/fields.h"
#include "src/run/operand.h"

namespace nnplay::player {
namespace {

int64_t bytes_of(const Tensor& x) { return x.elements() * size_of(x.type); }

bool repeats_elements(const Tensor& x) {
  const auto [begin, end] = reach_of(x);
  return bytes_of(x) > end - begin;
}

void check_as_if_stored(const Tensor& x, Budget& budget) {
  // This much takes a fraction of a second.
  constexpr int64_t kHarmlessBytes = int64_t{1} << 28;
  if (bytes_of(x) > kHarmlessBytes && repeats_elements(x)) budget.check(bytes_of(x));
}

/// The terms of a sum are bounded by memory unless both factors repeat along it.
void check_factors(const Tensor& a, int a_axis, const Tensor& b, int b_axis, Budget& budget) {
  const auto repeats_along = [](const Tensor& x, int axis) {
    return axis >= 0 && x.extent[axis] > 1 && x.stride[axis] == 0;
  };
  if (repeats_along(a, a_axis) && repeats_along(b, b_axis)) check_as_if_stored(a, budget);
}

}  // namespace

void check_broadcasts(const schema::Step& step, const Binder& binder, Budget& budget) {
  using enum schema::Operation;
  switch (step.operation_type()) {
    // Its target stands still along the axes that the indices choose.
    case Scatter: return check_as_if_stored(binder.read(0), budget);
    case Reduce:
    case Pool:
    case Sort:
    case Recurrent: check_as_if_stored(binder.read(0), budget); break;
    case MatMul: {
      const Tensor a = binder.read(0);
      const Tensor b = binder.read(1);
      check_factors(a, a.rank - 1, b, b.rank - 2, budget);
      break;
    }
    case Resample:
      for (const int table : {1, 3}) {
        check_factors(binder.optional_read(table), 0, binder.optional_read(table + 1), 0, budget);
      }
      break;
    default: break;
  }
  for (uint32_t i = 0; i < items(step.writes()).size(); ++i) {
    const Tensor y = binder.optional_write(static_cast<int>(i));
    require(!y || !repeats_elements(y), "a step must write each element to a place of its own");
  }
}

}  // namespace nnplay::player
