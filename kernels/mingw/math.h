/* Replaces the functions of <math.h> that MinGW gets wrong. */
#ifndef NNPLAY_KERNELS_MINGW_MATH_H
#define NNPLAY_KERNELS_MINGW_MATH_H

#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its own are the x87's, which know only 66 bits of pi. These declarations choose the system's.
 * std::sin and the like bypass them. */
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdll-attribute-on-redeclaration"
#endif
/* NOLINTBEGIN(readability-redundant-declaration) */
__declspec(dllimport) double sin(double x);
__declspec(dllimport) double cos(double x);
__declspec(dllimport) float sinf(float x);
__declspec(dllimport) float cosf(float x);
__declspec(dllimport) float tanf(float x);
/* NOLINTEND(readability-redundant-declaration) */
#ifdef __clang__
#pragma clang diagnostic pop
#endif

#ifdef __cplusplus
}
#endif

/* Its own loses digits near 1. */
#define acoshf(x) ((float)acosh(x))

#endif
