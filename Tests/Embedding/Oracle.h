#pragma once

#include <string>
#include <vector>

#include "Tests/Embedding/Targets.h"

namespace kiln {

using RowTexts = std::vector<std::string>;

/// Each row as its values with "|" between them. The result may be on a GPU.
RowTexts textOf(RunResult result);

/// What DuckDB makes of a query. It has the tables `items` and `kinds`.
RunResult fromDuckDb(const std::string& sql, std::vector<std::string>* types = nullptr);
ArrowInput rowsOf(const std::string& sql);

/// Has the same tables.
class OracleFixture : public RuntimeFixture {
 protected:
  QueryPlan items() const { return registered("items"); }
  QueryPlan kinds() const { return registered("kinds"); }
  RowTexts run(const QueryPlan& plan, RunOptions options = {}) const;

  /// The same types, and the same rows in the same order if the SQL has one, also through JSON.
  void expectSame(const QueryPlan& plan, const std::string& sql) const;

 private:
  QueryPlan registered(const std::string& table) const;
};

}  // namespace kiln
