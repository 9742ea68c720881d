// A table whose row numbers do not fit 32 bits.

#include <cstdio>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "Tests/Stress/Stress.h"

namespace kiln::stress {
namespace {

constexpr int kBatchRows = 1 << 22;
constexpr int kLastRows = 1000;

/// Many batches over the same bytes, and a last one whose keys no other has.
SessionTable makeTable(uint64_t repeats) {
  const auto batch = [](int rows, int firstKey, int keys) {
    const auto bytes = std::make_shared<std::vector<int8_t>>(2 * rows);
    for (int i = 0; i < rows; ++i) {
      (*bytes)[i] = static_cast<int8_t>(firstKey + i % keys);
      (*bytes)[rows + i] = static_cast<int8_t>(firstKey + i % 7);
    }
    return [=] {
      std::vector<Owned<ArrowArray>> columns;
      for (const int start : {0, rows}) {
        columns.push_back(arrowColumn(TypeId::Int8, rows, 0, {nullptr, &(*bytes)[start]}, bytes));
      }
      return arrowBatch(rows, std::move(columns));
    };
  };
  std::vector<Owned<ArrowArray>> batches(repeats);
  std::ranges::generate(batches, batch(kBatchRows, 0, 100));
  batches.push_back(batch(kLastRows, 100, 3)());
  const std::vector<Field> fields{{"k", TypeId::Int8}, {"v", TypeId::Int8}};
  return SessionTable(batchStream(arrowSchema(fields), std::move(batches)));
}

struct Check {
  const char* name;
  const char* query;
  const char* equivalent;  ///< Over `weighed`, which has each distinct row and its count `n`.
};

constexpr Check kChecks[] = {
    {"sum", "SELECT count(*), sum(v) FROM big", "SELECT sum(n)::BIGINT, sum(v * n) FROM weighed"},
    {"filter", "SELECT count(*), sum(k) FROM big WHERE v <> 3",
     "SELECT sum(n)::BIGINT, sum(k * n) FROM weighed WHERE v <> 3"},
    {"last rows, in order", "SELECT k, v FROM big WHERE k >= 100 LIMIT 5 OFFSET 990",
     "SELECT k, v FROM tail ORDER BY i LIMIT 5 OFFSET 990"},
    {"group", "SELECT k, count(*), sum(v) FROM big GROUP BY k",
     "SELECT k, sum(n)::BIGINT, sum(v * n) FROM weighed GROUP BY k"},
    {"one large group", "SELECT k < 100, count(*) FROM big GROUP BY 1",
     "SELECT k < 100, sum(n)::BIGINT FROM weighed GROUP BY 1"},
    {"join", "SELECT name, count(*), sum(v) FROM big JOIN names USING (k) GROUP BY name",
     "SELECT name, sum(n)::BIGINT, sum(v * n) FROM weighed JOIN names USING (k) GROUP BY name"},
    {"join with itself",
     "SELECT count(*), sum(a.v::INTEGER * b.v) FROM big a JOIN big b USING (k) WHERE k > 100",
     "SELECT sum(a.n * b.n)::BIGINT, sum(a.n * b.n * a.v * b.v) "
     "FROM weighed a JOIN weighed b USING (k) WHERE k > 100"},
    {"top rows", "SELECT k, v FROM big WHERE k > 98 ORDER BY k DESC, v DESC LIMIT 3",
     "SELECT k, v FROM tail ORDER BY k DESC, v DESC LIMIT 3"},
};

}  // namespace

bool queryManyRows(const Setup& setup) {
  const uint64_t repeats = setup.scaled(1025);
  Session session = setup.open();
  session.registerTable("big", makeTable(repeats));
  prepare(session, concat("CREATE TABLE tail AS SELECT i, (100 + i % 3)::TINYINT AS k, (100 + i % "
                          "7)::TINYINT AS v FROM range(",
                          kLastRows,
                          ") r(i);"
                          "CREATE TABLE weighed AS SELECT (i % 100)::TINYINT AS k, (i % "
                          "7)::TINYINT AS v, count(*) * ",
                          repeats, " AS n FROM range(", kBatchRows,
                          ") r(i) GROUP BY ALL "
                          "UNION ALL SELECT k, v, count(*) FROM tail GROUP BY ALL;"
                          "CREATE TABLE names AS SELECT k::TINYINT AS k, 'n' || k // 50 AS name "
                          "FROM range(1, 110) r(k)"));
  std::printf("%s, %lu rows\n", session.deviceName().c_str(), repeats * kBatchRows + kLastRows);
  bool allAgree = true;
  for (const Check& check : kChecks) {
    if (!setup.wants(check.name)) continue;
    const Stopwatch watch;
    Result result = session.execute(check.query, {.executor = Executor::Native});
    const double ms = watch.elapsedMs();
    const bool isRight = agrees(session, std::move(result), check.equivalent);
    std::printf("%-22s %s %9.0f ms\n", check.name, isRight ? "right" : "WRONG", ms);
    allAgree = allAgree && isRight;
  }
  return allAgree;
}

}  // namespace kiln::stress
