#include "Tools/Cli/Bench/Baseline.h"

#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

void run(Session& duckDb, const std::string& statement) {
  duckDb.execute(statement, {.executor = Executor::DuckDb});
}

std::vector<std::string> firstColumn(Session& duckDb, const std::string& query) {
  std::vector<std::string> values;
  for (const Row& row : askDuckDb(duckDb, query).rows()) values.push_back(row[0].value_or(""));
  return values;
}

void copyTable(Session& duckDb, const std::string& source, const std::string& table,
               const std::vector<BenchQuery>& queries) {
  std::string list;
  for (const std::string& column :
       columnsMentioned(queries, table, firstColumn(duckDb, "DESCRIBE " + source))) {
    list += (list.empty() ? "" : ", ") + enclosed(column, '"');
  }
  if (list.empty()) return;
  run(duckDb, "CREATE OR REPLACE TABLE baseline." + enclosed(table, '"') + " AS SELECT " + list +
                  " FROM " + source);
}

}  // namespace

void loadBaseline(Session& duckDb, const SessionSetup& setup,
                  const std::vector<BenchQuery>& queries) {
  run(duckDb, "ATTACH ':memory:' AS baseline (COMPRESS)");
  if (!setup.session.database.empty()) {
    run(duckDb, "ATTACH " + enclosed(setup.session.database, '\'') + " AS source (READ_ONLY)");
    for (const std::string& table : firstColumn(duckDb, "SHOW TABLES FROM source")) {
      copyTable(duckDb, "source." + enclosed(table, '"'), table, queries);
    }
  }
  for (const TableFile& table : setup.tables()) {
    const std::string source = "file of " + table.name;
    duckDb.registerFile(source, table.path);
    copyTable(duckDb, enclosed(source, '"'), table.name, queries);
  }
  run(duckDb, "CHECKPOINT baseline");
  run(duckDb, "USE baseline");
}

}  // namespace kiln::tools
