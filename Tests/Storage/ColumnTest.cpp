#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <thread>

#include "QueryEngine/Storage/Distinct.h"
#include "Shared/Text.h"
#include "Tests/Storage/TestArrow.h"
#include "kiln/Error.h"

namespace kiln::test {
namespace {

using Kind = Encoding::Kind;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// More than a small table, and than two segments.
constexpr size_t kManyRows = 140'000;

std::shared_ptr<ComputeDevice> openCpu() {
  return openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(2));
}

UInt128 storedAt(const DeviceMemory& array, int width, uint64_t row) {
  UInt128 stored = 0;
  std::memcpy(&stored, static_cast<const char*>(array.owner.get()) + row * width, width);
  return stored;
}

/// Reads a row as a kernel would, by the words of Column.h alone.
Scalar decode(const Column& column, const ColumnArrays& arrays, uint64_t row) {
  const Encoding& encoding = column.encoding();
  const UInt128 stored = storedAt(arrays.values, encoding.width, row);
  const bool flat = encoding.kind == Kind::Flat;
  const UInt128 size = flat ? storedAt(arrays.values, encoding.width, row + 1) - stored : 0;
  if (arrays.validity.owner && (storedAt(arrays.validity, 1, row / 8) >> (row % 8) & 1) == 0) {
    return (flat ? size : stored) == 0 ? kNull : Scalar("something beneath a NULL");
  }
  if (flat) return std::string(static_cast<char*>(arrays.bytes.owner.get()) + stored, size);
  if (encoding.kind == Kind::Dictionary) return column.dictionary()->at(stored);
  if (encoding.kind == Kind::Integer) return integer(encoding.base + encoding.step * stored);
  return encoding.width == 4 ? std::bit_cast<float>(static_cast<uint32_t>(stored))
                             : std::bit_cast<double>(static_cast<uint64_t>(stored));
}

bool identical(const Scalar& a, const Scalar& b) {
  const auto* x = std::get_if<double>(&a);
  const auto* y = std::get_if<double>(&b);
  return x && y ? std::bit_cast<uint64_t>(*x) == std::bit_cast<uint64_t>(*y) : a == b;
}

void expectExactStatistics(const Column& column, const Values& values) {
  ColumnStatistics expected{.ascii = column.type().isString()};
  std::optional<Range> range;
  for (const Scalar& value : values) {
    expected.nulls += isNull(value) ? 1 : 0;
    if (const auto* number = std::get_if<Int128>(&value)) {
      range = range.value_or(Range{*number, *number}).unite({*number, *number});
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      expected.totalBytes += text->size();
      expected.maxBytes = std::max(expected.maxBytes, text->size());
      for (const char c : *text) expected.ascii &= static_cast<uint8_t>(c) < 128;
    }
  }
  if (column.dictionary()) range = Range{0, column.dictionary()->rows() - 1};
  const ColumnStatistics& actual = column.statistics();
  EXPECT_TRUE(actual.range == range.value_or(Range{}));
  EXPECT_EQ(std::tie(actual.nulls, actual.totalBytes, actual.maxBytes, actual.ascii),
            std::tie(expected.nulls, expected.totalBytes, expected.maxBytes, expected.ascii));
  const bool ordered = column.dictionary() || column.encoding().kind == Kind::Integer;
  EXPECT_EQ(actual.sorted, ordered && column.type().id() != TypeId::Interval &&
                               expected.nulls == 0 && std::ranges::is_sorted(values));
}

void expectHolds(const Column& column, const Values& values) {
  ASSERT_EQ(column.rows(), values.size());
  const auto device = openCpu();
  const ColumnArrays arrays = column.arraysOn(*device, StopToken());
  EXPECT_EQ(arrays.validity.owner != nullptr, column.statistics().nulls > 0);
  for (size_t row = 0; row < values.size(); ++row) {
    if (!identical(column.at(row), values[row]) ||
        !identical(decode(column, arrays, row), values[row])) {
      FAIL() << "Row " << row << " is not " << toString(values[row], column.type());
    }
  }
  expectExactStatistics(column, values);
}

ColumnPtr checked(const Type& type, const Values& values) {
  SCOPED_TRACE(type.name());
  ColumnPtr column = makeColumn(type, values);
  expectHolds(*column, values);
  return column;
}

Values integers(std::initializer_list<Int128> numbers) { return {numbers.begin(), numbers.end()}; }

std::string encodingOf(const ColumnPtr& column) {
  const Encoding& encoding = column->encoding();
  return concat(toString(encoding.base), '+', toString(encoding.step), "*u", 8 * encoding.width);
}

int64_t scrambled(int64_t i) { return static_cast<int64_t>(i * 0xd6e8feb86659fd93ULL); }

TEST(ColumnTest, EveryTypeHoldsItsExtremesAndNothing) {
  std::vector<Type> types{Type::decimal(4, 2), Type::decimal(18, 0), Type::decimal(38, 10),
                          Type::enumeration({"b", "a", "c"})};
  for (int id = 0; id <= static_cast<int>(TypeId::Varchar); ++id) {
    const auto type = static_cast<TypeId>(id);
    if (type != TypeId::Decimal && type != TypeId::Enum) types.emplace_back(type);
  }
  for (const Type& type : types) {
    for (const Values& values : {Values{}, Values(70, kNull)}) {
      const ColumnPtr column = checked(type, values);
      EXPECT_EQ(column->statistics().distinct, 0);
      EXPECT_TRUE(column->isUnique());
      EXPECT_FALSE(column->statistics().sequential || column->hasRankIndex());
      if (type.isString()) EXPECT_EQ(column->dictionary()->rows(), 1);
    }
    if (!type.isIntegral()) continue;
    const auto [min, max] = type.range();
    checked(type, integers({min, max}));
    checked(type, integers({max, max - 1}));
    checked(type, integers({min, min + 1}));
    checked(type, {kNull, max, min, integer(1), kNull, integer(0)});
  }
}

TEST(ColumnTest, TakesTheNarrowestEncodingAndThenTheSimplest) {
  const auto encode = [](std::initializer_list<Int128> numbers) {
    return encodingOf(checked(TypeId::Int128, integers(numbers)));
  };
  EXPECT_EQ(encode({10, 250, 20}), "0+1*u8");
  EXPECT_EQ(encode({1000, 1255}), "1000+1*u8");
  EXPECT_EQ(encode({1000, 1256, 1001}), "0+1*u16");
  EXPECT_EQ(encode({100, 5000, 300}), "0+100*u8");
  EXPECT_EQ(encode({7, 5007, 307}), "7+100*u8");
  EXPECT_EQ(encode({-3, 4}), "-3+1*u8");
  EXPECT_EQ(encode({INT64_MIN, INT64_MAX}), "-9223372036854775808+18446744073709551615*u8");
  EXPECT_EQ(encode({UINT64_MAX, 0, 1}), "0+1*u64");
  EXPECT_EQ(encode({Int128{1} << 64, 0, 1}), "0+1*u128");
  EXPECT_EQ(encode({Int128{1} << 64, Int128{1} << 63}),
            "9223372036854775808+9223372036854775808*u8");
}

TEST(ColumnTest, JoinsSegmentsOfDifferentEncodings) {
  const ColumnPtr column = checked(TypeId::Int64, generate(3 * 65536 + 77, [](int64_t i) {
                                     if (i / 65536 == 1 || i % 1000 == 3) return kNull;
                                     return integer(i < 65536 ? i % 100 * 600 : i % 7 * 900 - 3000);
                                   }));
  EXPECT_EQ(encodingOf(column), "-3000+300*u8");
  checked(TypeId::Int128,
          generate(70'000, [](int64_t i) { return integer(i < 65536 ? i : kInt128Min + i); }));
}

TEST(ColumnTest, FloatingValuesKeepTheirBitsAndRangeOnlyOverFiniteOnes) {
  for (const TypeId type : {TypeId::Float, TypeId::Double}) {
    const auto rangeOf = [type](const Values& values) {
      const ColumnStatistics statistics = checked(type, values)->statistics();
      return std::pair(statistics.floatMin, statistics.floatMax);
    };
    EXPECT_EQ(rangeOf({kNan, -1.5, kNull, kInfinity, -0.0, 8.0, -kInfinity}), std::pair(-1.5, 8.0));
    EXPECT_EQ(rangeOf({kNull, -4.0, -2.0}), std::pair(-4.0, -2.0));
    EXPECT_EQ(rangeOf({kNan, kInfinity}), std::pair(0.0, 0.0));
    EXPECT_EQ(rangeOf(generate(66'000, [](int64_t i) { return i < 65536 ? kNan : 3.0; })),
              std::pair(3.0, 3.0));
    EXPECT_TRUE(makeColumn(type, {kNan, 0.0, kNull, kNull, kInfinity})->isUnique());
    EXPECT_FALSE(makeColumn(type, {0.0, -0.0})->isUnique());
    EXPECT_FALSE(makeColumn(type, {kNan, -kNan})->isUnique());
  }
}

TEST(ColumnTest, ADictionaryIsSortedAsUnsignedBytes) {
  const std::string nul("a\0", 2);
  const ColumnPtr column = checked(TypeId::Varchar, {"é", "b", kNull, "", nul, "a", "b"});
  expectHolds(*column->dictionary(), {"", "a", nul, "b", "é"});
  EXPECT_EQ(column->statistics().distinct, 5);
  EXPECT_FALSE(column->isUnique());
  EXPECT_TRUE(column->dictionary()->isUnique());
}

TEST(ColumnTest, StringsThatDifferInOneByteAreToldApart) {
  Values values;
  for (size_t size = 0; size < 60; ++size) {
    for (size_t changed = 0; changed <= size; ++changed) {
      std::string text(size, '\0');
      if (changed < size) text[changed] = 'x';
      values.insert(values.end(), 5, text);
    }
  }
  EXPECT_EQ(checked(TypeId::Varchar, values)->dictionary()->rows(), values.size() / 5);
}

TEST(ColumnTest, StringsGetADictionaryWhenItPays) {
  const auto cycle = [](size_t rows, int64_t period) {
    return checked(TypeId::Varchar, generate(rows, [period](int64_t i) {
                     return i % 9973 == 1 ? kNull : Scalar(concat("key ", i % period));
                   }));
  };
  EXPECT_EQ(cycle(kManyRows, 7)->encoding().width, 1);
  EXPECT_EQ(cycle(kManyRows, 30'000)->dictionary()->rows(), 30'000);
  EXPECT_EQ(cycle(70'000, 70'000)->encoding().width, 4);

  const ColumnPtr flat = cycle(kManyRows, 100'000);
  EXPECT_EQ(flat->encoding().kind, Kind::Flat);
  EXPECT_NEAR(flat->statistics().distinct, 100'000, 3000);
  EXPECT_FALSE(flat->isUnique());
}

TEST(ColumnTest, AFlatColumnTakesInSegmentsWithADictionaryOrNoValue) {
  const ColumnPtr column = checked(TypeId::Varchar, generate(3 * 65536 + 9, [](int64_t i) {
                                     if (i / 65536 == 1 || i % 50 == 0) return kNull;
                                     return Scalar(concat("ü", i < 65536 ? i % 3 : i));
                                   }));
  EXPECT_EQ(column->encoding().kind, Kind::Flat);
}

TEST(ColumnTest, CountsDistinctValues) {
  const auto count = [](size_t rows, const std::function<Scalar(int64_t)>& valueAt) {
    return makeColumn(TypeId::Int64, generate(rows, valueAt))->statistics().distinct;
  };
  EXPECT_EQ(count(300'000, [](int64_t i) { return integer(i / 3); }), 100'000);
  EXPECT_EQ(count(kManyRows, [](int64_t i) { return integer(i * 7 % 50'021); }), 50'021);
  for (const int64_t distinct : {10, 1000, 20'000, 45'000, 55'000, 120'000}) {
    EXPECT_NEAR(count(distinct + 500, [=](int64_t i) { return integer(scrambled(i % distinct)); }),
                distinct, 0.035 * distinct);
    EXPECT_NEAR(
        count(distinct + 500, [=](int64_t i) { return integer(i % distinct * (i % distinct)); }),
        distinct, 0.035 * distinct);
  }
}

TEST(ColumnTest, ALongColumnIsReadUntilItsValuesRepeat) {
  constexpr uint64_t kRows = 17'000'000;
  ThreadPool pool(2);
  const StopToken never;
  const Segment column{
      .rows = kRows, .encoding = {Kind::Integer, 4}, .values = allocateHost(4 * kRows).owner};
  const auto estimate = [&](const auto& valueAt) {
    auto* values = static_cast<uint32_t*>(column.values.get());
    for (uint32_t row = 0; row < kRows; ++row) values[row] = valueAt(row);
    return estimateDistinct(std::array{&column}, {pool, never});
  };
  EXPECT_NEAR(estimate([](uint32_t row) { return row % 50'021; }), 50'021, 1500);
  EXPECT_NEAR(estimate([](uint32_t row) { return row / 17; }), 1'000'000, 30'000);
}

TEST(ColumnTest, OneRepeatDisprovesUniqueness) {
  const std::vector<std::pair<Type, std::function<Scalar(int64_t)>>> kinds{
      {TypeId::Int64, [](int64_t i) { return integer(-i * 40 + i % 3); }},
      {TypeId::Int64, [](int64_t i) { return integer(scrambled(i)); }},
      {TypeId::Int128, [](int64_t i) { return integer(Int128{scrambled(i)} << 40); }},
      {TypeId::Double, [](int64_t i) { return static_cast<double>(i) / 4; }},
      {TypeId::Varchar, [](int64_t i) { return concat("name ", i); }}};
  for (const auto& [type, valueAt] : kinds) {
    Values values = generate(270'000, valueAt);
    values[5] = values[6] = kNull;
    EXPECT_TRUE(makeColumn(type, values)->isUnique()) << type.name();
    values.back() = values.front();
    EXPECT_FALSE(makeColumn(type, values)->isUnique()) << type.name();
  }
  EXPECT_FALSE(makeColumn(TypeId::Interval, integers({1, Int128{30} << 32}))->isUnique());
}

TEST(ColumnTest, SequentialMeansNoGapAndNoRepeat) {
  const auto sequential = [](const Values& values) {
    return checked(TypeId::Int32, values)->statistics().sequential;
  };
  EXPECT_TRUE(sequential(integers({-1, 0, 1})));
  EXPECT_TRUE(sequential(integers({9})));
  EXPECT_FALSE(sequential(integers({1, 1, 3})));
  EXPECT_FALSE(sequential(integers({1, 3, 2})));
  EXPECT_FALSE(sequential(integers({1000, 2000, 3000})));
  EXPECT_FALSE(sequential({integer(0), kNull, integer(2)}));
  // The only step down lies between two threads' shares.
  EXPECT_FALSE(sequential(generate(262'150, [](int64_t i) { return integer(i % 262'144); })));
}

TEST(ColumnTest, TheRankIndexFindsEveryRowAndNothingElse) {
  const auto device = openCpu();
  for (const int64_t step : {1, 20}) {
    const auto valueAt = [step](int64_t i) { return step * (i * 3 + i % 2) + 40; };
    const size_t rows = step == 1 ? 1000 : 150'000;
    const ColumnPtr column =
        makeColumn(TypeId::Int64, generate(rows, [&](int64_t i) { return integer(valueAt(i)); }));
    ASSERT_TRUE(column->hasRankIndex());
    const DeviceMemory index = column->rankIndexOn(*device, StopToken());
    const auto* words = static_cast<const uint64_t*>(index.owner.get());
    size_t present = 0;
    for (size_t i = 0; i < index.bytes / 8; ++i) present += std::popcount(words[i] << 32);
    EXPECT_EQ(present, rows);
    for (int64_t row = 0; std::cmp_less(row, rows); ++row) {
      const int64_t k = valueAt(row) - valueAt(0);
      const uint64_t word = words[k / 32];
      ASSERT_EQ(word >> (k % 32) & 1, 1);
      ASSERT_EQ((word >> 32) + std::popcount(word & ((1ULL << (k % 32)) - 1)), row);
    }
  }
  for (const Values& values : {integers({1, 2}), integers({1, 1, 5}), integers({1, 900})}) {
    EXPECT_FALSE(makeColumn(TypeId::Int32, values)->hasRankIndex());
  }
}

TEST(ColumnTest, RefusesValuesOfAnotherType) {
  EXPECT_THROW(makeColumn(TypeId::Int8, integers({128})), InputError);
  EXPECT_THROW(makeColumn(TypeId::Int8, {"1"}), InputError);
  EXPECT_THROW(makeColumn(Type::other("UUID"), {}), UnsupportedError);
}

RawArray arrayOf(const Values& values, bool isText) {
  std::string valid;
  std::vector<std::string> texts;
  std::vector<int64_t> numbers;
  for (const Scalar& value : values) {
    valid += isNull(value) ? '0' : '1';
    if (isText) {
      texts.push_back(isNull(value) ? "garbage\xff" : std::get<std::string>(value));
    } else {
      numbers.push_back(isNull(value) ? INT64_MIN : static_cast<int64_t>(std::get<Int128>(value)));
    }
  }
  return isText ? strings(texts, valid) : fixed("l", numbers, valid);
}

/// Appends one run after another, checking each version, and returns the last.
ColumnPtr appendAll(const std::vector<Values>& runs, bool isText) {
  TablePtr table;
  Values all;
  for (const Values& run : runs) {
    const auto source = sourceOf({arrayOf(run, isText)});
    table = table ? table->appended(source) : std::make_shared<Table>("t", source);
    all.insert(all.end(), run.begin(), run.end());
    expectHolds(*loadFirst(*table), all);
  }
  return table->column(0);
}

TEST(ColumnTest, AppendingRecodesIntegers) {
  const std::vector<Values> runs{
      {kNull}, integers({100, 200}), {}, {integer(5000), kNull}, integers({-50})};
  EXPECT_EQ(encodingOf(appendAll(runs, false)), "-50+50*u8");
}

TEST(ColumnTest, AppendingMovesStringsBetweenEncodings) {
  const Values unique = generate(132'000, [](int64_t i) { return concat(i); });
  const std::vector<Values> toFlat{{kNull}, {"m", kNull, "z"}, {"a", "m"}, unique, {kNull, "end"}};
  EXPECT_EQ(appendAll(toFlat, true)->encoding().kind, Kind::Flat);

  const Values some = generate(132'000, [](int64_t i) { return concat(i % 35'000); });
  EXPECT_EQ(appendAll({some}, true)->encoding().kind, Kind::Flat);
  EXPECT_EQ(appendAll({some, Values(20'000, "same")}, true)->dictionary()->rows(), 35'001);
}

TEST(ColumnTest, ADeviceHoldsOneCopyUntilItIsEvicted) {
  Table table("t", sourceOf({fixed<int32_t>("i", {1, 2, 7})}));
  const ColumnPtr column = loadFirst(table);
  const auto device = openCpu();
  const auto other = openCpu();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back([&] { column->arraysOn(*device, StopToken()); });
  threads.clear();
  column->arraysOn(*other, StopToken());
  const uint64_t one = other->memoryUse().current;
  EXPECT_GT(one, 0);
  EXPECT_EQ(device->memoryUse().current, one);

  ColumnArrays held = column->arraysOn(*device, StopToken());
  column->rankIndexOn(*device, StopToken());
  table.evict(*device);
  EXPECT_EQ(device->memoryUse().current, one);
  held = {};
  EXPECT_EQ(device->memoryUse().current, 0);
  EXPECT_EQ(other->memoryUse().current, one);
}

}  // namespace
}  // namespace kiln::test
