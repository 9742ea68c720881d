#include "Tests/Embedding/Oracle.h"

#include <algorithm>

#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Readers/DeviceArrays.h"
#include "QueryEngine/Storage/Table.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

Session& duckDb() {
  static Session session = [] {
    Session made({.target = "cpu", .threads = 1});
    made.execute(R"(
      CREATE TABLE items AS SELECT i AS id, nullif(i % 7, 6)::INTEGER AS kind, (i - 20)::TINYINT AS tiny,
        i::UINTEGER AS natural_, (i * 12.25)::DECIMAL(15,2) AS price, (i % 9 / 100)::DECIMAL(4,3) AS rate,
        i / 4 AS weight, (i / 8)::FLOAT AS light, DATE '1995-01-01' + 40 * i::INTEGER AS shipped,
        TIMESTAMP '2020-01-01' + INTERVAL (i * 5) HOUR AS seen, nullif(i % 3, 2) = 0 AS flag,
        CASE WHEN i % 10 <> 9 THEN ['1', 'two', 'zwölf', '40'][i % 4 + 1] END AS label, [i] AS nested
      FROM range(40) r(i))");
    made.execute(R"(
      CREATE TABLE kinds AS FROM (VALUES (0::BIGINT, 'a'), (1, 'b'), (1, 'c'), (9, 'd'), (NULL, 'e')) v(kind, name))");
    return made;
  }();
  return session;
}

}  // namespace

RowTexts textOf(RunResult result) {
  const auto source = sourceOfDeviceStream(std::move(result).toDeviceStream());
  Table table("result", source);
  ThreadPool pool(1);
  RowTexts rows(*source->rows());
  for (size_t field = 0; field < table.schema().size(); ++field) {
    table.load(std::span(&field, 1), pool, StopToken());
    const ColumnPtr column = table.column(field);
    for (size_t row = 0; row < rows.size(); ++row) {
      rows[row] += (field == 0 ? "" : "|") + toString(column->at(row), column->type());
    }
  }
  return rows;
}

RunResult fromDuckDb(const std::string& sql, std::vector<std::string>* types) {
  Result result = duckDb().execute(sql, {.executor = Executor::DuckDb});
  if (types != nullptr) *types = result.typeNames;
  return {.schema = std::move(result.schema), .batches = std::move(result.batches)};
}

ArrowInput rowsOf(const std::string& sql) { return fromDuckDb(sql).toStream(); }

QueryPlan OracleFixture::registered(const std::string& table) const {
  try {
    return runtime().scan(table);
  } catch (const InputError&) {
    runtime().registerTable(table, rowsOf("FROM " + table));
    return runtime().scan(table);
  }
}

RowTexts OracleFixture::run(const QueryPlan& plan, RunOptions options) const {
  return textOf(runtime().prepare(plan).run(std::move(options)));
}

void OracleFixture::expectSame(const QueryPlan& plan, const std::string& sql) const {
  SCOPED_TRACE(sql);
  std::vector<std::string> expectedTypes;
  RowTexts expected = textOf(fromDuckDb(sql, &expectedTypes));
  std::vector<std::string> types;
  for (const ColumnDescription& column : plan.columns())
    types.push_back(parseType(column.type).shownName());
  EXPECT_EQ(types, expectedTypes);

  const QueryPlan reread = QueryPlan::fromJson(plan.toJson());
  EXPECT_EQ(reread.toJson(), plan.toJson());
  RowTexts rows = run(reread);
  if (sql.find("ORDER BY") == std::string::npos) {
    std::ranges::sort(rows);
    std::ranges::sort(expected);
  }
  EXPECT_EQ(rows, expected);
}

}  // namespace kiln
