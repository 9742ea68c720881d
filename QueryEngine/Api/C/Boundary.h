#pragma once

#include <string>
#include <string_view>

#include "kiln/Runtime.h"
#include "kiln/kiln.h"

// What the functions of kiln/kiln.h share. They use nothing but the public C++ API.

struct kiln_engine {
  kiln::Runtime runtime;
};

namespace kiln::c {

/// In a handler: keeps the exception's message for `kiln_last_error`.
kiln_status statusOfException() noexcept;

template <typename Work>
kiln_status guarded(const Work& work) noexcept {
  try {
    work();
    return KILN_OK;
  } catch (...) {
    return statusOfException();
  }
}

template <typename Pointee>
Pointee& required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) throw InputError(std::string("The argument `") + name + "` is null");
  return *pointer;
}

inline std::string text(const char* pointer, const char* name) { return &required(pointer, name); }

/// No bytes need no address.
inline std::string_view bytesAt(const void* pointer, size_t size, const char* name) {
  if (size == 0) return {};
  return {&required(static_cast<const char*>(pointer), name), size};
}

/// Fills an output with a new handle that holds what `make` gives, or with null.
template <typename Handle, typename Make>
kiln_status create(Handle** output, const char* name, const Make& make) noexcept {
  return guarded([&] {
    required(output, name) = nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` catches it.
    *output = new Handle{make()};
  });
}

/// Call it before anything else can fail, since the stream is Kiln's either way.
template <typename Stream>
ArrowInput takeOver(Stream* rows) {
  Owned<Stream> owned(&required(rows, "rows"));
  if (!owned) throw InputError("The Arrow stream is already released");
  return owned;
}

}  // namespace kiln::c
