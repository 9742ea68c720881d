#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::tools {

/// Text with no control characters, and the terminal cells that it takes.
struct Printable {
  std::string text;
  size_t width = 0;
};

/// The longest start of `text` that fits `limit`, which it removes.
Printable takeUpTo(std::string_view& text, size_t limit);

/// Ends in an ellipsis if it had to be cut to `limit`, which is at least 1.
Printable printable(std::string_view text, size_t limit = SIZE_MAX);

}  // namespace kiln::tools
