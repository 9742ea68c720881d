// How the time to compile grows with a query's size.

#include <cstdio>
#include <functional>

#include "Shared/Text.h"
#include "Tests/Stress/Stress.h"

namespace kiln::stress {
namespace {

/// `pattern` for each number from 1 to `count`, which stands for `#`.
std::string repeated(uint64_t count, std::string_view pattern, std::string_view separator = ", ") {
  std::string sql;
  for (uint64_t number = 1; number <= count; ++number) {
    if (number > 1) sql += separator;
    for (const char c : pattern) sql += c == '#' ? concat(number) : concat(c);
  }
  return sql;
}

struct Shape {
  const char* name;
  double size;
  const char* start;
  const char* repeats;
  const char* separator;
  const char* end;
};

constexpr Shape kShapes[] = {
    {"columns computed", 1000, "SELECT ", "c# + 1", ", ", " FROM wide WHERE c1 = 5"},
    {"columns summed", 1000, "SELECT ", "sum(c#)", ", ", " FROM wide"},
    {"columns summed in groups", 1000, "SELECT c1, ", "sum(c#)", ", ", " FROM wide GROUP BY 1"},
    {"columns sorted", 1000, "SELECT ", "c#", ", ", " FROM wide ORDER BY c1"},
    {"columns distinct", 1000, "SELECT DISTINCT ", "c#", ", ", " FROM wide"},
    {"IN list of integers", 100'000, "SELECT count(*) FROM t WHERE j IN (", "#3", ", ", ")"},
    {"IN list of strings", 100'000, "SELECT count(*) FROM t WHERE s IN (", "'s#3'", ", ", ")"},
    {"CASE arms, constant", 2000, "SELECT sum(CASE j ", "WHEN # THEN #7", " ", " END) FROM t"},
    {"CASE arms, computed", 2000, "SELECT sum(CASE ", "WHEN j < i + # THEN i * #", " ",
     " END) FROM t"},
    {"OR terms", 2000, "SELECT count(*) FROM t WHERE ", "(j = # AND i < #)", " OR ", ""},
    {"tables joined", 50, "SELECT sum(t.j) FROM t ", "JOIN t t# ON t#.i = (t.j + #) % 1000", " ",
     ""},
    {"tables joined on text", 50, "SELECT count(t1.i) FROM t ",
     "LEFT JOIN t t# ON t#.s = t.s || '#'", " ", ""},
    {"UNION ALL inputs", 200, "SELECT sum(i) FROM (", "SELECT i FROM t WHERE j > #", " UNION ALL ",
     ")"},
};

}  // namespace

bool measureLimits(const Setup& setup) {
  Session session = setup.open();
  prepare(session,
          concat("CREATE TABLE t AS SELECT i, i * 7 AS j, 's' || i AS s FROM range(1000) r(i);"
                 "CREATE TABLE wide AS SELECT ",
                 repeated(setup.scaled(1000), "i * # % 97 AS c#"), " FROM range(300) r(i)"));
  std::printf("%s\n%-26s %7s %10s %12s %7s\n", session.deviceName().c_str(), "Query", "Size",
              "Compile ms", "At a quarter", "Ratio");
  bool allAgree = true;
  for (const Shape& shape : kShapes) {
    if (!setup.wants(shape.name)) continue;
    const auto compileMs = [&](uint64_t size) {
      const std::string query =
          concat(shape.start, repeated(size, shape.repeats, shape.separator), shape.end);
      Result result = session.execute(query, {.executor = Executor::Native});
      const double ms = result.compileMs;
      allAgree = agrees(session, std::move(result), query) && allAgree;
      return ms;
    };
    const double quarter = compileMs(setup.scaled(shape.size / 4));
    const double whole = compileMs(setup.scaled(shape.size));
    std::printf("%-26s %7lu %10.0f %12.0f %7.1f\n", shape.name, setup.scaled(shape.size), whole,
                quarter, whole / quarter);
  }
  return allAgree;
}

}  // namespace kiln::stress
