// Maths on doubles, as kiln_exp and so on. The CPU calls the host's libm, as DuckDB does. The GPU
// has libdevice, whose results may differ from those in the last two bits; fmod is exact on both.

#include "RoundResults.h"

#ifdef __NVPTX__
#define KILN_LIBM(name) __nv_##name
// Each is a hundred instructions or more: one copy for a kernel keeps its compile quick.
#define KILN_LIBM_WRAPPER [[gnu::const, gnu::noinline]]
#else
#define KILN_LIBM(name) name
#define KILN_LIBM_WRAPPER [[gnu::const]]
#endif

#define KILN_UNARY(name)                         \
  [[gnu::const]] double KILN_LIBM(name)(double); \
  KILN_LIBM_WRAPPER double kiln_##name(double x) { return KILN_LIBM(name)(x); }

#define KILN_BINARY(name)                                \
  [[gnu::const]] double KILN_LIBM(name)(double, double); \
  KILN_LIBM_WRAPPER double kiln_##name(double x, double y) { return KILN_LIBM(name)(x, y); }

extern "C" {
KILN_UNARY(exp)
KILN_UNARY(log)
KILN_UNARY(sin)
KILN_UNARY(cos)
KILN_UNARY(tan)
KILN_UNARY(asin)
KILN_UNARY(acos)
KILN_UNARY(atan)
KILN_UNARY(sinh)
KILN_UNARY(cosh)
KILN_UNARY(tanh)
KILN_BINARY(atan2)
KILN_BINARY(fmod)

#ifdef __NVPTX__
[[gnu::const]] double __nv_log2(double);
[[gnu::const]] double __nv_log10(double);
[[gnu::const]] double __nv_cbrt(double);
[[gnu::const]] double __nv_pow(double, double);

KILN_LIBM_WRAPPER double kiln_log2(double x) {
  return kiln::runtime::repairedLogarithm(2, x, __nv_log2(x));
}
KILN_LIBM_WRAPPER double kiln_log10(double x) {
  return kiln::runtime::repairedLogarithm(10, x, __nv_log10(x));
}
KILN_LIBM_WRAPPER double kiln_cbrt(double x) {
  return kiln::runtime::repairedCubeRoot(x, __nv_cbrt(x));
}
KILN_LIBM_WRAPPER double kiln_pow(double x, double y) {
  return kiln::runtime::repairedPower(x, y, __nv_pow(x, y));
}
#else
KILN_UNARY(log2)
KILN_UNARY(log10)
KILN_UNARY(cbrt)
KILN_BINARY(pow)
#endif
}
