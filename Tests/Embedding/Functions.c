// Compiled to bitcode for the host, as a user would, and run on both targets.

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "kiln/UserCall.h"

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

// Text and NULLs.

int32_t repeated(const char* text, int32_t length, int32_t times, kiln_call* call) {
  if (length * times > call->room_bytes) return length * times;
  for (int32_t i = 0; i < length * times; ++i) call->room[i] = text[i % length];
  return length * times;
}

int32_t firstByte(const char* text, int32_t length, int32_t at, kiln_call* call) {
  call->is_null = at >= length;
  call->room[0] = call->is_null ? 0 : text[at];
  return 1;
}

// It takes its room for a copy.
bool isPalindrome(const char* text, int32_t length, kiln_call* call) {
  call->wanted_bytes = 1000 + length;
  if (call->room_bytes < call->wanted_bytes) return false;
  for (int32_t i = 0; i < length; ++i) call->room[999 + length - i] = text[i];
  for (int32_t i = 0; i < length; ++i) {
    if (call->room[1000 + i] != text[i]) return false;
  }
  return true;
}

int32_t lengthOr(const char* text, int32_t length, bool noText, int32_t other, bool noOther,
                 kiln_call* call) {
  (void)text;
  call->is_null = noText && noOther;
  return length + (noText ? other : 0) + (noOther ? other : 0);
}

int64_t halved(int64_t x, kiln_call* call) {
  call->failed = x % 2 != 0;
  return x / 2;
}

// An aggregate whose merge only adds.

typedef struct {
  double products;
  double weights;
  int32_t rows;
} Weighted;

void weighted_init(Weighted* state) { *state = (Weighted){0}; }
void weighted_update(Weighted* state, double value, int32_t weight) {
  state->products += value * weight;
  state->weights += weight;
  ++state->rows;
}
void weighted_merge(Weighted* state, const Weighted* other) {
  state->products += other->products;
  state->weights += other->weights;
  state->rows += other->rows;
}
double weighted_finish(const Weighted* state, kiln_call* call) {
  call->is_null = state->weights == 0;
  return state->products / state->weights + state->rows;
}

// One of a single word that does not start at 0.

void lowest_init(int32_t* state) { *state = INT32_MAX; }
void lowest_update(int32_t* state, int32_t value) { *state = value < *state ? value : *state; }
void lowest_merge(int32_t* state, const int32_t* other) { lowest_update(state, *other); }
int32_t lowest_finish(const int32_t* state) { return *state; }

// One that needs a lock.

typedef struct {
  int64_t least;
  int64_t most;
  int64_t sum;
} Spread;

void spread_init(Spread* state) { *state = (Spread){INT64_MAX, INT64_MIN, 0}; }
void spread_merge(Spread* state, const Spread* other) {
  if (other->least < state->least) state->least = other->least;
  if (other->most > state->most) state->most = other->most;
  state->sum += other->sum;
}
void spread_update(Spread* state, int64_t value) {
  spread_merge(state, &(Spread){value, value, value});
}
int64_t spread_finish(const Spread* state) {
  return 1000 * (state->most - state->least) + state->sum;
}

// One of the greatest size, which takes and gives text: the last bytes that occur, in order.

typedef struct {
  bool seen[256];
} Endings;

void endings_init(Endings* state) { (void)state; }
void endings_update(Endings* state, const char* text, int32_t length) {
  if (length > 0) state->seen[(uint8_t)text[length - 1]] = true;
}
void endings_merge(Endings* state, const Endings* other) {
  for (int i = 0; i < 256; ++i) state->seen[i] |= other->seen[i];
}
int32_t endings_finish(const Endings* state, kiln_call* call) {
  int32_t length = 0;
  for (int i = 0; i < 256; ++i) {
    if (state->seen[i] && length++ < call->room_bytes) call->room[length - 1] = (char)i;
  }
  return length;
}
