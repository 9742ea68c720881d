// Aggregates that Embedding.cpp times beside the built-in ones that give the same.

#include <stdint.h>

void total_init(int64_t* sum) { *sum = 0; }
void total_update(int64_t* sum, int64_t value) { *sum += value; }
void total_merge(int64_t* sum, const int64_t* other) { *sum += *other; }
int64_t total_finish(const int64_t* sum) { return *sum; }

void highest_init(int64_t* most) { *most = INT64_MIN; }
void highest_update(int64_t* most, int64_t value) { *most = value > *most ? value : *most; }
void highest_merge(int64_t* most, const int64_t* other) { highest_update(most, *other); }
int64_t highest_finish(const int64_t* most) { return *most; }

typedef struct {
  double sum;
  int64_t count;
} Mean;

void mean_init(Mean* mean) { *mean = (Mean){0}; }
void mean_update(Mean* mean, double value) {
  mean->sum += value;
  ++mean->count;
}
void mean_merge(Mean* mean, const Mean* other) {
  mean->sum += other->sum;
  mean->count += other->count;
}
double mean_finish(const Mean* mean) { return mean->sum / (double)mean->count; }

typedef struct {
  int64_t least;
  int64_t most;
} Width;

void width_init(Width* width) { *width = (Width){INT64_MAX, INT64_MIN}; }
void width_merge(Width* width, const Width* other) {
  width->least = other->least < width->least ? other->least : width->least;
  width->most = other->most > width->most ? other->most : width->most;
}
void width_update(Width* width, int64_t value) { width_merge(width, &(Width){value, value}); }
int64_t width_finish(const Width* width) { return width->most - width->least; }
