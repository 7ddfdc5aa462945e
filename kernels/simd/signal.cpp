// Resampling, with the channels in the lanes, and Fourier passes, with a pass's run in the lanes.
#include "kernels/signal.h"

#include <utility>

#include "kernels/simd/reducers.h"

namespace nnplay::NNP_ISA {
namespace {

/// What a tap takes of x: nothing if its weight is zero, which would make NaN of an infinity.
Vector tapped(Vector weight, Vector x) {
  return x & xsimd::select(weight == Vector(0.0F), Vector(0.0F), from_bits(Integers(-1)));
}
float tapped(float weight, float x) { return weight == 0 ? 0 : x; }

Vector reduce_term(SumReducer /*reducer*/, Vector total, Vector weight, Vector x) {
  return fma(weight, tapped(weight, x), total);
}

Vector reduce_term(MaxReducer reducer, Vector total, Vector weight, Vector x) {
  return reducer(total, weight * tapped(weight, x));
}

/// Reduces `kTaps` taps from `tap` on into y, or replaces y if they are the first.
template <class Reducer, int kTaps, bool kOneChannel = false>
[[gnu::flatten, gnu::noinline]] bool blend_taps(const nnp_blend run, int64_t tap) {
  const int32_t* indices = run.indices + tap * run.index_stride[0];
  const float* weights = run.weights + tap * run.weight_stride[0];
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* x[kTaps];
    float weight[kTaps];
    for (int t = 0; t < kTaps; ++t) {
      const int64_t index =
          indices[t * run.index_stride[0] + pixel * run.index_stride[1]] - run.first;
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(run.count)) return false;
      x[t] = run.x + pixel * run.x_stride + index * run.x_index_stride;
      weight[t] = weights[t * run.weight_stride[0] + pixel * run.weight_stride[1]];
    }
    float* y = run.y + pixel * run.y_stride;
    if constexpr (kOneChannel) {
      const float head = tapped(weight[0], *x[0]);
      float total = tap == 0 ? weight[0] * head : __builtin_fmaf(weight[0], head, *y);
      for (int t = 1; t < kTaps; ++t) {
        total = __builtin_fmaf(weight[t], tapped(weight[t], *x[t]), total);
      }
      *y = total;
    } else {
      for_each_place(0, run.channels, [&](auto place) {
        const Vector head = place.read(x[0]);
        Vector total = tap == 0 ? Vector(weight[0]) * tapped(Vector(weight[0]), head)
                                : reduce_term(Reducer(), place.read(y), Vector(weight[0]), head);
        for (int t = 1; t < kTaps; ++t) {
          total = reduce_term(Reducer(), total, Vector(weight[t]), place.read(x[t]));
        }
        place.write(y, total);
      });
    }
  }
  return true;
}

template <bool kOneChannel>
bool sum_taps(const nnp_blend& run) {
  bool valid = true;
  int64_t tap = 0;
  for (; tap + 4 <= run.taps; tap += 4) valid &= blend_taps<SumReducer, 4, kOneChannel>(run, tap);
  for (; tap + 2 <= run.taps; tap += 2) valid &= blend_taps<SumReducer, 2, kOneChannel>(run, tap);
  return valid && (tap == run.taps || blend_taps<SumReducer, 1>(run, tap));
}

template <size_t... kLane>
Vector gather_lanes(const float* x, const int32_t* at, std::index_sequence<kLane...> /*lanes*/) {
  // xsimd would put the lanes together in memory, and stall on loading them.
  using Floats [[gnu::vector_size(sizeof(Vector))]] = float;
  return reinterpret_cast<Vector::register_type>(Floats{x[at[kLane]]...});
}

/// With one channel the pixels fill the lanes instead, if all is contiguous along them. Takes what
/// it has summed off the front of `rest`; or nothing, if it meets a bad index.
[[gnu::flatten]] void sum_whole_vectors(nnp_blend& rest) {
  const nnp_blend run = rest;
  if (run.x_stride != 0 || run.x_index_stride != 1 || run.y_stride != 1 ||
      run.index_stride[1] != 1 || run.weight_stride[1] != 1 || run.first + run.count > INT32_MAX) {
    return;
  }
  const Integers first(static_cast<int32_t>(run.first));
  const Integers end(static_cast<int32_t>(run.first + run.count));
  int64_t done = 0;
  for (; done + kLanes <= run.pixels; done += kLanes) {
    Vector total(0.0F);
    for (int64_t tap = 0; tap < run.taps; ++tap) {
      const auto indices = Integers::load_unaligned(run.indices + tap * run.index_stride[0] + done);
      if (!xsimd::all((indices < end) & (indices >= first))) return;
      int32_t at[kLanes];
      (indices - first).store_unaligned(at);
      const Vector x = gather_lanes(run.x, at, std::make_index_sequence<kLanes>());
      const Vector weights = load(run.weights + tap * run.weight_stride[0] + done);
      total =
          tap == 0 ? weights * tapped(weights, x) : reduce_term(SumReducer(), total, weights, x);
    }
    store(run.y + done, total);
  }
  rest.y += done;
  rest.indices += done;
  rest.weights += done;
  rest.pixels -= done;
}

bool sum_one_channel(nnp_blend run) {
  sum_whole_vectors(run);
  return sum_taps<true>(run);
}

int blend(const nnp_blend* run, int maximum) {
  if (maximum == 0) {
    return (run->channels == 1 ? sum_one_channel(*run) : sum_taps<false>(*run)) ? 1 : 0;
  }
  for (int64_t tap = 0; tap < run->taps; ++tap) {
    if (!blend_taps<MaxReducer, 1>(*run, tap)) return 0;
  }
  return 1;
}

/// Adds `kTaps` taps from `tap` on to y, or replaces y if they are the first.
template <int kTaps>
[[gnu::flatten, gnu::noinline]] bool blend_byte_taps(const nnp_blend run, const uint8_t* x,
                                                     int64_t tap) {
  const uint8_t* rows[kTaps];
  float weights[kTaps];
  for (int t = 0; t < kTaps; ++t) {
    const int64_t index = run.indices[(tap + t) * run.index_stride[0]] - run.first;
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(run.count)) return false;
    rows[t] = x + index * run.x_index_stride;
    weights[t] = run.weights[(tap + t) * run.weight_stride[0]];
  }
  int64_t at = 0;
  for (; at + kLanes <= run.channels; at += kLanes) {
    Vector total = tap == 0 ? Vector(0.0F) : load(run.y + at);
#pragma GCC unroll 4
    for (int t = 0; t < kTaps; ++t) {
      total = xsimd::fma(Vector(weights[t]), xsimd::to_float(load_bytes(rows[t] + at)), total);
    }
    store(run.y + at, total);
  }
  for (; at < run.channels; ++at) {
    float total = tap == 0 ? 0 : run.y[at];
    for (int t = 0; t < kTaps; ++t) total = __builtin_fmaf(weights[t], rows[t][at], total);
    run.y[at] = total;
  }
  return true;
}

int blend_bytes(const nnp_blend* run, const uint8_t* x) {
  bool valid = true;
  int64_t tap = 0;
  for (; tap + 4 <= run->taps; tap += 4) valid &= blend_byte_taps<4>(*run, x, tap);
  for (; tap + 2 <= run->taps; tap += 2) valid &= blend_byte_taps<2>(*run, x, tap);
  return valid && (tap == run->taps || blend_byte_taps<1>(*run, x, tap)) ? 1 : 0;
}

struct Complex {
  Vector real;
  Vector imaginary;

  Complex operator+(const Complex& y) const { return {real + y.real, imaginary + y.imaginary}; }
  Complex operator-(const Complex& y) const { return {real - y.real, imaginary - y.imaginary}; }
  Complex operator*(const Complex& y) const {
    return {xsimd::fms(real, y.real, imaginary * y.imaginary),
            fma(real, y.imaginary, imaginary * y.real)};
  }
};

/// The operands of a pass, by the numbers of their runs.
struct Pass : nnp_fft_pass {
  const float* roots;
  const float* x;
  float* y;

  Complex root(int64_t power) const {
    return {Vector(roots[2 * done * power]), Vector(roots[2 * done * power + 1])};
  }
  Complex read(auto place, int64_t input) const {
    return {place.read(x + input * run), place.read(x + input * run + imaginary)};
  }
  void write(auto place, int64_t output, const Complex& value) const {
    place.write(y + output * run, value.real);
    place.write(y + output * run + imaginary, value.imaginary);
  }
};

[[gnu::flatten]] void pass_of_four(const Pass pass) {
  // A quarter turn is i or -i, by the direction of the transform.
  const Vector turn = pass.root(pass.groups).imaginary;
  for (int64_t p = 0; p < pass.groups; ++p) {
    for_each_place(0, pass.run, [&](auto place) {
      Complex x[4];
      for (int j = 0; j < 4; ++j) x[j] = pass.read(place, j * pass.groups + p);
      const Complex even = x[0] + x[2];
      const Complex odd = x[1] + x[3];
      const Complex straight = x[0] - x[2];
      const Complex across = x[1] - x[3];
      const Complex turned = {-turn * across.imaginary, turn * across.real};
      pass.write(place, 4 * p, even + odd);
      pass.write(place, 4 * p + 1, (straight + turned) * pass.root(p));
      pass.write(place, 4 * p + 2, (even - odd) * pass.root(2 * p));
      pass.write(place, 4 * p + 3, (straight - turned) * pass.root(3 * p));
    });
  }
}

[[gnu::flatten]] void pass_of_any(const Pass pass) {
  const int64_t span = pass.radix * pass.groups;
  for (int64_t p = 0; p < pass.groups; ++p) {
    for (int64_t k = 0; k < pass.radix; ++k) {
      for_each_place(0, pass.run, [&](auto place) {
        int64_t power = k * p;
        Complex sum = pass.read(place, p) * pass.root(power);
        for (int64_t j = 1; j < pass.radix; ++j) {
          power += k * pass.groups;
          if (power >= span) power -= span;
          sum = sum + pass.read(place, j * pass.groups + p) * pass.root(power);
        }
        pass.write(place, p * pass.radix + k, sum);
      });
    }
  }
}

void fft_pass(const nnp_fft_pass* pass, const float* roots, const float* x, float* y) {
  (pass->radix == 4 ? pass_of_four : pass_of_any)({*pass, roots, x, y});
}

}  // namespace

extern const nnp_signal_kernels kSignalKernels = {
    .blend = blend, .blend_bytes = blend_bytes, .fft_pass = fft_pass};

}  // namespace nnplay::NNP_ISA
