#pragma once

namespace kiln {

class Httpfs;

/// The address of a function of DuckDB's C API. The first call loads the library.
/// @throws InputError  It cannot be loaded, is not DuckDB 1.5, or lacks the function.
void* duckDbFunction(const char* name);

/// The first call loads its library.
/// @throws InputError  This installation lacks it.
const Httpfs& httpfs();

}  // namespace kiln
