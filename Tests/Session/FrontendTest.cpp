// From SQL text to plans and tables, without the engine.

#include "QueryEngine/Sql/Frontend.h"

#include "QueryEngine/Plan/Functions.h"
#include "Shared/Limits.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

TEST(ScriptTest, SplitsOnlyAtBareSemicolons) {
  const Script script = splitScript(
      "\xEF\xBB\xBFSELECT 'a;''b';\r\n-- c;\r\nSELECT \"d;\" /* e; /* f; */ g; */ + 1;;"
      "SELECT $x$;$$;$x$, E'\\';', $1; SELECT 4");
  EXPECT_THAT(script.statements,
              ElementsAre("SELECT 'a;''b'", "SELECT \"d;\" /* e; /* f; */ g; */ + 1",
                          "SELECT $x$;$$;$x$, E'\\';', $1"));
  EXPECT_EQ(script.rest, "SELECT 4");
}

TEST(ScriptTest, KeepsWhatIsUnfinished) {
  EXPECT_THAT(splitScript("SELECT 1; -- done\n /* too */ ").rest, IsEmpty());
  for (const std::string open : {"SELECT 'a;", "/* a; /* b */;", "SELECT $$;", "SELECT \";"}) {
    EXPECT_THAT(splitScript(open).statements, IsEmpty());
    EXPECT_EQ(splitScript(open).rest, open);
  }
}

std::string innerQueryOf(const std::string& sql) {
  const Statement statement(sql);
  const auto span = statement.innerQuery();
  return span ? statement.text().substr(span->begin, span->end - span->begin) : "";
}

TEST(StatementTest, FindsInnerQueries) {
  EXPECT_EQ(innerQueryOf("CREATE OR REPLACE TEMP TABLE t (a) AS SELECT 1 AS b;"), "SELECT 1 AS b");
  EXPECT_EQ(innerQueryOf("INSERT INTO t (a) FROM u ON CONFLICT DO NOTHING"), "FROM u");
  EXPECT_EQ(innerQueryOf("INSERT INTO t BY NAME (SELECT 1) RETURNING *"), "(SELECT 1)");
  EXPECT_EQ(innerQueryOf("COPY (SELECT (1)) TO 'x' (FORMAT csv)"), "SELECT (1)");
  for (const char* sql : {"CREATE VIEW v AS SELECT 1", "INSERT INTO t VALUES (DEFAULT)",
                          "CREATE TABLE t (a INT, b AS (a + 1))", "COPY t FROM 'x.csv'",
                          "CREATE TABLE t AS SELECT 1 WITH NO DATA"}) {
    EXPECT_EQ(innerQueryOf(sql), "") << sql;
  }
}

TEST(StatementTest, TellsQueriesFromChanges) {
  EXPECT_TRUE(Statement("/* c */ WITH a AS (SELECT 1), b(x) AS (SELECT 2) FROM b").isQuery());
  EXPECT_FALSE(Statement("WITH a AS (SELECT 1) DELETE FROM t").isQuery());
  EXPECT_THAT([] { Statement("SELECT 1; SELECT 2"); }, failsWith<InputError>("several"));
}

class FrontendTest : public testing::Test {
 protected:
  void SetUp() override {
    run("CREATE TABLE a (id INT, k INT, s VARCHAR, d DECIMAL(15,2));"
        "CREATE TABLE b (k INT, v INT)");
  }

  void run(const std::string& script) {
    for (const std::string& statement : splitScript(script + ';').statements) {
      frontend.run(Statement(statement), stop);
    }
  }

  BoundQuery bind(const std::string& query) {
    BoundQuery bound = frontend.bind(Statement(query), stop);
    validate(bound.plan);
    return bound;
  }

  /// Without the numbers that tell columns of one name apart.
  std::string planOf(const std::string& query) {
    const BoundQuery bound = bind(query);
    std::vector<std::string> names;
    for (const TablePtr& table : bound.tables) names.push_back(table->name());
    std::string text = describe(bound.plan, names);
    for (size_t at = text.find('#'); at != std::string::npos; at = text.find('#')) {
      text.erase(at, text.find_first_not_of("0123456789", at + 1) - at);
    }
    return text;
  }

  ColumnPtr load(Table& table, size_t field) {
    table.load({&field, 1}, pool, stop);
    return table.column(field);
  }

  /// Both columns, loaded in separate passes, must hold `first`, `first + step`, ...
  void expectSequences(const std::string& from, uint64_t rows, int first = 0, int step = 1) {
    const TablePtr table = bind("SELECT count(*) FROM " + from).tables.at(0);
    for (const size_t field : {0, 1}) {
      const ColumnPtr column = load(*table, field);
      ASSERT_EQ(column->rows(), rows);
      EXPECT_TRUE(column->statistics().sorted);
      for (uint64_t row = 0; row < rows; row += 997) {
        ASSERT_EQ(toString(column->at(row), column->type()), std::to_string(first + step * row));
      }
    }
  }

  StopToken stop;
  ThreadPool pool{2};
  ScratchFolder folder;
  Frontend frontend{"", 2};
};

TEST_F(FrontendTest, TranslatesEachOperator) {
  const std::pair<const char*, const char*> cases[] = {
      {"SELECT id FROM a WHERE k BETWEEN 1 AND 5", "Filter k >= 1 AND k <= 5"},
      {"SELECT sum(d * (1 - d)) FROM a GROUP BY s", "sum(d * (1.00 - "},
      {"SELECT count(DISTINCT k) FILTER (id > 1) FROM a", "DISTINCT k"},
      {"SELECT DISTINCT k FROM a", "Aggregate by k"},
      {"SELECT id FROM a ORDER BY k DESC LIMIT 3 OFFSET 2", "k DESC limit 5"},
      {"FROM a LEFT JOIN b ON b.k = a.k AND id + v > 3", "Left join on k = k where (id + v) > 3"},
      {"FROM a FULL JOIN b ON a.k < b.k", "Full join where k < k"},
      {"SELECT k IN (SELECT v FROM b) FROM a", "Mark join as mark := any(k = v)"},
      {"SELECT k > ANY (SELECT v FROM b WHERE b.k < a.id) FROM a", "any(k > v)"},
      {"SELECT (SELECT v FROM b WHERE b.k = a.k) FROM a", "Single join on k IS NOT DISTINCT"},
      {"SELECT (SELECT v FROM b) FROM a", "error('More than one row"},
      {"FROM a WHERE k > 1 AND EXISTS (FROM b WHERE v > id)", "SharedScan 0"},
      {"WITH c AS MATERIALIZED (FROM b) FROM c, c AS e", "SharedScan 0"},
      {"SELECT k FROM a UNION ALL SELECT v FROM b", "UnionAll"},
      {"SELECT k FROM a EXCEPT SELECT v FROM b", "Anti join on k IS NOT DISTINCT FROM v"},
      {"VALUES (1, 'x'), (2, 'y')", "of 2 rows"},
      {"FROM a WHERE false", "of 0 rows"}};
  for (const auto& [query, part] : cases) EXPECT_THAT(planOf(query), HasSubstr(part)) << query;
}

TEST_F(FrontendTest, CountsTheRowsOfASeries) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"range(10)", 10},
      {"range(1, 10, 3)", 3},
      {"generate_series(1, 10, 3)", 4},
      {"range(5, 0, -2)", 3},
      {"range(3, 3)", 0},
      {"generate_series(3, 3)", 1},
      {"range(NULL::BIGINT)", 0},
      {"generate_series(5, 0)", 0},
      {"range(-9223372036854775808, 9223372036854775807, 4611686018427387904)", 4}};
  for (const auto& [call, rows] : cases) {
    EXPECT_EQ(bind(concat("FROM ", call)).plan.root->as<Series>()->count, rows) << call;
  }
}

TEST_F(FrontendTest, KeepsConstantsExact) {
  const BoundQuery bound = bind(
      "SELECT (-5)::HUGEINT, 18446744073709551615::UBIGINT, -1.5::DECIMAL(30,2), 0.1::FLOAT, "
      "'-inf'::DOUBLE, 5e-324, INTERVAL '-1 month 2 days -3 seconds', 'a' || chr(0) || 'é', "
      "'1960-01-02 03:04:05'::TIMESTAMP_S, 'y'::ENUM('x', 'y'), NULL");
  std::vector<std::string> values;
  for (const auto& definition : bound.plan.root->as<Compute>()->definitions) {
    values.push_back(toString(definition.value->value, definition.value->type));
  }
  EXPECT_THAT(values, ElementsAre("-5", "18446744073709551615", "-1.50", "0.1", "-inf", "5e-324",
                                  "-1 month 2 days -00:00:03", std::string("a\0é", 4),
                                  "1960-01-02 03:04:05", "y", "NULL"));
}

TEST_F(FrontendTest, NamesWhatItCannotTranslate) {
  run("CREATE TABLE odd (id INT, either UNION(i INT), name VARCHAR COLLATE nocase)");
  const std::pair<const char*, const char*> cases[] = {
      {"SELECT rank(ORDER BY id) OVER (ORDER BY k) FROM a", "ORDER BY inside rank"},
      {"SELECT stats(id) FROM a", "stats, which describes"},
      {"SELECT id FROM a ORDER BY s COLLATE nocase", "nocase"},
      {"SELECT id FROM odd WHERE name = 'x'", "nocase"},
      {"SELECT either FROM odd", "UNION"},
      {"SELECT id FROM a WHERE rowid + id > 2", "rowid"},
      {"FROM a USING SAMPLE 3 ROWS (reservoir, 7)", "SAMPLE"},
      {"FROM duckdb_settings()", "duckdb_settings"}};
  for (const auto& [query, reason] : cases) {
    EXPECT_THAT([&] { bind(query); }, failsWith<UnsupportedError>(reason)) << query;
  }
  EXPECT_THAT(planOf("SELECT id FROM (FROM odd)"), HasSubstr("Scan odd"));
  EXPECT_THAT([&] { bind("SELECT nope FROM a"); }, failsWith<InputError>("LINE 1: SELECT nope"));
}

TEST_F(FrontendTest, FollowsOrRefusesSettings) {
  run("SET default_null_order = 'nulls_first'");
  EXPECT_THAT(planOf("SELECT id FROM a ORDER BY k"), HasSubstr("FIRST"));
  run("SET TimeZone = 'UTC'");
  EXPECT_EQ(bind("FROM a").timeZone, "UTC");
  run("SET TimeZone = 'Asia/Tokyo'");
  EXPECT_EQ(bind("FROM a").timeZone, "Asia/Tokyo");
  for (const std::string setting :
       {"ieee_floating_point_ops = false", "integer_division = true",
        "default_collation = 'nocase'", "scalar_subquery_error_on_multiple_rows = false"}) {
    const std::string name = setting.substr(0, setting.find(' '));
    run("SET " + setting);
    EXPECT_THAT([&] { bind("FROM a"); }, failsWith<UnsupportedError>(name));
    run("RESET " + name);
  }
}

TEST_F(FrontendTest, NeverReusesAPlanThatReadTheClock) {
  run("CREATE VIEW stamped AS SELECT now() AS at; CREATE VIEW outer_view AS FROM stamped;"
      "CREATE MACRO this_year() AS year(today()); CREATE TABLE people (age INT)");
  for (const char* query :
       {"SELECT current_date", "FROM \"Outer_View\"", "SELECT this_year()",
        "SELECT age(TIMESTAMP '2000-01-01')", "FROM query('SELECT n' || 'ow()')"}) {
    EXPECT_FALSE(bind(query).reusable) << query;
  }
  EXPECT_TRUE(bind("SELECT age FROM people").reusable);
}

TEST(FunctionListTest, CoversEveryUnstableFunctionOfDuckDb) {
  Connection connection(Database::open("", 1));
  const TextRows rows = connection.queryText(
      "SELECT DISTINCT function_name, stability FROM duckdb_functions() "
      "WHERE stability <> 'CONSISTENT' OR regexp_matches(macro_definition, 'current_time|now\\(')",
      StopToken());
  ASSERT_THAT(rows, Not(IsEmpty()));
  const std::set<std::string> changedByStatements{"current_database", "current_schema",
                                                  "current_schemas", "in_search_path"};
  for (const auto& row : rows) {
    if (row[0] == "error" || changedByStatements.contains(row[0])) continue;
    EXPECT_TRUE(row[1] == "VOLATILE" ? isVolatileFunction(row[0]) : readsClock(row[0])) << row[0];
  }
}

constexpr const char* kManyRows = "SELECT i, i::DECIMAL(9) AS d FROM range(400000) r(i)";

TEST_F(FrontendTest, LoadsParquetInPartsAndInOrder) {
  for (const int rowGroup : {2048, 100000}) {
    const std::string file = quoteString(folder / concat("it's [", rowGroup, "].parquet"));
    run(concat("COPY (", kManyRows, ") TO ", file, " (ROW_GROUP_SIZE ", rowGroup, ')'));
    expectSequences(escapeGlob(file), 400000);
  }
}

TEST_F(FrontendTest, LoadsStoredTablesInEveryState) {
  run(concat("CREATE TABLE t AS ", kManyRows, "; CREATE TEMP TABLE u AS FROM t"));
  expectSequences("t", 400000);
  expectSequences("u", 400000);
  run("BEGIN; INSERT INTO t VALUES (400000, 400000)");
  expectSequences("t", 400001);
  run("ROLLBACK; DELETE FROM t WHERE i % 2 = 0");
  expectSequences("t", 200000, 1, 2);
  run("SET preserve_insertion_order = false");
  expectSequences("t", 200000, 1, 2);
}

TEST_F(FrontendTest, KeepsATableUntilAStatementChangesIt) {
  const TablePtr table = bind("FROM a").tables.at(0);
  run("INSERT INTO b SELECT k, id FROM a; CREATE TABLE c AS FROM a; SET threads = 1");
  EXPECT_EQ(bind("SELECT k FROM a").tables.at(0), table);
  for (const char* change :
       {"INSERT INTO \"A\" (id) VALUES (1)", "UPDATE main.a SET k = 2",
        "PREPARE p AS DELETE FROM a; EXECUTE p",
        "ALTER TABLE a RENAME TO z; ALTER TABLE c RENAME TO a", "EXPLAIN ANALYZE TRUNCATE a"}) {
    const TablePtr before = bind("FROM a").tables.at(0);
    run(change);
    EXPECT_NE(bind("FROM a").tables.at(0), before) << change;
  }
}

TEST_F(FrontendTest, ParsesACsvOnceAndLeavesNoStandIn) {
  const std::string file = quoteString(folder / "rows.csv");
  run(concat("COPY (", kManyRows, ") TO ", file, "; CREATE VIEW v(x, y) AS FROM ", file));
  expectSequences(file, 400000);
  const TablePtr table = bind(concat("SELECT rows.i FROM ", file)).tables.at(0);
  EXPECT_EQ(bind("SELECT v.y FROM v").tables.at(0), table);
  EXPECT_THAT(frontend.run(Statement("FROM duckdb_tables() WHERE temporary"), stop).batches,
              IsEmpty());
}

TEST_F(FrontendTest, EvaluatesFunctionsOverADictionary) {
  const ColumnPtr entries = makeColumn(TypeId::Varchar, {"a,b", "it's,é", "x"});
  const auto evaluate = [&](const std::string& sql) {
    const BoundQuery bound = bind(concat("SELECT ", sql, " FROM a"));
    const Expr& expr = *bound.plan.root->as<Compute>()->definitions.at(0).value;
    const ColumnPtr values = frontend.scratch(stop).evaluate(expr, *entries, stop);
    std::vector<std::string> text;
    for (uint64_t i = 0; i < values->rows(); ++i)
      text.push_back(toString(values->at(i), expr.type));
    return text;
  };
  EXPECT_THAT(evaluate("string_split(s, ',')[2]"), ElementsAre("b", "é", "NULL", "NULL"));
  EXPECT_THAT(evaluate("regexp_matches(s, '''') OR s IS NULL"),
              ElementsAre("false", "true", "false", "true"));
  EXPECT_THAT(evaluate("CASE WHEN s IN ('x', 'y') THEN 0.5 ELSE levenshtein(s, 'a') * 1.5 END"),
              ElementsAre("3.0", "10.5", "0.5", "NULL"));
  EXPECT_THAT([&] { evaluate("reverse(s)::INT"); }, failsWith<UnsupportedError>("convert"));
}

TEST_F(FrontendTest, RefusesWhatIsPastALimit) {
  const size_t depth = kMaxBracketDepth + 1;
  EXPECT_THAT([&] { bind(concat("SELECT ", std::string(depth, '('), 1, std::string(depth, ')'))); },
              failsWith<InputError>("limit"));
  EXPECT_THAT([&] { bind(std::string(kMaxStatementBytes + 1, ' ')); },
              failsWith<InputError>("limit"));
  EXPECT_THAT([&] { bind(std::string("SELECT 1\0 + 1", 13)); }, failsWith<InputError>("NUL"));
}

}  // namespace
}  // namespace kiln
