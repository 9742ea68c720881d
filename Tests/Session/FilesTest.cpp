#include "QueryEngine/Sql/Lexer.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

class FilesTest : public SessionFixture {
 protected:
  void saveParquet(const std::string& name, const std::string& query) {
    run(concat("COPY (", query, ") TO ", quoteString(save(name, ""))));
  }
};

std::string utf16(const std::string& latin1) {
  std::string wide = "\xFF\xFE";
  for (const char c : latin1) wide += {c, '\0'};
  return wide;
}

TEST_F(FilesTest, ReadsCsvAsPeopleSaveIt) {
  const std::string body = "1,Zoë,2024-01-02,1234.5\n2,Bob,2024-03-25,-0.25\n";
  const std::string header = "id,name,day,amount\n";
  const std::string latin1 = header + "1,Zo\xEB,2024-01-02,1234.5\n2,Bob,2024-03-25,-0.25\n";
  const std::string files[] = {
      header + body,
      "\xEF\xBB\xBFid,name,day,amount\r\n1,Zoë,2024-01-02,1234.5\r\n2,Bob,2024-03-25,-0.25\r\n",
      "id,name,day,amount\r\n" + body,
      latin1,
      utf16(latin1),
      "id\tname\tday\tamount\n1\tZoë\t2024-01-02\t1234.5\n2\tBob\t2024-03-25\t-0.25\n",
      "id;name;day;amount\n1;Zoë;02.01.2024;1.234,5\n2;Bob;25.03.2024;-0,25\n",
      header + "1,Zoë,1/2/2024,\"1,234.5\"\n2,Bob,3/25/2024,-0.25\n",
      header + "1,Zoë,2 Jan 2024,1234.5\n2,Bob,25 Mar 2024,-0.25\n",
      "Sales report\n\n" + header + body,
      "Sales report,,,\n,,,\n" + header + body + ",,,\n,,,\n",
      "sep=,\n" + header + body,
      header + "1,Zoë,2024-01-02,1234.5\n   \n\n2,Bob,2024-03-25,-0.25\n",
      "id, name, day, amount\n1, Zoë, 2024-01-02, 1234.5\n2, Bob, 2024-03-25, -0.25\n",
      "id,name,day,amount,\n1,Zoë,2024-01-02,1234.5,\n2,Bob,2024-03-25,-0.25,\n"};
  const std::string rows = "1,Zoë,2024-01-02,1234.5 | 2,Bob,2024-03-25,-0.25";
  for (const std::string& bytes : files) {
    SCOPED_TRACE(bytes);
    const std::string path = save(concat("it's here/", &bytes - files, ".CSV"), bytes);
    session.registerFile("t", path);
    EXPECT_THAT(execute("SELECT id, name, day, amount FROM t", Executor::DuckDb).typeNames,
                ElementsAre("BIGINT", "VARCHAR", "DATE", "DOUBLE"));
    EXPECT_EQ(duckDb("FROM " + quoteString(path)), rows);
    EXPECT_EQ(native("FROM t"), rows);
  }
}

TEST_F(FilesTest, NamesWhatIsAmbiguousInACsv) {
  const std::pair<std::string, const char*> cases[] = {
      {"id,day\n1,01/02/2024\n2,03/04/2024\n", "'01/02/2024' on line 2 may have the day or the"},
      {"id,day\n1,01/02/03\n", "two digits"},
      {"id;amount\n1;1,234\n2;5,678\n", "decimal_separator"},
      {"id;amount\n1;1.234\n2;5.678\n", "decimal_separator"},
      {"id,amount\n1,2.5\n2,(3.5)\n", "'(3.5)' on line 3"},
      {"id,amount\n1,2.5\n2,3.5\nTotal,6\n", "line 4 looks like a row of totals"},
      {"id,weight\n,kg\n1,2.5\n2,3.5\n", "row of units"},
      {"id,a,b\n1,2,3\n4,5\n6,7,8\n9,10,11\n", "line 3 has 2 fields"},
      {"id,name\n1,\xCF\xF0\xE8\xE2\xE5\xF2\n", "line 2 is not UTF-8"},
      {"\xFE\xFF\0a\0\n"s, "big-endian"},
      {"id,a\n1,2\nid,a\n3,4\n", "line 3 repeats the header"},
      {"", "empty"}};
  for (const auto& [bytes, cause] : cases) {
    const std::string path = save("unclear.csv", bytes);
    EXPECT_THAT([&] { session.registerFile("t", path); }, failsWith<InputError>(cause)) << bytes;
    EXPECT_THAT([&] { execute("FROM " + quoteString(path), Executor::Auto); },
                failsWith<InputError>(cause));
  }
  const std::string path = quoteString(save("days.csv", "day\n01/02/2024\n"));
  EXPECT_EQ(native(concat("FROM read_csv(", path, ", dateformat = '%m/%d/%Y')")), "2024-01-02");
}

TEST_F(FilesTest, LeavesSoundCsvAlone) {
  const std::pair<const char*, const char*> cases[] = {
      {"a,b\n1,\n,\n,2\n", "1,NULL | NULL,NULL | NULL,2"},
      {"tag,n\n#1,1\nx,2\n#3,3\n", "#1,1 | x,2 | #3,3"},
      {",a\n0,5\n1,6\n", "0,5 | 1,6"},
      {"note\nsome words\nmore; words\nlast one\n", "some words | more; words | last one"},
      {"a,b\n\"x\ny\",1\n\"1;2\",2\n", "x\ny,1 | 1;2,2"}};
  for (const auto& [bytes, rows] : cases) {
    EXPECT_EQ(duckDb("FROM " + quoteString(save("sound.csv", bytes))), rows) << bytes;
  }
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
              failsWith<InputError>(".parquet, .csv or .json"));
}

}  // namespace
}  // namespace kiln
