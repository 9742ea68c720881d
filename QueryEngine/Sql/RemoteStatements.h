#pragma once

#include "QueryEngine/Sql/Statement.h"

// What a statement's words say about remote files.

namespace kiln {

/// INSTALL httpfs or LOAD httpfs, for which Kiln has its own.
bool asksForHttpfs(const Statement& statement);

/// Whether it may use a secret or a setting that DuckDB knows only with that extension.
bool mayNeedHttpfs(const Statement& statement);

bool changesSecret(const Statement& statement);

/// For a statement that DuckDB runs over a URL with a credential in it.
/// @throws InputError  Its result would be a plan that shows the URL.
void refuseToShowPaths(const Statement& statement);

}  // namespace kiln
