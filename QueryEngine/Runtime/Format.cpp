#include "Bytes.h"

using namespace kiln::runtime;

extern "C" {

/// Writes `value` with at least `fewest` digits, and returns the end. With none, 0 is nothing.
[[gnu::noinline]] Byte* kiln_write_digits(Byte* to, uint64_t value, int32_t fewest) {
  int32_t count = 0;
  for (uint64_t rest = value; rest != 0; rest /= 10) ++count;
  if (count < fewest) count = fewest;
  for (int32_t i = count - 1; i >= 0; --i, value /= 10) to[i] = static_cast<Byte>('0' + value % 10);
  return to + count;
}

/// Writes a point and `digits` digits less the zeros at their end; nothing for 0.
Byte* kiln_write_fraction(Byte* to, uint64_t value, int32_t digits) {
  if (value == 0) return to;
  *to = '.';
  Byte* end = kiln_write_digits(to + 1, value, digits);
  while (end[-1] == '0') --end;
  return end;
}

}  // extern "C"
