#pragma once

// The host is the DuckDB that loads this library. It is not the one that Kiln binds SQL with.

#include <cstdint>
#include <string>
#include <string_view>

#include "duckdb/main/client_context.hpp"

namespace kiln::extension {

using namespace duckdb;

/// Thrown where something is left to the host. It never reaches the host itself.
struct Declined {
  std::string reason;
};

/// Whether Python has run a signal handler that raised, as Ctrl-C's does. It stays raised.
bool signalHasRaised();

/// `text` between `mark`s, with those inside it doubled.
inline std::string quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (const char letter : text) {
    if (letter == '\0') throw Declined{"a text holds a NUL"};
    quoted.append(letter == mark ? 2 : 1, letter);
  }
  return quoted + mark;
}

/// Appends `item` to a list.
inline void addTo(std::string& list, std::string_view item, std::string_view separator = ", ") {
  if (!list.empty()) list += separator;
  list += item;
}

inline Value setting(ClientContext& context, const char* name) {
  Value value;
  context.TryGetCurrentSetting(name, value);
  return value;
}

}  // namespace kiln::extension
