/* Element-wise functions and conversions, on blocks of rows.
 *
 * Arithmetic happens in five *lanes*: F32, F64, I32, I64 and U64. The other element types are
 * converted to their lane (F16 and BF16 to F32, U32 to I64, the rest to I32) and back again.
 * A set may also have kernels for U8, I8 and Bool as lanes, whose truths are bytes too.
 * An element's result never depends on its place in a block. */
#ifndef NNPLAY_KERNELS_MAP_H
#define NNPLAY_KERNELS_MAP_H

#include <stdint.h>

#include "kernels/function.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as the schema's ElementType. */
/* clang-format off */
#define NNP_ELEMENTS(X) \
  X(F32, 1) X(U8, 2) X(I8, 3) X(U16, 4) X(I16, 5) X(I32, 6) X(I64, 7) X(Bool, 9) X(F16, 10) \
  X(F64, 11) X(U32, 12) X(U64, 13) X(BF16, 16)
/* clang-format on */

#define NNP_ENUMERATOR(name, number) NNP_Element##name = (number),
typedef enum nnp_element { NNP_ELEMENTS(NNP_ENUMERATOR) NNP_ELEMENT_END } nnp_element;
#undef NNP_ENUMERATOR

/* Several functions in one, each with its own rounding: x * y + z, x * y - z, (x - y) * z,
 * Min(Max(x, y), z) and Round(x / y) + z. No file has them, and a set need not. */
enum { NNP_MUL_ADD = NNP_FUNCTION_END, NNP_MUL_SUB, NNP_SUB_MUL, NNP_MAX_MIN, NNP_DIV_ROUND_ADD };

/* Element (row, column) is at data[row * row_stride + column * step]. The step is 1, or 0 in an
 * operand that has one value for each row. */
typedef struct nnp_map_operand {
  void* data;
  int64_t row_stride;
  int64_t step;
} nnp_map_operand;

/* One function applied to `rows` by `columns` elements. The result's step is 1. It may be the very
 * memory of an operand whose lane has the same size. Operands beyond the function's are not read.
 */
typedef struct nnp_map_block {
  nnp_function function;
  nnp_element lane;        /* of the operands, except for Select's x, which is I32 */
  nnp_element result_type; /* read by Cast alone, whose result is in this type's lane */
  float alpha;
  float beta;
  int64_t rows;
  int64_t columns;
  nnp_map_operand result;
  nnp_map_operand operand[3];
} nnp_map_block;

typedef void (*nnp_map_kernel)(const nnp_map_block* block);

typedef struct nnp_map_kernels {
  /* y = activation(x) on rows of contiguous floats. x may be y. */
  void (*activate)(const nnp_activation* activation, const float* x, float* y, int64_t rows,
                   int64_t columns, int64_t x_stride, int64_t y_stride);

  /* Reads `count` elements of `type`, `x_stride` apart, into contiguous lanes. */
  void (*to_lanes)(nnp_element type, const void* x, int64_t x_stride, void* lanes, int64_t count);

  /* Writes contiguous lanes as elements of `type`, `y_stride` apart. Integers wrap around, floats
   * round to nearest, and a Bool is whether the lane is not zero. */
  void (*from_lanes)(nnp_element type, const void* lanes, void* y, int64_t y_stride, int64_t count);

  /* The kernel for blocks with these three fields, or null if the lane has no such function.
   * Only Cast wraps or rounds its result to a type that is smaller than the lane. */
  nnp_map_kernel (*find)(nnp_function function, nnp_element lane, nnp_element result_type);

  /* y = table[x] on `count` contiguous bytes, with a table of 256. x may be y. */
  void (*look_up)(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count);
} nnp_map_kernels;

/* The block that does the work of `activate`: one long row where the rows run straight on. */
static inline nnp_map_block nnp_activation_block(const nnp_activation* activation, const float* x,
                                                 float* y, int64_t rows, int64_t columns,
                                                 int64_t x_stride, int64_t y_stride) {
  const int dense = x_stride == columns && y_stride == columns;
  const nnp_map_operand operand = {(void*)x, x_stride, 1};
  const nnp_map_block block = {activation->function,
                               NNP_ElementF32,
                               NNP_ElementF32,
                               activation->alpha,
                               activation->beta,
                               dense ? 1 : rows,
                               dense ? rows * columns : columns,
                               {y, y_stride, 1},
                               {operand, operand, operand}};
  return block;
}

/* The other sets leave rare types and functions to this one. */
extern const nnp_map_kernels nnp_portable_map;

#ifdef __cplusplus
}
#endif

#endif
