/* The element-wise functions that kernels know. schema/types.fbs defines what each computes, and
 * the player checks at compile time that the two agree on the numbers. */
#ifndef NNPLAY_KERNELS_FUNCTION_H
#define NNPLAY_KERNELS_FUNCTION_H

#include <stdint.h>

/* clang-format off */
#define NNP_FUNCTIONS(X) \
  X(Identity, 0) X(Cast, 1) X(Abs, 2) X(Neg, 3) X(Sign, 4) \
  X(Floor, 16) X(Ceil, 17) X(Round, 18) X(Sqrt, 19) X(Reciprocal, 20) X(Exp, 21) X(Log, 22) \
  X(Erf, 23) X(Sin, 24) X(Cos, 25) X(Tan, 26) X(Asin, 27) X(Acos, 28) X(Atan, 29) X(Sinh, 30) \
  X(Cosh, 31) X(Tanh, 32) X(Asinh, 33) X(Acosh, 34) X(Atanh, 35) X(Affine, 36) X(Clamp, 37) \
  X(LeakyRelu, 38) X(Elu, 39) X(Sigmoid, 40) X(HardSigmoid, 41) X(HardSwish, 42) X(Silu, 43) \
  X(Gelu, 44) X(GeluTanh, 45) X(Softplus, 46) X(Quantize, 47) X(Dequantize, 48) \
  X(Add, 64) X(Sub, 65) X(Mul, 66) X(Div, 67) X(Rem, 68) X(Mod, 69) X(Pow, 70) X(Min, 71) \
  X(Max, 72) X(PRelu, 73) \
  X(And, 96) X(Or, 97) X(Xor, 98) X(ShiftLeft, 99) X(ShiftRight, 100) \
  X(Equal, 112) X(NotEqual, 113) X(Less, 114) X(LessEqual, 115) \
  X(Select, 128)
/* clang-format on */

#define NNP_ENUMERATOR(name, number) NNP_##name = (number),
typedef enum nnp_function { NNP_FUNCTIONS(NNP_ENUMERATOR) NNP_FUNCTION_END } nnp_function;
#undef NNP_ENUMERATOR

/* A floating-point function of one operand, or NNP_Identity. */
typedef struct nnp_activation {
  nnp_function function;
  float alpha;
  float beta;
} nnp_activation;

#endif
