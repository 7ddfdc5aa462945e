// The largest magnitude among some floats, which the accuracy guard asks for.
#pragma once

#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {

/// Compares bits as integers, which is quicker than comparing floats, and puts NaN above all.
class LargestMagnitude {
 public:
  void add(Vector x) { bits_ = xsimd::max(bits_, bits_of(x) & Integers(INT32_MAX)); }

  float value() const {
    const auto larger = [](Vector x, Vector y) {
      return from_bits(xsimd::max(bits_of(x), bits_of(y)));
    };
    return first_lane(reduce_lanes(from_bits(bits_), larger));
  }

 private:
  Integers bits_ = Integers(0);
};

inline float magnitude(const float* x, const float* factors, int64_t count) {
  LargestMagnitude largest;
  for_each_place(0, count, [&](auto place) {
    largest.add(factors != nullptr ? place.read(x) * place.read(factors) : place.read(x));
  });
  return largest.value();
}

}  // namespace nnplay::NNP_ISA
