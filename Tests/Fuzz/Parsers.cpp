#include "Tests/Fuzz/Parsers.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Readers/Csv/CsvTable.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Target/Backend/DiskCache.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "Tools/Cli/Commands.h"
#include "Tools/Results/Strings.h"
#include "kiln/Session.h"
#include "kiln/device/Sharing.h"

namespace kiln::fuzz {
namespace {

constexpr const char* kQueries[] = {
    "SELECT s, sum(d), avg(x), count(DISTINCT i) FROM t WHERE s LIKE 'a%' GROUP BY s ORDER BY 2 "
    "LIMIT 3",
    "SELECT a.i + b.i FROM t a LEFT JOIN t b ON a.s = b.s AND a.x < b.x WHERE a.i IN (1, 2, 3)",
    "WITH w AS MATERIALIZED (FROM t) SELECT i FROM w UNION SELECT year(day) FROM w",
    "SELECT CASE WHEN i NOT IN (SELECT i * 2 FROM t) THEN d::VARCHAR ELSE coalesce(s, 'é') END "
    "FROM t",
    "SELECT (SELECT max(n) FROM range(5) r(n) WHERE n < i), day + INTERVAL 1 DAY FROM t",
    "FROM (VALUES (1, 'a'), (2, NULL))"};

/// Gives a plan its tables, unless it takes them to be others.
bool findTables(const PlanDocument& document, const std::vector<TablePtr>& known,
                QueryInput& input) {
  const auto same = [](const Field& a, const Field& b) { return a.type == b.type; };
  for (const TableSchema& schema : document.tables) {
    const auto table = std::ranges::find_if(known, [&](const TablePtr& candidate) {
      return std::ranges::equal(candidate->schema(), schema.fields, same);
    });
    if (table == known.end()) return false;
    input.tables.push_back(*table);
  }
  return true;
}

/// A plan that is accepted must also survive the optimizer and code generation.
Parser plans() {
  const StopToken never;
  const auto frontend = std::make_shared<Frontend>("", 1);
  frontend->run(
      Statement("CREATE TABLE t AS SELECT i, i / 3 AS x, 'a' || i % 4 AS s, i * 0.25 AS d, "
                "DATE '2000-01-01' + i::INTEGER AS day FROM range(20) r(i)"),
      never);
  Parser parser{"plan"};
  std::vector<TablePtr> known;
  for (const char* query : kQueries) {
    const BoundQuery bound = frontend->bind(Statement(query), never);
    std::vector<TableSchema> schemas;
    for (const TablePtr& table : bound.tables) {
      schemas.push_back({table->name(), table->schema()});
      known.push_back(table);
    }
    parser.examples.push_back(planToJson(bound.plan, schemas));
  }
  const auto toolchain =
      std::make_shared<Toolchain>(openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1)));
  parser.read = [frontend, toolchain, known](const std::string& bytes) {
    const PlanDocument document = planFromJson(bytes);
    const std::string written = planToJson(document.plan, document.tables);
    PlanDocument again = planFromJson(written);
    KILN_CHECK(planToJson(again.plan, again.tables) == written);
    QueryInput input{.plan = std::move(again.plan)};
    if (findTables(document, known, input))
      explainQuery(std::move(input), *toolchain, ExplainStage::Plan, 0, StopToken());
  };
  return parser;
}

Parser ipcHandles() {
  return {"ipc", {"KILNIPC1" + std::string(136, '\0')}, [](const std::string& bytes) {
            KILN_CHECK(device::IpcHandle::parse(bytes).serialize() == bytes);
          }};
}

/// Whatever an entry's file holds, the cache gives the code that was stored, or nothing.
Parser cacheEntries(const ScratchFolder& folder) {
  setenv("KILN_CACHE_DIR", (folder / "cache").c_str(), 1);
  const DiskCache cache;
  setenv("KILN_CACHE_DIR", "off", 1);
  cache.store("key", "code");
  std::string path;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "cache")) {
    if (entry.is_regular_file()) path = entry.path();
  }
  return {"cache", {tools::readFile(path)}, [cache, path](const std::string& bytes) {
            save(path, bytes);
            KILN_CHECK(cache.find("key").value_or("code") == "code");
          }};
}

Parser benchmarkReports(const ScratchFolder& folder) {
  const std::string queries =
      R"({"version":1,"device":"d","queries":[{"name":"q","hot_ms":1.5},{"name":"r","error":"e"}]})";
  const std::string kernels =
      R"({"version":1,"device":"d","measurements":[{"name":"q","parameters":{"n":"1"},)"
      R"("cold_ms":2,"cold_spread":0.1,"cold_samples":9,"hot_ms":1e-3}]})";
  save(folder / "before.json", queries);
  return {"report", {queries, kernels}, [&folder](const std::string& bytes) {
            const std::string path = folder / "after.json";
            save(path, bytes);
            tools::runBenchCompare(std::vector{path, path});
            tools::runBenchCompare(std::vector{folder / "before.json", path});
          }};
}

Parser csvFiles(const ScratchFolder& folder) {
  return {"csv",
          {"Title\n\nid;day;amount\r\n1;02.01.2024;1.234,5\r\n2;25.03.2024;-0,25\r\n;;\r\n",
           "\xEF\xBB\xBFsep=,\na,b,\n\"x\n\"\"y\",2 Jan 2024,\nZo\xEB,1/25/24 3:04 PM,\nTotal,6,\n",
           std::string("\xFF\xFE"
                       "a\0\t\0b\0\n\0"
                       "1\0\t\0"
                       "2\0",
                       16)},
          [&folder](const std::string& bytes) {
            const std::string path = folder / "file.csv";
            save(path, bytes);
            const StopToken never;
            const auto rows = CsvTable({path}, 1, never).source();
            for (size_t field = 0; field < rows->schema().size() && rows->parts() > 0; ++field) {
              Owned<ArrowArrayStream> stream = rows->read(0, {&field, 1}, never);
              while (nextBatch(*stream.get(), 1)) {
              }
            }
          }};
}

Parser scripts() {
  return {
      "sql",
      {"WITH w AS (SELECT $a$;$a$, e'\\'') INSERT INTO \"a\"\"b\".t (x) FROM w RETURNING *; -- c",
       "CREATE OR REPLACE TEMP TABLE t AS (FROM 'a;.csv') /* /* ; */ */; COPY (SELECT [?]) TO 'x'"},
      [](const std::string& bytes) {
        for (const std::string& text : splitScript(bytes + "\n;").statements) {
          const Statement statement(text);
          std::ignore = statement.tablesChanged();
          std::ignore = statement.onlyReads();
          std::ignore = statement.mayReadTables();
          const auto span = statement.innerQuery();
          KILN_CHECK(!span || (span->begin <= span->end && span->end <= statement.text().size()));
        }
      }};
}

}  // namespace

void save(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<Parser> makeParsers(const ScratchFolder& folder) {
  return {plans(),          ipcHandles(),         cacheEntries(folder),    benchmarkReports(folder),
          csvFiles(folder), parquetFiles(folder), compressedPages(folder), scripts(),
          substraitPlans()};
}

}  // namespace kiln::fuzz
