/* Element-wise kernels in plain C.
 *
 * Each F32 function and each cast between lanes has a loop of its own. The other lanes are rare,
 * so they choose the function inside one loop, which keeps the library small. */
#include "kernels/map.h"

#include <stddef.h>

#include "kernels/portable/conversions.h"
#include "kernels/portable/formulas.h"

#ifdef __MINGW32__
#include "kernels/mingw/math.h"
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): some of the arguments are types. */

#define NNP_ROW(T, operand) ((T*)(operand).data + row * (operand).row_stride)
#define NNP_OPERAND(T, index) NNP_ROW(const T, b.operand[index])[column * b.operand[index].step]

/* Defines a kernel that runs the statements for each element. The block is copied to `b`, since
 * the compiler must otherwise assume that each store changes it. */
#define NNP_KERNEL(name, statements)                           \
  static void name(const nnp_map_block* block) {               \
    const nnp_map_block b = *block;                            \
    for (int64_t row = 0; row < b.rows; ++row) {               \
      for (int64_t column = 0; column < b.columns; ++column) { \
        statements;                                            \
      }                                                        \
    }                                                          \
  }

/* A kernel whose result, of type R, is a formula in x and y, of type T. */
#define NNP_FORMULA_KERNEL(name, R, T, has_y, formula)                                         \
  NNP_KERNEL(name, const T x = NNP_OPERAND(T, 0); const T y = (has_y) ? NNP_OPERAND(T, 1) : 0; \
             const float alpha = b.alpha; const float beta = b.beta; (void)y; (void)alpha;     \
             (void)beta; NNP_ROW(R, b.result)[column] = (R)(formula))

/* Arithmetic. */

#define NNP_FLOAT_MATH(name) name##f
#define NNP_DOUBLE_MATH(name) name

#define NNP_DEFINE(name, formula) \
  NNP_FORMULA_KERNEL(map_f32_##name, float, float, NNP_##name >= NNP_Add, formula)
NNP_FLOAT_FORMULAS(NNP_DEFINE, float, NNP_FLOAT_MATH)
#undef NNP_DEFINE

static nnp_map_kernel find_f32(nnp_function function) {
  switch (function) {
#define NNP_CASE(name, formula) \
  case NNP_##name: return map_f32_##name;
    NNP_FLOAT_FORMULAS(NNP_CASE, float, NNP_FLOAT_MATH)
#undef NNP_CASE
    default: return NULL;
  }
}

static double f64_formula(nnp_function function, double x, double y, double alpha, double beta) {
  switch (function) {
#define NNP_CASE(name, formula) \
  case NNP_##name: return formula;
    NNP_FLOAT_FORMULAS(NNP_CASE, double, NNP_DOUBLE_MATH)
#undef NNP_CASE
    default: return x;
  }
}

#define NNP_ANY_FUNCTION(name, T, formula) \
  NNP_FORMULA_KERNEL(name, T, T, b.function >= NNP_Add, formula)
NNP_ANY_FUNCTION(map_f64, double, f64_formula(b.function, x, y, alpha, beta))
NNP_ANY_FUNCTION(map_i32, int32_t, nnp_integer_formula(b.function, 1, x, y))
NNP_ANY_FUNCTION(map_i64, int64_t, nnp_integer_formula(b.function, 1, x, y))
NNP_ANY_FUNCTION(map_u64, uint64_t, nnp_integer_formula(b.function, 0, x, y))

/* Arithmetic on indices and masks is common enough for loops of its own. It is the same for I64
 * and U64. */
NNP_FORMULA_KERNEL(add_64, uint64_t, uint64_t, 1, x + y)
NNP_FORMULA_KERNEL(sub_64, uint64_t, uint64_t, 1, x - y)
NNP_FORMULA_KERNEL(mul_64, uint64_t, uint64_t, 1, (x * y))

/* Casts. One to a type smaller than its lane goes to that type's lane, and then wraps or rounds in
 * place. */

static void wrap_result(const nnp_map_block* block) {
  switch (block->result_type) {
#define NNP_WRAP(name, T, formula)                                  \
  case NNP_Element##name:                                           \
    for (int64_t row = 0; row < block->rows; ++row) {               \
      T* x = NNP_ROW(T, block->result);                             \
      for (T* end = x + block->columns; x < end; ++x) *x = formula; \
    }                                                               \
    break;
    NNP_WRAP(U8, int32_t, (uint8_t)*x)
    NNP_WRAP(I8, int32_t, ((*x & 0xff) ^ 0x80) - 0x80)
    NNP_WRAP(U16, int32_t, (uint16_t)*x)
    NNP_WRAP(I16, int32_t, (int16_t)*x)
    NNP_WRAP(U32, int64_t, (uint32_t)*x)
    NNP_WRAP(F16, float, nnp_from_f16(nnp_to_f16(*x)))
    NNP_WRAP(BF16, float, nnp_from_bf16(nnp_to_bf16(*x)))
#undef NNP_WRAP
    default: break;
  }
}

/* The result may be the memory of an operand of another type, so it is stored as bytes. */
#define NNP_STORE(R, value)    \
  const R result = (R)(value); \
  memcpy(NNP_ROW(R, b.result) + column, &result, sizeof result)

#define NNP_CAST(name, R, T, convert)                               \
  NNP_KERNEL(name##_lane, NNP_STORE(R, convert(NNP_OPERAND(T, 0)))) \
  static void name(const nnp_map_block* block) {                    \
    name##_lane(block);                                             \
    wrap_result(block);                                             \
  }

/* The kernels that each lane has alike. */
typedef struct lane_kernels {
  nnp_map_kernel arithmetic, compare, select;
  nnp_map_kernel to_f32, to_half, to_f64, to_i32, to_i64, to_u64, to_bool;
} lane_kernels;

#define NNP_KEEP(x) (x)
#define NNP_IS_TRUE(x) ((x) != 0)
#define NNP_TO_ODD(x) nnp_round_to_odd((double)(x))
#define NNP_LANE(lane, T, arithmetic, to_i32, to_i64, to_u64)                                   \
  NNP_KERNEL(compare_##lane,                                                                    \
             NNP_STORE(int32_t, NNP_COMPARE(b.function, NNP_OPERAND(T, 0), NNP_OPERAND(T, 1)))) \
  NNP_KERNEL(select_##lane,                                                                     \
             NNP_STORE(T, NNP_OPERAND(int32_t, 0) ? NNP_OPERAND(T, 1) : NNP_OPERAND(T, 2)))     \
  NNP_CAST(lane##_to_f32, float, T, NNP_KEEP)                                                   \
  NNP_CAST(lane##_to_half, float, T, NNP_TO_ODD)                                                \
  NNP_CAST(lane##_to_f64, double, T, NNP_KEEP)                                                  \
  NNP_CAST(lane##_to_i32, int32_t, T, to_i32)                                                   \
  NNP_CAST(lane##_to_i64, int64_t, T, to_i64)                                                   \
  NNP_CAST(lane##_to_u64, uint64_t, T, to_u64)                                                  \
  NNP_CAST(lane##_to_bool, int32_t, T, NNP_IS_TRUE)                                             \
  static const lane_kernels lane##_kernels = {                                                  \
      arithmetic,    compare_##lane, select_##lane, lane##_to_f32, lane##_to_half,              \
      lane##_to_f64, lane##_to_i32,  lane##_to_i64, lane##_to_u64, lane##_to_bool};
NNP_LANE(f32, float, NULL, nnp_to_i32, nnp_to_i64, nnp_to_u64)
NNP_LANE(f64, double, map_f64, nnp_to_i32, nnp_to_i64, nnp_to_u64)
NNP_LANE(i32, int32_t, map_i32, NNP_KEEP, NNP_KEEP, NNP_KEEP)
NNP_LANE(i64, int64_t, map_i64, NNP_KEEP, NNP_KEEP, NNP_KEEP)
NNP_LANE(u64, uint64_t, map_u64, NNP_KEEP, NNP_KEEP, NNP_KEEP)

static const lane_kernels* kernels_of(nnp_element lane) {
  switch (lane) {
    case NNP_ElementF32: return &f32_kernels;
    case NNP_ElementF64: return &f64_kernels;
    case NNP_ElementI32: return &i32_kernels;
    case NNP_ElementI64: return &i64_kernels;
    case NNP_ElementU64: return &u64_kernels;
    default: return NULL;
  }
}

static nnp_map_kernel find_cast(const lane_kernels* kernels, nnp_element type) {
  switch (type) {
    case NNP_ElementF32: return kernels->to_f32;
    case NNP_ElementF16:
    case NNP_ElementBF16: return kernels->to_half;
    case NNP_ElementF64: return kernels->to_f64;
    case NNP_ElementU8:
    case NNP_ElementI8:
    case NNP_ElementU16:
    case NNP_ElementI16:
    case NNP_ElementI32: return kernels->to_i32;
    case NNP_ElementU32:
    case NNP_ElementI64: return kernels->to_i64;
    case NNP_ElementU64: return kernels->to_u64;
    case NNP_ElementBool: return kernels->to_bool;
    default: return NULL;
  }
}

static nnp_map_kernel find_map_kernel(nnp_function function, nnp_element lane,
                                      nnp_element result_type) {
  const lane_kernels* kernels = kernels_of(lane);
  const int is_activation = function >= NNP_Floor && function <= NNP_Dequantize;
  const int is_bitwise = function >= NNP_And && function <= NNP_ShiftRight;
  if (kernels == NULL || function >= NNP_FUNCTION_END) return NULL;
  if (function == NNP_Cast) return find_cast(kernels, result_type);
  if (function == NNP_Select) return kernels->select;
  if (function >= NNP_Equal && function <= NNP_LessEqual) return kernels->compare;
  if (lane == NNP_ElementF32) return find_f32(function);
  if (lane == NNP_ElementF64) return find_f32(function) ? kernels->arithmetic : NULL;
  if (lane != NNP_ElementI32 && function >= NNP_Add && function <= NNP_Mul) {
    return function == NNP_Add ? add_64 : function == NNP_Sub ? sub_64 : mul_64;
  }
  return is_bitwise || (find_f32(function) && !is_activation) ? kernels->arithmetic : NULL;
}

static void activate_rows(const nnp_activation* activation, const float* x, float* y, int64_t rows,
                          int64_t columns, int64_t x_stride, int64_t y_stride) {
  const nnp_map_block block =
      nnp_activation_block(activation, x, y, rows, columns, x_stride, y_stride);
  find_f32(activation->function)(&block);
}

/* X(name, stored type, lane, to the lane, from the lane). A signed byte is extended by hand. */
#define NNP_EXTEND(x) (((x) ^ 0x80) - 0x80)
#define NNP_STORAGE(X)                                 \
  X(F32, float, float, NNP_KEEP, NNP_KEEP)             \
  X(F16, uint16_t, float, nnp_from_f16, nnp_to_f16)    \
  X(BF16, uint16_t, float, nnp_from_bf16, nnp_to_bf16) \
  X(F64, double, double, NNP_KEEP, NNP_KEEP)           \
  X(Bool, uint8_t, int32_t, NNP_IS_TRUE, NNP_IS_TRUE)  \
  X(U8, uint8_t, int32_t, NNP_KEEP, NNP_KEEP)          \
  X(I8, uint8_t, int32_t, NNP_EXTEND, NNP_KEEP)        \
  X(U16, uint16_t, int32_t, NNP_KEEP, NNP_KEEP)        \
  X(I16, int16_t, int32_t, NNP_KEEP, NNP_KEEP)         \
  X(I32, int32_t, int32_t, NNP_KEEP, NNP_KEEP)         \
  X(U32, uint32_t, int64_t, NNP_KEEP, NNP_KEEP)        \
  X(I64, int64_t, int64_t, NNP_KEEP, NNP_KEEP)         \
  X(U64, uint64_t, uint64_t, NNP_KEEP, NNP_KEEP)

static void run_to_lanes(nnp_element type, const void* x, int64_t x_stride, void* lanes,
                         int64_t count) {
  switch (type) {
#define NNP_CASE(name, T, Lane, to_lanes, from_lanes)                  \
  case NNP_Element##name:                                              \
    for (int64_t i = 0; i < count; ++i) {                              \
      ((Lane*)lanes)[i] = (Lane)to_lanes(((const T*)x)[i * x_stride]); \
    }                                                                  \
    break;
    NNP_STORAGE(NNP_CASE)
#undef NNP_CASE
    default: break;
  }
}

static void run_from_lanes(nnp_element type, const void* lanes, void* y, int64_t y_stride,
                           int64_t count) {
  switch (type) {
#define NNP_CASE(name, T, Lane, to_lanes, from_lanes)                 \
  case NNP_Element##name:                                             \
    for (int64_t i = 0; i < count; ++i) {                             \
      ((T*)y)[i * y_stride] = (T)from_lanes(((const Lane*)lanes)[i]); \
    }                                                                 \
    break;
    NNP_STORAGE(NNP_CASE)
#undef NNP_CASE
    default: break;
  }
}

/* NOLINTEND(bugprone-macro-parentheses) */

static void look_up_run(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = table[x[i]];
}

const nnp_map_kernels nnp_portable_map = {activate_rows, run_to_lanes, run_from_lanes,
                                          find_map_kernel, look_up_run};
