#include <sys/stat.h>

#include <random>
#include <thread>

#include "Tests/Csv/CsvFixture.h"

namespace kiln {
namespace {

using namespace std::string_literals;
using testing::ContainsRegex, testing::EndsWith, testing::HasSubstr, testing::StartsWith;
using CsvReadingTest = CsvFixture;

/// More than the first rows, which propose the types.
constexpr size_t kManyRows = 1200;
const std::string kPadding(1000, 'x');

TEST_F(CsvReadingTest, WidensAllColumnsAtTheFirstMisfit) {
  const std::string rows = repeated(kPadding + ",1,2,3,2024-01-02\n", kManyRows);
  const CsvTable table(
      {save("t.csv", concat("p,a,b,c,d\n", rows, "x,2.5,2,3,2024-01-02\n", rows,
                            "x,1,007,12345678901234567890123,2024-01-02 03:04:05\n"))},
      2, stop);
  const auto narrow = table.source();
  EXPECT_EQ(columnsOf(*narrow), "p VARCHAR, a BIGINT, b BIGINT, c BIGINT, d DATE");
  EXPECT_EQ(rowsOf(*narrow, 0, {0}).size(), 2 * kManyRows + 2);
  EXPECT_EQ(table.source(), narrow);
  EXPECT_THAT([&] { rowsOf(*narrow, 0); },
              testing::ThrowsMessage<InputError>(HasSubstr("t.csv, line 1202: '2.5'")));
  EXPECT_EQ(columnsOf(*table.source()), "p VARCHAR, a DOUBLE, b VARCHAR, c HUGEINT, d TIMESTAMP");
  EXPECT_EQ(rowsOf(*table.source(), 0, {4, 2, 3}).back(),
            "2024-01-02 03:04:05,007,12345678901234567890123");
}

TEST_F(CsvReadingTest, ChecksLateRowsAsEarlyOnes) {
  const auto late = [&](const std::string& usual, const std::string& last) {
    return read(
        concat("p;v\n", repeated(concat(kPadding, ';', usual, '\n'), kManyRows), last, '\n'));
  };
  EXPECT_THAT(late("01/02/2024", "x;01/31/2024"), EndsWith("x,2024-01-02 | x,2024-01-31"));
  EXPECT_THAT(late("1.234", "x;2,5"), EndsWith("x,1234.0 | x,2.5"));
  EXPECT_THAT(late("0.5", "x;0.1234567890123456789"), EndsWith("x,0.1234567890123456789"));
  EXPECT_THAT(late("2024-01-01 10:00", "x;2024-01-01 10:00+08"), EndsWith("x,2024-01-01 10:00+08"));
  EXPECT_THAT(late("a", "x;\"b;\"\"c\""), EndsWith("x,b;\"c"));
  EXPECT_THAT(late("1", "x;1,234"), HasSubstr("line 1202: '1,234' may have"));
  EXPECT_THAT(late("1", "x;1;2"), HasSubstr("line 1202: it has 3 fields"));
  EXPECT_THAT(late("1", "p;v"), HasSubstr("line 1202: it repeats the header"));
  EXPECT_THAT(late("1", "Total;1200"), HasSubstr("line 1202: it looks like a row of totals"));
  EXPECT_THAT(late("a", "x;caf\xE9"), ContainsRegex("line 1202: it is not UTF-8.*encoding"));
}

TEST_F(CsvReadingTest, CutsPartsOnlyBetweenRows) {
  // Cells that look like rows, quotes that open nothing, and long stretches with no quote.
  const std::pair<std::string, std::string> cells[] = {
      {'"' + repeated("1,x\n", 40'000) + '"', repeated("1,x\n", 40'000)},
      {'"' + repeated("2,\"\"\r\n", 9'000) + '"', repeated("2,\"\r\n", 9'000)},
      {"\"\n\"", "\n"},
      {"5\" nail", "5\" nail"},
      {repeated(kPadding, 100), repeated(kPadding, 100)}};
  std::mt19937 random(13);
  std::string bytes = "id,note\n";
  std::vector<std::string> right;
  while (bytes.size() < 60'000'000) {
    const auto& [written, value] = cells[random() % std::size(cells)];
    bytes += concat(right.size(), ',', written, random() % 2 == 0 ? "\n" : "\r\n");
    right.push_back(concat(right.size(), ',', value));
  }
  const auto source = CsvTable({save("t.csv", bytes)}, 2, stop).source();
  ASSERT_GT(source->parts(), 5);
  std::vector<std::string> rows;
  for (size_t part = source->parts(); part-- > 0;) {
    const std::vector<std::string> own = rowsOf(*source, part);
    rows.insert(rows.begin(), own.begin(), own.end());
  }
  EXPECT_TRUE(rows == right);
}

TEST_F(CsvReadingTest, MatchesFilesByNameAndChecksEach) {
  const std::string first = save("a.csv", "x;y\n1;2,5\n");
  EXPECT_EQ(readAll({first, save("b.csv", ""), save("c.csv", "Y,x\n3,4\n")}),
            "x BIGINT, y DOUBLE | 1,2.5 | 4,3.0");
  Files files(39, first);
  files.push_back(save("z.csv", "x;y\n1;7\n1;2.5\n"));
  EXPECT_THAT(readAll(files), HasSubstr("z.csv, line 3: '2.5' is spelled unlike"));
  files.back() = save("z.csv", "x;z\n1;7\n");
  EXPECT_THAT(readAll(files), ContainsRegex("z.csv, line 1: .*union_by_name"));
}

TEST_F(CsvReadingTest, TakesColumnsFromFolders) {
  const Files files{save("n=1/day=2024-01-02/tag=a%2Fb/m=01/t.csv", "x\n5\n"),
                    save("n=NULL/day=2024-01-03/tag=7/m=10/t.csv", "x\n6\n")};
  EXPECT_EQ(readAll(files),
            "x BIGINT, day DATE, m VARCHAR, n BIGINT, tag VARCHAR"
            " | 5,2024-01-02,01,1,a/b | 6,2024-01-03,10,NULL,7");
  EXPECT_EQ(readAll({files[0], save("t.csv", "x\n6\n")}), "x BIGINT | 5 | 6");
}

TEST_F(CsvReadingTest, ReadsAPipeOnceAndKeepsIt) {
  const std::string path = folder / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  {
    const std::jthread writer([&] {
      std::ofstream(path) << "p,v\n" << repeated(kPadding + ",1\n", kManyRows) << "x,2.5\n";
    });
    EXPECT_THAT(readAll({path}), EndsWith("x,1.0 | x,2.5"));
  }
  stop.requestAfter(std::chrono::milliseconds(1));
  EXPECT_THROW(CsvTable({path}, 1, stop), TimeoutError);
}

TEST_F(CsvReadingTest, RefusesAFileThatChangesUnderIt) {
  const auto source = CsvTable({save("t.csv", "a,b\n1,2\n")}, 1, stop).source();
  save("t.csv", "b,a\n10,20\n");
  EXPECT_THAT([&] { rowsOf(*source, 0); },
              testing::ThrowsMessage<InputError>(HasSubstr("changed")));
}

TEST_F(CsvReadingTest, ReadsOtherEncodings) {
  std::string little = "\xFF\xFE", big = "\xFE\xFF";
  for (const char c : "id,name\n1,Zo\xEB\n"s) little += {c, '\0'}, big += {'\0', c};
  for (const std::string& bytes : {little, big, little.substr(2), "id,name\n1,Zo\xEB\n"s}) {
    EXPECT_EQ(read(bytes), "id BIGINT, name VARCHAR | 1,Zoë");
  }
  EXPECT_THAT(read("id,name\n1,\xCF\xF0\xE8\xE2\xE5\xF2\n"), ContainsRegex("line 2: .*encoding"));
  EXPECT_THAT(read("id,name\n1,Zoë\n2,Zo\xEB\n"), ContainsRegex("line 3: .*encoding"));
}

}  // namespace
}  // namespace kiln
