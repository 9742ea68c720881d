#pragma once

#include "QueryEngine/Extension/Host.h"
#include "duckdb/main/database.hpp"
#include "kiln/Session.h"

namespace kiln::extension {

/// Adds Kiln to a database, as a program does an extension that it has linked. That asks nothing of
/// the settings which say what SQL may load, and gives SQL no way to load anything.
///
/// The first call's `options` hold; a later one does nothing.
void loadInto(DuckDB& database, SessionOptions options);

}  // namespace kiln::extension
