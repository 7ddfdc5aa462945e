// Whether to use GNU's inline assembly. Each piece of it has a twin in intrinsics, which gives the
// same bits but leaves the order of instructions, and so the speed, to the compiler.
#pragma once

#if defined(__GNUC__) && !defined(NNP_WITHOUT_ASSEMBLY)
#define NNP_ASSEMBLY 1
/// For assembly that has no instruction and only steers the optimiser, so it needs no twin.
#define NNP_HINT(assembly) assembly
#else
#define NNP_ASSEMBLY 0
#define NNP_HINT(assembly) static_cast<void>(0)
#endif
