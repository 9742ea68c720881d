#pragma once

#include <stdint.h>

// A GPU's maths library may be off in the last bits even where the answer is a round number, as in
// pow(10, 3) or log2(8). Each of these takes its `estimate`, and repairs such cases.

namespace kiln::runtime {

/// A number as the sum of two doubles.
struct TwoDoubles {
  double high;
  double low;

  TwoDoubles operator*(const TwoDoubles& other) const {
    const double product = high * other.high;
    const double rest =
        __builtin_fma(high, other.high, -product) + high * other.low + low * other.high;
    const double sum = product + rest;
    return {sum, rest - (sum - product)};
  }
};

inline double repairedPower(double base, double exponent, double estimate) {
  if (exponent == 0.5 && base > 0) return __builtin_sqrt(base);
  const double size = __builtin_fabs(exponent);
  if (!(size <= 1100) || size != __builtin_floor(size)) return estimate;
  TwoDoubles factor{base, 0};
  if (exponent < 0) factor = {1 / base, __builtin_fma(-base, 1 / base, 1) / base};
  TwoDoubles power{1, 0};
#pragma nounroll
  for (auto rest = static_cast<int32_t>(size); rest != 0; rest >>= 1, factor = factor * factor) {
    if ((rest & 1) != 0) power = power * factor;
  }
  return power.high != 0 && __builtin_isfinite(power.high) ? power.high : estimate;
}

inline double repairedLogarithm(double base, double x, double estimate) {
  const double whole = __builtin_rint(estimate);
  const bool isNear = __builtin_fabs(estimate - whole) < 1e-12;
  return isNear && repairedPower(base, whole, 0) == x ? whole : estimate;
}

/// One step of Newton's method.
inline double repairedCubeRoot(double x, double estimate) {
  const TwoDoubles root{estimate, 0};
  const TwoDoubles cube = root * root * root;
  const double step = (cube.high - x + cube.low) / (3 * estimate * estimate);
  return __builtin_isfinite(step) && __builtin_fabs(x) > 1e-280 ? estimate - step : estimate;
}

}  // namespace kiln::runtime
