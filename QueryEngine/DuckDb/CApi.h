#pragma once

#include <duckdb.h>

#include <memory>
#include <string>
#include <type_traits>

#include "QueryEngine/DuckDb/Library.h"

/// The function `duckdb_<name>` of Kiln's own copy of DuckDB.
#define DUCK(name)                                                                   \
  ([] {                                                                              \
    static const auto function =                                                     \
        reinterpret_cast<decltype(&duckdb_##name)>(duckDbFunction("duckdb_" #name)); \
    return function;                                                                 \
  }())

namespace kiln::duck {

template <typename Handle>
struct Destroyer {
  void (*destroy)(Handle*) = nullptr;
  void operator()(Handle handle) const { destroy(&handle); }
};

template <typename Handle>
using Unique = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle>>;

template <typename Handle>
Unique<Handle> own(Handle handle, void (*destroy)(Handle*)) {
  return Unique<Handle>(handle, {destroy});
}

using LogicalType = Unique<duckdb_logical_type>;

inline LogicalType own(duckdb_logical_type type) { return own(type, DUCK(destroy_logical_type)); }

inline Unique<duckdb_connection> connect(duckdb_database database) {
  duckdb_connection handle = nullptr;
  if (DUCK(connect)(database, &handle) != DuckDBSuccess) throw std::bad_alloc();
  return own(handle, DUCK(disconnect));
}

/// Frees a string that DuckDB allocated. Null gives the empty string.
inline std::string take(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owned(text, DUCK(free));
  return text != nullptr ? text : "";
}

inline bool isValid(const uint64_t* validity, uint64_t row) {
  return validity == nullptr || ((validity[row / 64] >> (row % 64)) & 1) != 0;
}

}  // namespace kiln::duck
