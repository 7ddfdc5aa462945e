#include "src/steps/broadcasts.h"

namespace nnplay::player {
namespace {

int64_t bytes_of(const Tensor& x) { return x.elements() * size_of(x.type); }

}  // namespace

bool repeats_elements(const Tensor& x) {
  const auto [begin, end] = reach_of(x);
  return bytes_of(x) > end - begin;
}

void check_as_if_stored(const Tensor& x, Budget& budget) {
  // This much takes a fraction of a second.
  constexpr int64_t kHarmlessBytes = int64_t{1} << 28;
  if (bytes_of(x) > kHarmlessBytes && repeats_elements(x)) budget.check(bytes_of(x));
}

void check_factors(const Tensor& a, int a_axis, const Tensor& b, int b_axis, Budget& budget) {
  const auto repeats_along = [](const Tensor& x, int axis) {
    return axis >= 0 && x.extent[axis] > 1 && x.stride[axis] == 0;
  };
  if (repeats_along(a, a_axis) && repeats_along(b, b_axis)) check_as_if_stored(a, budget);
}

}  // namespace nnplay::player
