#pragma once

namespace kiln {

/// The address of a function of DuckDB's C API. The first call loads the library.
/// @throws InputError  It cannot be loaded, or lacks the function.
void* duckDbFunction(const char* name);

}  // namespace kiln
