#include "QueryEngine/Sql/Lexer.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using testing::ElementsAre;

class FilesTest : public SessionFixture {
 protected:
  void saveParquet(const std::string& name, const std::string& query) {
    run(concat("COPY (", query, ") TO ", quoteString(save(name, ""))));
  }
};

TEST_F(FilesTest, ReadsACsvAlikeByPathAndByName) {
  const std::string path = save(
      "it's here/t.CSV", "id;name;day;amount\n1;Zoë;02.01.2024;1.234,5\n2;Bob;25.03.2024;-0,25\n");
  const std::string rows = "1,Zoë,2024-01-02,1234.5 | 2,Bob,2024-03-25,-0.25";
  session.registerFile("t", path);
  EXPECT_THAT(execute("FROM t", Executor::DuckDb).typeNames,
              ElementsAre("BIGINT", "VARCHAR", "DATE", "DOUBLE"));
  EXPECT_EQ(duckDb("FROM " + quoteString(path)), rows);
  EXPECT_EQ(native("FROM t"), rows);
}

TEST_F(FilesTest, RefusesAnAmbiguousCsvByPathAndByName) {
  const std::string path = save("days.csv", "day\n01/02/2024\n");
  const auto isRefused = failsWith<InputError>("days.csv, line 2: '01/02/2024' may have the day");
  EXPECT_THAT([&] { session.registerFile("t", path); }, isRefused);
  EXPECT_THAT([&] { execute("FROM " + quoteString(path), Executor::Auto); }, isRefused);
  EXPECT_EQ(native(concat("FROM read_csv(", quoteString(path), ", dateformat = '%m/%d/%Y')")),
            "2024-01-02");
}

TEST_F(FilesTest, GivesAColumnATypeThatHoldsItsLateValues) {
  std::string rows;
  for (int i = 0; i < 30'000; ++i) rows += "0,1,2,3,4,2024-01-02\n";
  const std::string odd = "7,2.5,n/a,007,12345678901234567890123,2024-01-02 03:04:05";
  const std::string path = save("late.csv", concat("id,a,b,c,d,e\n", rows, odd, '\n', rows));
  EXPECT_EQ(native(concat("FROM ", quoteString(path), " WHERE id = 7")), odd);

  for (int i = 10; i < 30; ++i) save(concat("parts/", i, ".csv"), i < 29 ? "x\n1\n" : "x\n0.25\n");
  session.registerFile("t", folder / "parts");
  EXPECT_EQ(native("SELECT sum(x) FROM t"), "19.25");
}

TEST_F(FilesTest, KeepsLongIntegersAndHeadersOfYears) {
  session.registerFile("t", save("t.csv", "id,2020,2021\n12345678901234567890123,1,2\n"));
  EXPECT_EQ(native("SELECT id, \"2021\" FROM t"), "12345678901234567890123,2");
  session.registerFile("t", save("spans.csv", "x,2020,2021\ny,1999,2003\n"));
  EXPECT_EQ(native("SELECT count(*) FROM t"), "2");
}

TEST_F(FilesTest, ReadsGzippedCsv) {
  const std::string path = folder / "rows.csv.gz";
  run(concat("COPY (SELECT 1 AS id, '2,5' AS x) TO ", quoteString(path), " (DELIMITER ';')"));
  session.registerFile("t", path);
  EXPECT_EQ(native("FROM t"), "1,2.5");
  std::filesystem::rename(path, folder / "ROWS.CSV.GZ");
  session.registerFile("t", folder / "ROWS.CSV.GZ");
  EXPECT_EQ(native("FROM t"), "1,2.5");
}

TEST_F(FilesTest, ReadsAChangedFileAgain) {
  session.registerFile("t", save("t.csv", "a,b\n1,2.5\n"));
  EXPECT_EQ(native("SELECT sum(b) FROM t"), "2.5");
  save("t.csv", "a;b;c\n1;3,5;x\n2;1;y\n");
  EXPECT_EQ(native("SELECT sum(b) FROM t"), "4.5");

  const std::string query = concat("SELECT sum(x) FROM ", quoteString(folder / "p.parquet"));
  for (const char* value : {"1", "2", "3.5"}) {
    Session other({.target = "cpu", .threads = 1});
    other.write(other.execute(concat("SELECT ", value, " AS x"), {.executor = Executor::DuckDb}),
                folder / "p.parquet");
    EXPECT_EQ(native(query), value);
  }
}

TEST_F(FilesTest, SeesFilesComeAndGoInAFolder) {
  saveParquet("d/year=1/a.parquet", "SELECT 1 AS x");
  saveParquet("spare.parquet", "SELECT 10::BIGINT AS x");
  session.registerFile("t", folder / "d");
  const std::string query = "SELECT sum(x * year) FROM t WHERE year < 3";
  EXPECT_EQ(native(query), "1");
  std::filesystem::create_directory(folder / "d/year=2");
  std::filesystem::copy(folder / "spare.parquet", folder / "d/year=2/b.PARQUET");
  EXPECT_EQ(native(query), "21");
  std::filesystem::remove_all(folder / "d/year=1");
  EXPECT_EQ(native(query), "20");
}

TEST_F(FilesTest, ReportsMissingAndDamagedFiles) {
  const auto registering = [&](const std::string& name) {
    return [this, name] { session.registerFile("t", folder / name); };
  };
  EXPECT_THAT(registering("none.csv"), failsWith<InputError>("No such file"));
  EXPECT_THAT(registering("*.parquet"), failsWith<InputError>("No file matches"));
  save("short.parquet", "PAR1");
  EXPECT_THAT(registering("short.parquet"), failsWith<InputError>("short.parquet"));
  save("a.csv", "a\n1\n");
  EXPECT_THAT(registering(""), failsWith<InputError>("both Parquet and CSV"));

  saveParquet("torn.parquet", "SELECT hash(i) AS x FROM range(400000) r(i)");
  std::fstream(folder / "torn.parquet", std::ios::in | std::ios::out | std::ios::binary).seekp(4)
      << std::string(2'000'000, '\xFF');
  session.registerFile("t", folder / "torn.parquet");
  EXPECT_THROW(execute("SELECT max(x) FROM t"), InputError);
}

TEST_F(FilesTest, WritesEachFormatOrKeepsTheOldFile) {
  const std::string query = "SELECT true AS b, 123456789012345678901234567::HUGEINT AS h, 'é' AS s";
  session.write(execute(query, Executor::DuckDb), folder / "out.parquet");
  EXPECT_EQ(duckDb("FROM " + quoteString(folder / "out.parquet")), duckDb(query));
  for (const char* name : {"out.CSV", "out.json"}) {
    session.write(execute("SELECT 1 AS a, 'x,y' AS b", Executor::DuckDb), folder / name);
    EXPECT_EQ(duckDb("FROM " + quoteString(folder / name)), "1,x,y");
  }

  const std::string tooWide = "SELECT 170141183460469231731687303715884105727::HUGEINT";
  EXPECT_THROW(session.write(execute(tooWide, Executor::DuckDb), folder / "out.parquet"), Error);
  EXPECT_EQ(duckDb("FROM " + quoteString(folder / "out.parquet")), duckDb(query));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 3);
  EXPECT_THAT([&] { session.write(execute(query, Executor::DuckDb), folder / "out.txt"); },
              failsWith<InputError>("must end in .parquet"));
}

}  // namespace
}  // namespace kiln
