// Maths on doubles, as kiln_exp and so on. The CPU calls the host's libm, as DuckDB does. The GPU
// has libdevice, whose results may differ from those in the last two bits; fmod is exact on both.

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
KILN_UNARY(log2)
KILN_UNARY(log10)
KILN_UNARY(cbrt)
KILN_UNARY(sin)
KILN_UNARY(cos)
KILN_UNARY(tan)
KILN_UNARY(asin)
KILN_UNARY(acos)
KILN_UNARY(atan)
KILN_UNARY(sinh)
KILN_UNARY(cosh)
KILN_UNARY(tanh)
KILN_BINARY(pow)
KILN_BINARY(atan2)
KILN_BINARY(fmod)
}
