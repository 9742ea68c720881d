// Compiled to bitcode for the host, as a user would, and run on both targets.

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

static __attribute__((noinline)) double square(double x) { return x * x; }

double hypotenuse(double a, double b) { return sqrt(square(a) + exp(2 * log(b))); }

bool isPrime(int64_t n) {
  for (int64_t divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) return false;
  }
  return n >= 2;
}

uint8_t byteSum(const char* text, int32_t length, bool oneMore) {
  uint8_t sum = oneMore;
  for (int32_t i = 0; i < length; ++i) sum += (uint8_t)text[i];
  return sum;
}

int8_t negated(int8_t x) { return (int8_t)-x; }
