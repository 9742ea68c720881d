#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Text.h"
#include "Tests/Storage/TestArrow.h"
#include "kiln/Session.h"

namespace kiln::test {
namespace {

/// The loaded rows, or the message of the `InputError`.
std::string loaded(std::shared_ptr<ColumnSource> source) {
  try {
    return textOf(*loadFirst(std::move(source)));
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string loaded(const std::vector<RawArray>& chunks, const std::optional<Type>& type = {}) {
  return loaded(sourceOf(chunks, type));
}

std::string refusal(const std::string& reason) {
  return R"(Cannot load column "x" of table "t": )" + reason;
}

/// One inline string, then one in the second of two buffers.
RawArray views(int32_t buffer = 1, int32_t start = 2) {
  std::string cells = bytesOf<int32_t>({5, 0, 0, 0, 13, 0, buffer, start});
  cells.replace(4, 5, "short").replace(20, 4, "much");
  return {"vu", 2, {"", cells, "unused", "..much, longer!", bytesOf<int64_t>({6, 15})}};
}

TEST(ScalarTest, PrintsAsDuckDbDoes) {
  const auto interval = [](int32_t months, int32_t days, int64_t micros) {
    return integer(Int128{micros} << 64 | Int128{static_cast<uint32_t>(days)} << 32 |
                   static_cast<uint32_t>(months));
  };
  const std::vector<std::tuple<Scalar, Type, std::string>> cases{
      {kNull, TypeId::Date, "NULL"},
      {integer(-5), Type::decimal(4, 2), "-0.05"},
      {integer(-500), Type::decimal(3, 3), "-.500"},
      {1e15, TypeId::Double, "1000000000000000.0"},
      {1e16, TypeId::Double, "1e+16"},
      {-0.00012, TypeId::Double, "-0.00012"},
      {1e-5, TypeId::Double, "1e-05"},
      {-0.0, TypeId::Double, "-0.0"},
      {123.25, TypeId::Double, "123.25"},
      {0.1F, TypeId::Float, "0.1"},
      {-std::numeric_limits<double>::infinity(), TypeId::Double, "-inf"},
      {std::numeric_limits<double>::quiet_NaN(), TypeId::Float, "nan"},
      {integer(11016), TypeId::Date, "2000-02-29"},
      {integer(-25508), TypeId::Date, "1900-03-01"},
      {integer(-719163), TypeId::Date, "0001-12-31 (BC)"},
      {integer(INT32_MAX - 1), TypeId::Date, "5881580-07-10"},
      {integer(-INT32_MAX), TypeId::Date, "-infinity"},
      {integer(86'400'000'000), TypeId::Time, "24:00:00"},
      {integer(-1), TypeId::Timestamp, "1969-12-31 23:59:59.999999"},
      {integer(120), TypeId::TimestampNs, "1970-01-01 00:00:00.00000012"},
      {integer(INT64_MAX), TypeId::TimestampTz, "infinity"},
      {interval(0, 0, 0), TypeId::Interval, "00:00:00"},
      {interval(25, 2, 0), TypeId::Interval, "2 years 1 month 2 days"},
      {interval(-13, -1, -360'000'250'000), TypeId::Interval,
       "-1 year -1 month -1 day -100:00:00.25"}};
  for (const auto& [value, type, text] : cases) EXPECT_EQ(toString(value, type), text);
}

TEST(ArrowSchemaTest, EveryExportedTypeIsReadBack) {
  std::vector<Field> fields{{"d", Type::decimal(15, 2)}};
  for (int id = 0; id <= static_cast<int>(TypeId::Varchar); ++id) {
    const auto type = static_cast<TypeId>(id);
    if (type != TypeId::Decimal && type != TypeId::Enum) fields.push_back({concat(id), type});
  }
  const Owned<ArrowSchema> schema = arrowSchema(fields);
  const std::vector<Field> read = arrowFields(*schema);
  ASSERT_EQ(read.size(), fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const Type& type = fields[i].type;
    EXPECT_EQ(read[i].name, fields[i].name);
    EXPECT_EQ(read[i].type.name(), type.name());
    if (type.id() == TypeId::Boolean || type.isString()) continue;
    EXPECT_EQ(arrowFormat(*schema->children[i]).width, arrowWidth(type));
  }
}

TEST(ArrowSchemaTest, AnExportedEnumCarriesItsLabels) {
  const std::vector<Field> fields{{"e", Type::enumeration({"low", "high"})}};
  static constexpr std::array<uint8_t, 2> kPositions{1, 0};
  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(arrowColumn(fields[0].type, 2, 0, {nullptr, kPositions.data()}, nullptr));
  std::vector<Owned<ArrowArray>> batches;
  batches.push_back(arrowBatch(2, std::move(columns)));
  const auto source = std::make_shared<ArrowSource>(arrowSchema(fields), std::move(batches));
  EXPECT_EQ(source->schema()[0].type.name(), "ENUM('low', 'high')");
  EXPECT_EQ(loaded(source), "high,low");
}

TEST(ArrowSchemaTest, CarriesTheTimeZone) {
  const std::vector<Field> fields{{"zoned", TypeId::TimestampTz}, {"plain", TypeId::Timestamp}};
  const Owned<ArrowSchema> schema = arrowSchema(fields, "Asia/Tokyo");
  EXPECT_STREQ(schema->children[0]->format, "tsu:Asia/Tokyo");
  EXPECT_STREQ(schema->children[1]->format, "tsu:");
}

TEST(ArrowStreamTest, AnExceptionKeepsItsType) {
  Owned<ArrowArrayStream> stream =
      functionStream([]() -> Owned<ArrowSchema> { throw UnsupportedError("no schema"); },
                     []() -> Owned<ArrowArray> { throw TimeoutError("too late"); });
  EXPECT_THROW(schemaOf(*stream.get()), UnsupportedError);
  EXPECT_THROW(nextBatch(*stream.get(), 0), TimeoutError);
  EXPECT_STREQ(stream->get_last_error(stream.get()), "too late");
}

TEST(ArrowLoadTest, OrderedDictionariesMustAgree) {
  const auto ordered = [](const std::vector<std::string>& labels) {
    RawArray array = fixed<int8_t>("c", {1, 0}).indexing(strings(labels));
    array.ordered = true;
    return array;
  };
  const auto source = sourceOf({ordered({"low", "high"}), ordered({"low", "mid", "high"})});
  EXPECT_EQ(source->schema()[0].type.name(), "ENUM('low', 'mid', 'high')");
  EXPECT_EQ(loaded(source), "high,low,mid,low");
  EXPECT_THROW(sourceOf({ordered({"a", std::string("b\0c", 3)})}), InputError);
  EXPECT_THAT(
      [&] { sourceOf({ordered({"a", "b"}), ordered({"b", "a"})}); },
      testing::ThrowsMessage<InputError>(testing::HasSubstr("\"x\": its batches disagree")));
}

/// One month, two days and some microseconds, as DuckDB holds them.
RawArray rawInterval(int64_t micros) {
  RawArray array = fixed<int64_t>("w:16", {(int64_t{2} << 32) + 1, micros}).sliced(0, 1);
  array.metadata = bytesOf<int32_t>({2});
  for (const std::string text : {"ARROW:extension:name", "arrow.opaque", "ARROW:extension:metadata",
                                 R"({"type_name":"interval","vendor_name":"DuckDB"})"}) {
    array.metadata += bytesOf<int32_t>({static_cast<int32_t>(text.size())}) + text;
  }
  return array;
}

TEST(ArrowLoadTest, ALongIntervalIsKeptOrRefused) {
  const RawArray tooLong = rawInterval(3'000'000 * 3'600'000'000);
  EXPECT_EQ(loaded({tooLong}), "1 month 2 days 3000000:00:00");
  const auto stream = [](const RawArray& array) {
    Result result{.schema = exportSchema(array)};
    result.batches.push_back(exportBatch(array, 1));
    return toArrowStream(std::move(result));
  };
  EXPECT_EQ(loaded(ArrowSource::fromStream(stream(rawInterval(-7)))),
            "1 month 2 days -00:00:00.000007");
  EXPECT_THAT([&] { stream(tooLong); },
              testing::ThrowsMessage<ExecutionError>(testing::HasSubstr("the column x ")));
}

TEST(ArrowSchemaTest, NamesTypesAndRefusesMalformedOnes) {
  ArrowSchema member = live({.format = "i", .name = "a\"b"});
  ArrowSchema* child = &member;
  const auto nested = [&](const char* format) {
    return arrowType(
               live({.format = format, .n_children = *format == '+' ? 1 : 0, .children = &child}))
        .name();
  };
  EXPECT_EQ(nested("+l"), "INTEGER[]");
  EXPECT_EQ(nested("+w:3"), "INTEGER[3]");
  EXPECT_EQ(nested("+s"), R"(STRUCT("a""b" INTEGER))");
  EXPECT_EQ(nested("w:16"), "BLOB");
  EXPECT_EQ(nested("d:50,2,256"), "DECIMAL(50,2)");
  EXPECT_EQ(nested("_pli128"), "UNKNOWN");
  for (const char* format : {"d:", "d:5", "d:5,", "d:5,2,7", "d:0,0", "d:5,2,128,1", "+l"}) {
    EXPECT_THROW(arrowType(live({.format = format})), InputError) << format;
  }
  EXPECT_THROW(arrowType({}), InputError);
  EXPECT_THROW(arrowType(live({.format = "g", .dictionary = &member})), InputError);
  EXPECT_THROW(arrowFields(member), InputError);
}

TEST(ArrowLoadTest, Numbers) {
  EXPECT_EQ(loaded({fixed<int8_t>("c", {-128, 127})}), "-128,127");
  EXPECT_EQ(loaded({fixed<uint16_t>("S", {65535, 0})}), "65535,0");
  EXPECT_EQ(loaded({fixed<uint64_t>("L", {1}), fixed<uint64_t>("L", {UINT64_MAX})}),
            "1,18446744073709551615");
  EXPECT_EQ(loaded({fixed<float>("f", {1, 2.5, 3}, "110").sliced(1, 2)}), "2.5,NULL");
  EXPECT_EQ(loaded({fixed<int32_t>("d:5,2,32", {-123})}), "-1.23");
  EXPECT_EQ(loaded({fixed<int64_t>("d:18,1,64", {15})}), "1.5");
  EXPECT_EQ(loaded({fixed<Int128>("d:38,0", {-1, Int128{1} << 63})}), "-1,9223372036854775808");
  EXPECT_EQ(loaded({fixed<Int128>("d:38,0", {kInt128Max})}, TypeId::Int128), toString(kInt128Max));
  EXPECT_EQ(loaded({RawArray{"b", 10, {bits("1111111101"), bits("0000000110")}}.sliced(7, 3)}),
            "true,NULL,false");
  EXPECT_EQ(loaded({fixed<int8_t>("c", {0, 1, -7})}, TypeId::Boolean), "false,true,true");
  EXPECT_EQ(loaded({RawArray{"n", 2}}), "NULL,NULL");
  EXPECT_EQ(loaded({RawArray{"n", 1, {""}, 0, 1}}), "NULL");  // As Polars exports it.
  EXPECT_EQ(loaded({RawArray{"n", 1}}, TypeId::Varchar), "NULL");
}

template <typename Number>
void expectSameWithAndWithoutABitmap(const std::string& format, Number first, Number step) {
  constexpr size_t kRows = 70'000;
  std::vector<Number> values(kRows + 1);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = first + step * static_cast<Number>(i * i % 1009);
  const auto load = [&](const std::string& valid) {
    return loadFirst(sourceOf({fixed(format, values, valid).sliced(1, kRows)}));
  };
  const ColumnPtr direct = load("");
  const ColumnPtr staged = load(std::string(kRows + 1, '1'));
  EXPECT_EQ(direct->statistics().distinct, 505) << format;  // The squares modulo 1009.
  EXPECT_TRUE(direct->statistics().range == staged->statistics().range) << format;
  EXPECT_TRUE(direct->encoding().step == staged->encoding().step) << format;
  for (size_t row = 0; row < kRows; row += 97) {
    ASSERT_TRUE(direct->at(row) == integer(values[row + 1])) << format << row;
  }
}

TEST(ArrowLoadTest, PlainIntegersAreReadInPlace) {
  expectSameWithAndWithoutABitmap<int32_t>("i", 5, 300);
  expectSameWithAndWithoutABitmap<int32_t>("tdD", -1000, 3);
  expectSameWithAndWithoutABitmap<int64_t>("l", -7, 1);
  expectSameWithAndWithoutABitmap<int64_t>("tsu:", INT64_MIN, int64_t{1} << 53);
}

TEST(ArrowLoadTest, TimesInEveryUnit) {
  const auto one = [](const char* format, int64_t ticks) {
    return loaded({fixed<int64_t>(format, {ticks})});
  };
  EXPECT_EQ(loaded({fixed<int32_t>("tdD", {INT32_MAX, 1})}), "infinity,1970-01-02");
  EXPECT_EQ(one("tdm", -86'400'000), "1969-12-31");
  EXPECT_EQ(loaded({fixed<int32_t>("tts", {61})}), "00:01:01");
  EXPECT_EQ(loaded({fixed<int32_t>("ttm", {1500})}), "00:00:01.5");
  EXPECT_EQ(one("ttn", 2000), "00:00:00.000002");
  EXPECT_EQ(sourceOf({fixed<int64_t>("ttn", {2000, 2001})})->schema()[0].type.name(), "TIME_NS");
  for (const char* format : {"tsn:UTC", "tDn", "tdm"}) {
    EXPECT_THAT(one(format, 2001), testing::StartsWith(refusal("a value is finer than ")))
        << format;
  }
  EXPECT_EQ(one("tss:", 1), "1970-01-01 00:00:01");
  EXPECT_EQ(one("tsm:", 1), "1970-01-01 00:00:00.001");
  EXPECT_EQ(one("tsn:", 1), "1970-01-01 00:00:00.000000001");
  EXPECT_EQ(one("tss:Asia/Tokyo", 1), "1970-01-01 00:00:01+00");
  EXPECT_EQ(one("tsn:UTC", -1000), "1969-12-31 23:59:59.999999+00");
  EXPECT_EQ(one("tDm", -1500), "-00:00:01.5");
  EXPECT_EQ(one("tDu", 7), "00:00:00.000007");
  EXPECT_EQ(one("tDs", INT64_MAX), refusal("a duration is too long"));
  EXPECT_EQ(loaded({fixed<int32_t>("tiM", {-14})}), "-1 year -2 months");
  EXPECT_EQ(loaded({fixed<int32_t>("tiD", {3, 1}).sliced(0, 1)}), "3 days 00:00:00.001");
  EXPECT_EQ(loaded({fixed<int32_t>("tin", {1, -2, 3000, 0}).sliced(0, 1)}),
            "1 month -2 days 00:00:00.000003");
}

TEST(ArrowLoadTest, Strings) {
  EXPECT_EQ(loaded({strings({"a", "bc", "", "d"}).sliced(1, 3), strings({}), strings({""})}),
            "bc,,d,");
  EXPECT_EQ(loaded({strings<int64_t>({"a", "\xff", "c"}, "101")}), "a,NULL,c");
  EXPECT_EQ(loaded({views(), views().sliced(1, 1)}), "short,much, longer!,much, longer!");
}

TEST(ArrowLoadTest, DictionariesMayDifferBetweenChunks) {
  const std::vector chunks{
      fixed<int8_t>("c", {1, 0, 99, 1, 0}, "11011").indexing(strings({"a", "b"})),
      fixed<int8_t>("c", {9, 0, 1, 2})
          .sliced(1, 3)
          .indexing(strings({"?", "c", "", "a", "unused"}, "11011").sliced(1, 4))};
  EXPECT_EQ(loaded(chunks), "b,a,NULL,b,a,c,NULL,a");
  EXPECT_EQ(loaded(chunks, Type::enumeration({"c", "b", "a"})), "b,a,NULL,b,a,c,NULL,a");
  EXPECT_EQ(loaded(chunks, Type::enumeration({"a", "b"})), refusal("its ENUM lacks 'c'"));
  const RawArray indices = fixed<uint32_t>("I", {1, 0, 1});
  EXPECT_EQ(loaded({indices.indexing(fixed<double>("g", {0.5, 2}))}), "2.0,0.5,2.0");
  EXPECT_EQ(loaded({indices.indexing(fixed<int64_t>("l", {7, -1}))}), "-1,7,-1");
  EXPECT_EQ(loaded({indices.indexing(views())}), "much, longer!,short,much, longer!");
}

TEST(ArrowLoadTest, WhatLiesBeneathANullIsIgnored) {
  const ColumnPtr column =
      loadFirst(sourceOf({fixed<Int128>("d:4,0", {kInt128Min, 300, 7, 900}, "0101")}));
  EXPECT_EQ(textOf(*column), "NULL,300,NULL,900");
  EXPECT_TRUE(column->statistics().range == (Range{300, 900}));
  EXPECT_EQ(column->encoding().width, 1);
}

TEST(ArrowLoadTest, OffsetsOfABatchAndOfItsColumnAddUp) {
  const RawArray array = fixed<int32_t>("i", {0, 1, 2, 3, 4, 5}, "111101").sliced(1, 5);
  const auto load = [&](int64_t rows) {
    std::vector<Owned<ArrowArray>> batches;
    batches.push_back(exportBatch(array, rows, 2));
    return loaded(std::make_shared<ArrowSource>(exportSchema(array), std::move(batches)));
  };
  EXPECT_EQ(load(3), "3,NULL,5");
  EXPECT_EQ(load(4), refusal("its array is shorter than its batch"));
}

TEST(ArrowLoadTest, AMalformedArrayIsRefusedByName) {
  const auto offsets = [](const std::vector<int32_t>& values) {
    return RawArray{"u", std::ssize(values) - 1, {"", bytesOf(values), "abc"}};
  };
  const std::string badOffsets = "its string offsets are out of order or range";
  const std::string invalid = "it is not valid Arrow: ";
  const std::string badView = "a string view points outside its buffers";
  const std::vector<std::pair<RawArray, std::string>> cases{
      {{"i", 1, {""}}, "its array lacks a buffer"},
      {{"i", 1, {"", ""}}, invalid},
      {{"i", 1, {"", "1234"}, 0, 1}, invalid},
      {{"i", 1, {"", "1234"}, -1}, invalid},
      {offsets({0, 9, 3}), badOffsets},
      {offsets({-1, 2}), invalid},
      {views(2, 0), badView},
      {views(1, 3), badView},
      {strings({"\xc3", "\xa9"}), "a string is not UTF-8"},
      {fixed<int8_t>("c", {1}).indexing(strings({"a"})), "the index 1 is outside its dictionary"},
      {fixed<int8_t>("c", {-1}).indexing(strings({"a"})), "the index -1 is outside its dictionary"},
      {fixed<Int128>("d:2,1", {100}), "the raw value 100 does not fit DECIMAL(2,1)"},
      {fixed<int64_t>("ttu", {-1}), "the raw value -1 does not fit TIME"}};
  for (const auto& [array, reason] : cases) {
    EXPECT_THAT(loaded({array}), testing::StartsWith(refusal(reason)));
  }
  EXPECT_EQ(loaded({strings({"1"})}, TypeId::Int32),
            refusal("it is INTEGER, but its array holds VARCHAR"));
  EXPECT_EQ(loaded({fixed<int8_t>("c", {0}).indexing(strings({"a"})), fixed<int8_t>("c", {0})}),
            refusal("its array or dictionary is missing"));
}

RawArray sequence(int32_t first, int32_t rows) {
  std::vector<int32_t> values(rows);
  std::iota(values.begin(), values.end(), first);
  return fixed("i", values);
}

/// A source of one part and unknown length, as a CSV file is.
struct SerialSource : ColumnSource {
  explicit SerialSource(const std::vector<RawArray>& chunks) : data(sourceOf(chunks)) {}

  const std::vector<Field>& schema() const override { return data->schema(); }
  size_t parts() const override { return 1; }
  std::optional<uint64_t> rows() const override { return std::nullopt; }
  bool concurrent() const override { return false; }
  Owned<ArrowArrayStream> read(size_t, std::span<const size_t>, const StopToken&) override {
    ++reads;
    Owned<ArrowArrayStream> stream = data->readAll();
    if (broken) {
      stream->get_next = [](ArrowArrayStream*, ArrowArray*) { return EIO; };
      stream->get_last_error = [](ArrowArrayStream*) { return "The file is damaged"; };
    }
    return stream;
  }

  std::shared_ptr<ArrowSource> data;
  std::atomic<int> reads = 0;
  bool broken = false;
};

TEST(TableTest, KeepsRowsInOrderHoweverTheyAreBatched) {
  constexpr int32_t kRows = 900'000;
  std::vector<RawArray> chunks;
  for (int32_t first = 0; first < kRows; first += 1000) {
    chunks.insert(chunks.end(), {sequence(first, 999), sequence(0, 0), sequence(first + 999, 1)});
  }
  const auto huge = sourceOf({sequence(0, kRows)});
  EXPECT_GT(huge->parts(), 1);
  const std::vector<std::shared_ptr<ColumnSource>> sources{
      huge, sourceOf(chunks), std::make_shared<SerialSource>(chunks),
      ArrowSource::fromStream(huge->readAll())};
  for (const auto& source : sources) {
    Table table("t", source);
    EXPECT_TRUE(loadFirst(table)->statistics().sequential);
    EXPECT_EQ(table.rows(), kRows);
    uint64_t row = 0;
    for (const Zone& zone : table.column(0)->zones()) {
      EXPECT_EQ(zone.firstRow, row);
      EXPECT_TRUE(zone.range == (Range{row, row + zone.rows - 1}));
      row += zone.rows;
    }
    EXPECT_EQ(row, kRows);
  }
}

TEST(TableTest, ReportsProgressAndReadsOnceForManyThreads) {
  const auto source = std::make_shared<SerialSource>(std::vector{sequence(0, 200'000)});
  Table table("t", source);
  std::vector<LoadProgress> reports;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      loadFirst(table, [&](const LoadProgress& progress) { reports.push_back(progress); });
    });
  }
  threads.clear();
  EXPECT_EQ(source->reads, 1);
  ASSERT_GT(reports.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(reports, {}, &LoadProgress::rowsDone));
  EXPECT_EQ(std::ranges::count(reports, true, &LoadProgress::finished), 1);
  EXPECT_EQ(reports.back().rowsDone, 200'000);
}

TEST(TableTest, CanLoadAgainAfterAStopOrAFailure) {
  const auto source = std::make_shared<SerialSource>(std::vector{sequence(0, 200'000)});
  Table table("t", source);
  ThreadPool pool(2);
  StopToken stop;
  EXPECT_THROW(
      table.load(std::vector<size_t>{0}, pool, stop, [&](const LoadProgress&) { stop.request(); }),
      InterruptedError);
  source->broken = true;
  EXPECT_EQ(loaded(source), "The file is damaged");
  EXPECT_THROW(loadFirst(table), InputError);
  source->broken = false;
  EXPECT_EQ(loadFirst(table)->rows(), 200'000);
}

TEST(TableTest, CountsRowsWithoutAColumnAndNoticesAChange) {
  const auto source = std::make_shared<SerialSource>(std::vector{sequence(0, 3)});
  Table table("t", source);
  ThreadPool pool(1);
  table.load({}, pool, StopToken());
  EXPECT_EQ(table.rows(), 3);
  source->data = sourceOf({sequence(0, 4)});
  EXPECT_THROW(loadFirst(table), InputError);
}

TEST(TableTest, ATypeThatKilnLacksFailsOnlyWhenUsed) {
  Table table("t", sourceOf({fixed<uint16_t>("e", {1, 2})}));
  ThreadPool pool(1);
  table.load({}, pool, StopToken());
  EXPECT_EQ(table.rows(), 2);
  EXPECT_THROW(loadFirst(table), UnsupportedError);
}

TEST(TableTest, AppendingReadsOnlyWhatIsNotLoaded) {
  const auto source = std::make_shared<SerialSource>(std::vector{sequence(0, 2)});
  Table table("t", source);
  const TablePtr early = table.appended(sourceOf({sequence(7, 1)}));
  loadFirst(table);
  const TablePtr late =
      table.appended(sourceOf({sequence(8, 1)}))->appended(sourceOf({sequence(9, 1)}));
  EXPECT_EQ(textOf(*loadFirst(*late)), "0,1,8,9");
  EXPECT_EQ(late->rows(), 4);
  EXPECT_EQ(source->reads, 1);
  EXPECT_EQ(textOf(*loadFirst(*early)), "0,1,7");
  EXPECT_EQ(textOf(*table.column(0)), "0,1");
  EXPECT_THROW(table.appended(sourceOf({strings({"a"})})), InputError);
}

}  // namespace
}  // namespace kiln::test
