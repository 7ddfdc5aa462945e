// The common element-wise kernels for the 32-bit lanes. All else is left to typed/.
#include "kernels/map.h"

#include "kernels/simd/elementary.h"
#include "kernels/simd/look_up.h"
#include "kernels/simd/partial_functions.h"
#include "kernels/simd/silu.h"
#include "kernels/simd/toolchain.h"
#include "kernels/simd/typed/typed.h"

namespace nnplay::NNP_ISA {
namespace {

/// What a formula may use. Integers travel as the bits of a Vector.
struct Arguments {
  Vector x, y, z, alpha, beta;
};

/// Walks along a row. One with a step of 0 is read from a vector of copies, so one loop serves
/// every mixture of rows and scalars.
class Reader {
 public:
  void start(const nnp_map_operand& operand, int64_t row, float* copies) {
    at_ = static_cast<const float*>(operand.data) + row * operand.row_stride;
    advance_ = operand.step * kLanes;
    if (operand.step != 0) return;
    store(copies, broadcast(at_));
    at_ = copies;
  }

  Vector next() {
    const Vector value = load(at_);
    at_ += advance_;
    return value;
  }

  Vector last(int64_t count) const { return load_first(at_, count); }

 private:
  const float* at_ = nullptr;
  int64_t advance_ = 0;
};

template <int kOperands, class Formula>
[[gnu::flatten]] void map_block(const nnp_map_block* block) {
  const Vector alpha(block->alpha);
  const Vector beta(block->beta);
  const int64_t tail = block->columns & (kLanes - 1);
  const int64_t whole = block->columns - tail;
  alignas(Vector) float copies[kOperands][kLanes];
  for (int64_t row = 0; row < block->rows; ++row) {
    Reader readers[kOperands];
    unrolled<kOperands>([&](int i) { readers[i].start(block->operand[i], row, copies[i]); });
    const auto evaluate = [&](auto read) {
      Vector v[3] = {alpha, alpha, alpha};
      unrolled<kOperands>([&](int i) { v[i] = read(readers[i]); });
      return Formula{}(Arguments{v[0], v[1], v[2], alpha, beta});
    };
    float* to = static_cast<float*>(block->result.data) + row * block->result.row_stride;
    for (const float* end = to + whole; to != end; to += kLanes) {
      store(to, evaluate([](Reader& reader) { return reader.next(); }));
    }
    if (tail != 0)
      store_first(to, evaluate([&](Reader& reader) { return reader.last(tail); }), tail);
  }
}

/// The kernel of a formula in `a`, the Arguments.
#define NNP_KERNEL(operands, formula) \
  map_block<operands, decltype([](const Arguments& a) -> Vector { return formula; })>
#define NNP_CASE(name, formula) \
  case NNP_##name: return NNP_KERNEL((NNP_##name < NNP_Add ? 1 : 2), formula)

Vector zero() { return Vector::broadcast(0.0f); }
Vector one() { return Vector::broadcast(1.0f); }

Vector truth(Mask holds) { return xsimd::select(holds, from_bits(Integers(1)), zero()); }
Vector truth(Integers::batch_bool_type holds) {
  return from_bits(xsimd::select(holds, Integers(1), Integers(0)));
}

Vector lesser(Vector x, Vector y) { return xsimd::select((x < y) | xsimd::isnan(x), x, y); }
Vector greater(Vector x, Vector y) { return xsimd::select((x > y) | xsimd::isnan(x), x, y); }

Vector if_negative(Vector x, Vector then) { return xsimd::select(x < zero(), then, x); }

Vector hard_sigmoid(const Arguments& a) { return clamp(fma(a.alpha, a.x, a.beta), zero(), one()); }

/// exp(x) - 1 for a negative x, with no cancellation near 0.
Vector negative_expm1(Vector x) {
  const Vector t = tanh(x * Vector(0.5f));
  return (t + t) / (one() - t);
}

Vector softplus(Vector x) {
  // Beside a large x, a denormal would take time and change nothing.
  constexpr float kNegligibleExponent = -30;
  const Vector falling = xsimd::select(x < zero(), x, at_least(-x, Vector(kNegligibleExponent)));
  const Vector small = lifted_exp(falling) * Vector(1 / kLift);
  const Vector sum = one() + small;
  const Vector lost = small - (sum - one());
  return if_negative(x, zero()) + (log(sum) + lost);
}

Vector quantize(const Arguments& a) {
  const Vector steps = a.x / a.alpha;
  const Vector whole = xsimd::select(xsimd::isnan(steps), zero(), xsimd::nearbyint(steps));
  return clamp(whole + a.beta, zero(), Vector(255.0f));
}

template <class Function>
struct GateOne {
  Vector operator()(const Arguments& a) const {
    Vector x[] = {a.x};
    Function()(x, a.alpha);
    return x[0];
  }
};

template <class Function>
void gate_block(const nnp_map_block* block) {
  block->operand[0].step == 1 ? gate_rows<Function>(*block)
                              : map_block<1, GateOne<Function>>(block);
}

nnp_map_kernel find_f32(nnp_function function) {
  switch (function) {
    NNP_CASE(Identity, a.x);
    NNP_CASE(Abs, xsimd::abs(a.x));
    NNP_CASE(Neg, a.x ^ Vector(-0.0f));
    NNP_CASE(Sign, xsimd::select(a.x > zero(), one(), if_negative(a.x, -one())));
    NNP_CASE(Floor, round_down(a.x));
    NNP_CASE(Ceil, round_up(a.x));
    NNP_CASE(Round, round_to_even(a.x));
    NNP_CASE(Sqrt, square_root(a.x));
    NNP_CASE(Reciprocal, one() / a.x);
    NNP_CASE(Exp, exp(a.x));
    NNP_CASE(Log, log(a.x));
    NNP_CASE(Erf, erf(a.x));
    NNP_CASE(Sin, sin(a.x));
    NNP_CASE(Cos, cos(a.x));
    NNP_CASE(Tanh, tanh(a.x));
    NNP_CASE(Affine, a.alpha * a.x + a.beta);
    NNP_CASE(Clamp, clamp(a.x, a.alpha, a.beta));
    NNP_CASE(LeakyRelu, if_negative(a.x, a.alpha * a.x));
    NNP_CASE(Elu, if_negative(a.x, a.alpha * negative_expm1(a.x)));
    NNP_CASE(Sigmoid, sigmoid(a.x));
    NNP_CASE(HardSigmoid, hard_sigmoid(a));
    NNP_CASE(HardSwish, a.x * hard_sigmoid(a));
    case NNP_Silu: return gate_block<Silu>;
    case NNP_Gelu: return gate_block<Gelu>;
    case NNP_GeluTanh:
      return gate_block<GeluTanh>;
      NNP_CASE(Softplus, softplus(a.x));
      NNP_CASE(Quantize, quantize(a));
      NNP_CASE(Dequantize, (a.x - a.beta) * a.alpha);
      NNP_CASE(Add, a.x + a.y);
      NNP_CASE(Sub, a.x - a.y);
      NNP_CASE(Mul, a.x * a.y);
      NNP_CASE(Div, a.x / a.y);
      NNP_CASE(Pow, pow(a.x, a.y));
      NNP_CASE(Min, lesser(a.x, a.y));
      NNP_CASE(Max, greater(a.x, a.y));
      NNP_CASE(PRelu, if_negative(a.x, a.x * a.y));
      NNP_CASE(Equal, truth(a.x == a.y));
      NNP_CASE(NotEqual, truth(~(a.x == a.y)));
      NNP_CASE(Less, truth(a.x < a.y));
      NNP_CASE(LessEqual, truth(a.x <= a.y));
    default: return nullptr;
  }
}

nnp_map_kernel find_i32(nnp_function function) {
  switch (function) {
    case NNP_Identity:
      return find_f32(NNP_Identity);
      NNP_CASE(Neg, from_bits(Integers(0) - bits_of(a.x)));
      NNP_CASE(Add, from_bits(bits_of(a.x) + bits_of(a.y)));
      NNP_CASE(Sub, from_bits(bits_of(a.x) - bits_of(a.y)));
      NNP_CASE(Mul, from_bits(bits_of(a.x) * bits_of(a.y)));
      NNP_CASE(Min, from_bits(xsimd::min(bits_of(a.x), bits_of(a.y))));
      NNP_CASE(Max, from_bits(xsimd::max(bits_of(a.x), bits_of(a.y))));
      NNP_CASE(And, a.x & a.y);
      NNP_CASE(Or, a.x | a.y);
      NNP_CASE(Xor, a.x ^ a.y);
      NNP_CASE(Equal, truth(bits_of(a.x) == bits_of(a.y)));
      NNP_CASE(NotEqual, truth(bits_of(a.x) != bits_of(a.y)));
      NNP_CASE(Less, truth(bits_of(a.x) < bits_of(a.y)));
      NNP_CASE(LessEqual, truth(~(bits_of(a.y) < bits_of(a.x))));
    default: return nullptr;
  }
}

Vector wrap_u8(Integers x) { return from_bits(x & Integers(0xff)); }
Vector wrap_i8(Integers x) { return from_bits((x << 24) >> 24); }

Vector round_to_f16(Vector x) {
  uint16_t halves[kLanes];
  store_f16(halves, x);
  return load_f16(halves);
}

nnp_map_kernel find_f32_cast(nnp_element type) {
  switch (type) {
    case NNP_ElementF32: return find_f32(NNP_Identity);
    case NNP_ElementF16: return NNP_KERNEL(1, round_to_f16(a.x));
    case NNP_ElementI32: return NNP_KERNEL(1, from_bits(to_integers(a.x)));
    case NNP_ElementU8: return NNP_KERNEL(1, wrap_u8(to_integers(a.x)));
    case NNP_ElementI8: return NNP_KERNEL(1, wrap_i8(to_integers(a.x)));
    case NNP_ElementBool: return NNP_KERNEL(1, truth(~(a.x == zero())));
    default: return nullptr;
  }
}

nnp_map_kernel find_i32_cast(nnp_element type) {
  switch (type) {
    case NNP_ElementF32: return NNP_KERNEL(1, xsimd::to_float(bits_of(a.x)));
    case NNP_ElementF16: return NNP_KERNEL(1, round_to_f16(xsimd::to_float(bits_of(a.x))));
    case NNP_ElementI32: return find_f32(NNP_Identity);
    case NNP_ElementU8: return NNP_KERNEL(1, wrap_u8(bits_of(a.x)));
    case NNP_ElementI8: return NNP_KERNEL(1, wrap_i8(bits_of(a.x)));
    case NNP_ElementBool: return NNP_KERNEL(1, truth(bits_of(a.x) != Integers(0)));
    default: return nullptr;
  }
}

Vector choose(const Arguments& a) {
  return from_bits(xsimd::select(bits_of(a.x) == Integers(0), bits_of(a.z), bits_of(a.y)));
}

nnp_map_kernel find_vector_kernel(nnp_function function, nnp_element lane, nnp_element type) {
  const bool floats = lane == NNP_ElementF32;
  if (!floats && lane != NNP_ElementI32) return nullptr;
  if (function == NNP_Select) return NNP_KERNEL(3, choose(a));
  if (floats && int{function} == NNP_MUL_ADD) return NNP_KERNEL(3, a.x * a.y + a.z);
  if (floats && int{function} == NNP_MUL_SUB) return NNP_KERNEL(3, a.x * a.y - a.z);
  if (floats && int{function} == NNP_SUB_MUL) return NNP_KERNEL(3, (a.x - a.y) * a.z);
  if (floats && int{function} == NNP_MAX_MIN) return NNP_KERNEL(3, lesser(greater(a.x, a.y), a.z));
  if (floats && int{function} == NNP_DIV_ROUND_ADD)
    return NNP_KERNEL(3, round_to_even(a.x / a.y) + a.z);
  if (function == NNP_Cast) return floats ? find_f32_cast(type) : find_i32_cast(type);
  return floats ? find_f32(function) : find_i32(function);
}

nnp_map_kernel find(nnp_function function, nnp_element lane, nnp_element result_type) {
  const nnp_map_kernel kernel = find_vector_kernel(function, lane, result_type);
  return kernel != nullptr ? kernel : find_typed_map(function, lane, result_type);
}

void activate(const nnp_activation* activation, const float* x, float* y, int64_t rows,
              int64_t columns, int64_t x_stride, int64_t y_stride) {
  if (activation->function == NNP_Identity && x == y && x_stride == y_stride) return;
  const nnp_map_block block =
      nnp_activation_block(activation, x, y, rows, columns, x_stride, y_stride);
  find(activation->function, NNP_ElementF32, NNP_ElementF32)(&block);
}

// The conversions to and from lanes are exact, so another set can finish a run with the same bits.

template <class T, class Load>
void vectors_to_lanes(nnp_element type, const void* x, void* lanes, int64_t count,
                      Load load_lanes) {
  const T* from = static_cast<const T*>(x);
  auto* to = static_cast<float*>(lanes);
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes)
    store(to, load_lanes(from));
  if (count > 0) kFallbackSet.map->to_lanes(type, from, 1, to, count);
}

template <class T, class Store>
void vectors_from_lanes(nnp_element type, const void* lanes, void* y, int64_t count,
                        Store store_lanes) {
  const auto* from = static_cast<const float*>(lanes);
  T* to = static_cast<T*>(y);
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes)
    store_lanes(to, load(from));
  if (count > 0) kFallbackSet.map->from_lanes(type, from, to, 1, count);
}

void to_lanes(nnp_element type, const void* x, int64_t x_stride, void* lanes, int64_t count) {
  const auto bytes = [](const auto* from) { return from_bits(load_bytes(from)); };
  const auto bools = [](const uint8_t* from) { return truth(load_bytes(from) != Integers(0)); };
  const auto halves = [](const uint16_t* from) { return load_f16(from); };
  switch (x_stride == 1 ? type : NNP_ELEMENT_END) {
    case NNP_ElementU8: return vectors_to_lanes<uint8_t>(type, x, lanes, count, bytes);
    case NNP_ElementI8: return vectors_to_lanes<int8_t>(type, x, lanes, count, bytes);
    case NNP_ElementBool: return vectors_to_lanes<uint8_t>(type, x, lanes, count, bools);
    case NNP_ElementF16: return vectors_to_lanes<uint16_t>(type, x, lanes, count, halves);
    default: return typed_to_lanes(type, x, x_stride, lanes, count);
  }
}

void from_lanes(nnp_element type, const void* lanes, void* y, int64_t y_stride, int64_t count) {
  const auto bytes = [](uint8_t* to, Vector x) { store_bytes(to, bits_of(x)); };
  const auto bools = [&](uint8_t* to, Vector x) { bytes(to, truth(bits_of(x) != Integers(0))); };
  const auto halves = [](uint16_t* to, Vector x) { store_f16(to, x); };
  switch (y_stride == 1 ? type : NNP_ELEMENT_END) {
    case NNP_ElementU8:
    case NNP_ElementI8: return vectors_from_lanes<uint8_t>(type, lanes, y, count, bytes);
    case NNP_ElementBool: return vectors_from_lanes<uint8_t>(type, lanes, y, count, bools);
    case NNP_ElementF16: return vectors_from_lanes<uint16_t>(type, lanes, y, count, halves);
    default: return typed_from_lanes(type, lanes, y, y_stride, count);
  }
}

}  // namespace

extern const nnp_map_kernels kMapKernels = {.activate = activate,
                                            .to_lanes = to_lanes,
                                            .from_lanes = from_lanes,
                                            .find = find,
                                            .look_up = look_up};

}  // namespace nnplay::NNP_ISA
