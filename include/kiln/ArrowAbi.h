#pragma once

// The structs of Apache Arrow's C Data and C Stream interfaces. The guards are the ones that the
// specification prescribes, so this header coexists with any other copy of them. C can
// include it too.

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): for C too.

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  struct ArrowSchema** children;
  struct ArrowSchema* dictionary;
  void (*release)(struct ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  struct ArrowArray** children;
  struct ArrowArray* dictionary;
  void (*release)(struct ArrowArray*);
  void* private_data;
};

#endif  // ARROW_C_DATA_INTERFACE

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
  int (*get_schema)(struct ArrowArrayStream*, struct ArrowSchema* out);
  int (*get_next)(struct ArrowArrayStream*, struct ArrowArray* out);
  const char* (*get_last_error)(struct ArrowArrayStream*);
  void (*release)(struct ArrowArrayStream*);
  void* private_data;
};

#endif  // ARROW_C_STREAM_INTERFACE

#ifdef __cplusplus
}  // extern "C"

namespace kiln {

/// Owns one of Arrow's C structs and releases it. Move-only; empty until something fills `get()`.
template <typename Struct>
class Owned {
 public:
  Owned() = default;
  /// Takes over `*source` and marks it released.
  explicit Owned(Struct* source) : value_(*source) { source->release = nullptr; }
  Owned(Owned&& other) noexcept : value_(other.release()) {}
  Owned& operator=(Owned&& other) noexcept {
    if (this != &other) {
      reset();
      value_ = other.release();
    }
    return *this;
  }
  ~Owned() { reset(); }

  explicit operator bool() const { return value_.release != nullptr; }
  Struct* get() { return &value_; }
  Struct* operator->() { return &value_; }
  const Struct* operator->() const { return &value_; }
  const Struct& operator*() const { return value_; }

  /// Hands the struct to the caller, who must release it.
  [[nodiscard]] Struct release() {
    const Struct moved = value_;
    value_.release = nullptr;
    return moved;
  }
  void reset() {
    if (value_.release != nullptr) value_.release(&value_);
    value_.release = nullptr;
  }

 private:
  Struct value_{};
};

}  // namespace kiln
#endif
