#include "Tests/Csv/CsvFixture.h"

namespace kiln {
namespace {

using CsvRules = CsvFixture;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

TEST_F(CsvRules, ReadsFilesAsPeopleSaveThem) {
  const std::string header = "id,name,day,amount\n";
  const std::string body = "1,Zoë,2024-01-02,1234.5\n2,Bob,2024-03-25,-0.25\n";
  const std::string files[] = {
      header + body,
      "\xEF\xBB\xBFid,name,day,amount\r\n1,Zoë,2024-01-02,1234.5\r\n2,Bob,2024-03-25,-0.25",
      "id,name,day,amount\r1,Zoë,2024-01-02,1234.5\r2,Bob,2024-03-25,-0.25\r",
      "id,name,day,amount\r\n" + body + "\n\n",
      "id\tname\tday\tamount\n1\tZoë\t2024/01/02\t1.2345E3\n2\tBob\t2024/03/25\t−.25\n",
      "id|name|day|amount\n1|Zoë|02-Jan-2024|1234,5\n2|Bob|25-Mar-2024|-0,25\n",
      "id;name;day;amount\n1;Zoë;02.01.2024;1.234,5\n2;Bob;25.03.2024;-0,25\n",
      "id;name;day;amount\n1;Zoë;January 2, 2024;1\u00A0234,5\n2;Bob;March 25, 2024;-0,25\n",
      header + "1,Zoë,1/2/2024,\"1,234.5\"\n2,Bob,3/25/2024,-0.25\n",
      header + "1,Zoë,2 Jan 2024,1234.5\n2,Bob,25 Mar 2024,-0.25\n",
      R"("id","name","day","amount"
"1","Zoë","2024-01-02","1234.5"
"2","Bob","2024-03-25","-0.25")",
      "\n\n" + header + body,
      "Sales report\n" + header + body,
      "Sales\nNorth\nBy day\nIn euros\n" + header + body,
      "Sales, by day\n\n" + header + body,
      "Sales report,,,\n,,,\n" + header + body,
      "# Made: today\n# By: us\n# For: you\n# Rows: 2\n" + header + body,
      "sep=,\r\n" + header + body,
      header + "1,Zoë,2024-01-02,1234.5\n   \n\n2,Bob,2024-03-25,-0.25\n",
      "id, name, day, amount\n1, Zoë, 2024-01-02, 1234.5\n2, \"Bob\", 2024-03-25, -0.25\n",
      "id,name,day,amount,\n1,Zoë,2024-01-02,1234.5,\n2,Bob,2024-03-25,-0.25,\n",
      header + "1,Zoë,2024-01-02,1234.5,\n2,Bob,2024-03-25,-0.25,\n"};
  for (const std::string& bytes : files) {
    EXPECT_EQ(read(bytes),
              "id BIGINT, name VARCHAR, day DATE, amount DOUBLE"
              " | 1,Zoë,2024-01-02,1234.5 | 2,Bob,2024-03-25,-0.25")
        << bytes;
  }
}

TEST_F(CsvRules, KeepsEveryRow) {
  for (const auto& [bytes, table] : Cases{
           {"a,b\n1,\n,\n,2\n,\n", "a BIGINT, b BIGINT | 1,NULL | NULL,NULL | NULL,2 | NULL,NULL"},
           {"a\n\n1\n\n\n", "a BIGINT | NULL | 1 | NULL | NULL"},
           {"a\n\"\"\n\nx\n", "a VARCHAR |  | NULL | x"},
           {"a\n\"\"\n1.5\n", "a DOUBLE | NULL | 1.5"},
           {"tag,n\n#1,1\nx,2\n", "tag VARCHAR, n BIGINT | #1,1 | x,2"},
           {",a,b\nx,y,z\nu,v,2\n", "column0 VARCHAR, a VARCHAR, b VARCHAR | x,y,z | u,v,2"},
           {",0\n0,5\n1,6\n", "column0 BIGINT, 0 BIGINT | 0,5 | 1,6"},
           {"1,x\n2,y\n", "column0 BIGINT, column1 VARCHAR | 1,x | 2,y"},
           {"1,n/a\n2,3\n", "column0 BIGINT, column1 VARCHAR | 1,n/a | 2,3"},
           {"# sold\n1\n2\n", "# sold BIGINT | 1 | 2"},
           {"Pets,\n,\nname,kind\nRex,dog\n", "name VARCHAR, kind VARCHAR | Rex,dog"},
           {"a,A,a\n", "a VARCHAR, A_1 VARCHAR, a_2 VARCHAR"},
           {"note\nsome words\nmore; words\nlast, one\n",
            "note VARCHAR | some words | more; words | last, one"},
           {"span\n1;2\n3;4\n", "span VARCHAR | 1;2 | 3;4"},
           {"a,b\n'x,1\ny',2\n", "a VARCHAR, b BIGINT | 'x,1 | y',2"},
           {"a,b\n5\" nail,1\n\"x\r\n\"\"y\"\"\",2\n",
            "a VARCHAR, b BIGINT | 5\" nail,1 | x\r\n\"y\",2"},
           {"Heads,,\nTown,2020,2021\nx,5,6\n", "Town VARCHAR, 2020 BIGINT, 2021 BIGINT | x,5,6"},
           {"x,2020,2021\ny,1999,2003\n",
            "column0 VARCHAR, column1 BIGINT, column2 BIGINT | x,2020,2021 | y,1999,2003"},
           {"kind,n\nmean,2\nsum,9\n", "kind VARCHAR, n BIGINT | mean,2 | sum,9"}}) {
    EXPECT_EQ(read(bytes), table) << bytes;
  }
}

TEST_F(CsvRules, GivesATypeOnlyWhereItHoldsEachValue) {
  for (const auto& [values, column] : Cases{
           {"True\nfalse", "BOOLEAN | true | false"},
           {"-9223372036854775808\n 7 ", "BIGINT | -9223372036854775808 | 7"},
           {"9223372036854775808", "HUGEINT | 9223372036854775808"},
           {"-170141183460469231731687303715884105728",
            "HUGEINT | -170141183460469231731687303715884105728"},
           {"340282366920938463463374607431768211457",
            "VARCHAR | 340282366920938463463374607431768211457"},
           {"1e-07\n-inf\nNaN\n-0\n5e-324", "DOUBLE | 1e-07 | -inf | nan | -0.0 | 5e-324"},
           {"0.30000000000000004\n1.000000000000000056e-01", "DOUBLE | 0.30000000000000004 | 0.1"},
           {"9007199254740993\n0.5", "DECIMAL(38,1) | 9007199254740993.0 | 0.5"},
           {"0.1234567890123456789", "DECIMAL(38,19) | 0.1234567890123456789"},
           {"1e999\n1e-999", "VARCHAR | 1e999 | 1e-999"},
           {"007\n8", "VARCHAR | 007 | 8"},
           {"+4930123\n5", "VARCHAR | +4930123 | 5"},
           {"+1.5\n+2", "DOUBLE | 1.5 | 2.0"},
           {"12E3", "VARCHAR | 12E3"},
           {"\"1.50\"", "VARCHAR | 1.50"},
           {"\"101,102,103\"\n\"201,202\"", "VARCHAR | 101,102,103 | 201,202"},
           {"\"2,5\"", "VARCHAR | 2,5"},
           {"10.100.200.250", "VARCHAR | 10.100.200.250"},
           {"25.03.24", "VARCHAR | 25.03.24"},
           {"2024-02-30", "VARCHAR | 2024-02-30"},
           {"25/03/2024\n26-03-2024", "VARCHAR | 25/03/2024 | 26-03-2024"},
           {"0001-01-01\ninfinity", "DATE | 0001-01-01 | infinity"},
           {"01:02:03.5\n23:59", "TIME | 01:02:03.5 | 23:59:00"},
           {"1969-12-31\n2024-01-02T03:04:05.250000000",
            "TIMESTAMP | 1969-12-31 00:00:00 | 2024-01-02 03:04:05.25"},
           {"3/25/2024 12:05 AM", "TIMESTAMP | 2024-03-25 00:05:00"},
           {"2024-01-02 03:04:05.000000001", "TIMESTAMP_NS | 2024-01-02 03:04:05.000000001"},
           {"2024-01-02 03:00:00+05:30\n2024-01-02T03:00:00Z",
            "TIMESTAMP WITH TIME ZONE | 2024-01-01 21:30:00+00 | 2024-01-02 03:00:00+00"},
           {"2024-01-02 03:00\n2024-01-02 03:00+08",
            "VARCHAR | 2024-01-02 03:00 | 2024-01-02 03:00+08"}}) {
    EXPECT_EQ(read(concat("v\n", values, '\n')), "v " + column);
  }
}

TEST_F(CsvRules, LetsOneColumnSettleAnother) {
  EXPECT_EQ(read("a;b\n1,234;2,5\n"), "a DOUBLE, b DOUBLE | 1.234,2.5");
  EXPECT_EQ(read("a;b\n1.234;2.5\n"), "a DOUBLE, b DOUBLE | 1.234,2.5");
  EXPECT_EQ(read("a,b\n01/02/2024,01/31/2024\n"), "a DATE, b DATE | 2024-01-02,2024-01-31");
}

TEST_F(CsvRules, RefusesByLineAndOption) {
  for (const auto& [bytes, message] :
       Cases{{"id,day\n1,01/02/2024\n", "line 2: '01/02/2024' may have the day.*dateformat"},
             {"id,day\n1,01/02/03\n", "line 2: .*two digits.*dateformat"},
             {"id;x\n1;7\n2;1,234\n", "line 3: '1,234'.*decimal_separator"},
             {"id;x\n1;1.234\n", "line 2: '1.234'.*decimal_separator"},
             {"x\ty\n2,5\t1.234\n", "line 2: '1.234'.*decimal_separator"},
             {"id,x\n1,2.5\n2,(3.5)\n", "line 3: '.3.5.' is not a plain number"},
             {"id,x\n1,2.5\n2,3.5\nTotal,6\n\n", "line 4: .*row of totals"},
             {"id,x\n,kg\n1,2.5\n2,3.5\n", "line 2: .*row of units.*skip = 2"},
             {"Who,,Size,\nid,name,x,y\n1,a,2,3\n", "line 1: .*header.*skip = 0 or 1"},
             {"tags\na;b\nc;d\n", "line 1: .*header"},
             {"Ann,2020\nBob,5\n", "line 1: .*header = true or false"},
             {"0,1\n0.5,7\n", "line 1: .*header = true or false"},
             {"a,b\n1,2,3\n4,5,6\n", "line 1: .*fields is not 3"},
             {"a,b\r\n\"x\r\ny\",2\r\n4\r\n6,7\r\n", "line 4: it has 1 field.*null_padding"},
             {"a,b\n1,2\n3,4\n5,6,7\n", "line 4: it has 3 fields"},
             {"a,b\n1,2\n3,\"x\n4,y\n", "line 3: a quote is never closed"},
             {"a,b\n1,2\n3,\"x\\\"y\"\n", "line 3: .*escape"},
             {"id,a\n1,2\nid,a\n3,4\n", "line 3: it repeats the header"}}) {
    EXPECT_THAT(read(bytes), testing::ContainsRegex("^Cannot read .*t.csv, " + message)) << bytes;
  }
  EXPECT_THAT(read("\n"), testing::HasSubstr("t.csv: the file is empty"));
  EXPECT_THAT(read("PK\3\4"), testing::HasSubstr("workbook"));
}

TEST_F(CsvRules, TellsOfATitle) {
  EXPECT_THAT(CsvTable({save("a.csv", "Report\n\nx,y\n1,2\n")}, 1, stop).notice(),
              testing::ContainsRegex("a.csv, line 3 .*title"));
  EXPECT_EQ(CsvTable({save("b.csv", "\nx,y\n1,2\n")}, 1, stop).notice(), "");
}

}  // namespace
}  // namespace kiln
