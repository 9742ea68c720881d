#pragma once

#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Sql/Statement.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// The connection that a write runs on. SQL for either call may hold the statement's parameters.
struct WriteContext {
  FunctionRef<ArrowRows(const std::string& sql)> run;
  FunctionRef<TextRows(const std::string& sql)> queryText;
  bool safeCsv = false;
  bool readsPipe = false;  ///< Or may: each binding of the statement then takes rows from it.
};

/// Runs any statement in DuckDB. A COPY TO or an EXPORT DATABASE changes its target only if all of
/// it succeeds, and fails rather than alter a value.
ArrowRows runWritingFiles(const Statement& statement, const WriteContext& context);

/// Has DuckDB write the format that the extension names, replacing an older file only on success.
void writeQuery(const std::string& query, bool hasRows, const std::string& path,
                const WriteContext& context);

}  // namespace kiln
