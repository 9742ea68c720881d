#include "Tests/Differential/Tables.h"

#include <algorithm>

#include "Shared/Forced.h"
#include "Shared/Int128.h"
#include "Shared/Text.h"
#include "Tools/Results/Strings.h"

namespace kiln::differential {
namespace {

// Around a warp, a vector, a tile, a block, a batch, a launch's alignment, a morsel, a segment and
// the most rows whose strings always get a dictionary.
constexpr uint64_t kTinyRows[] = {0, 1, 2, 3, 5, 7, 8, 9, 12, 17, 20, 25, 31, 32, 33};
constexpr uint64_t kSmallRows[] = {40, 63, 64, 65, 100, 127, 128, 129, 255, 256, 257, 511, 513};
constexpr uint64_t kMediumRows[] = {1023, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097, 8193};
constexpr uint64_t kLargeRows[] = {32767, 32769, 65535, 65536, 65537, 131072, 131073};

struct IntegerType {
  const char* name;
  Int128 min;
  Int128 max;
  int scale = 0;
};

constexpr Int128 k1e18 = 1'000'000'000'000'000'000;
constexpr IntegerType kIntegers[] = {{"TINYINT", INT8_MIN, INT8_MAX},
                                     {"SMALLINT", INT16_MIN, INT16_MAX},
                                     {"INTEGER", INT32_MIN, INT32_MAX},
                                     {"INTEGER", INT32_MIN, INT32_MAX},
                                     {"BIGINT", INT64_MIN, INT64_MAX},
                                     {"BIGINT", INT64_MIN, INT64_MAX},
                                     {"UTINYINT", 0, UINT8_MAX},
                                     {"USMALLINT", 0, UINT16_MAX},
                                     {"UINTEGER", 0, UINT32_MAX},
                                     {"UBIGINT", 0, UINT64_MAX},
                                     {"HUGEINT", -k1e18* k1e18, k1e18* k1e18}};
constexpr IntegerType kDecimals[] = {{"DECIMAL(4,1)", -9999, 9999, 1},
                                     {"DECIMAL(9,2)", -999'999'999, 999'999'999, 2},
                                     {"DECIMAL(15,2)", 1 - k1e18 / 1000, k1e18 / 1000 - 1, 2},
                                     {"DECIMAL(18,4)", 1 - k1e18, k1e18 - 1, 4},
                                     {"DECIMAL(19,3)", 1 - k1e18 * 10, k1e18 * 10 - 1, 3},
                                     {"DECIMAL(38,10)", -k1e18 * 99'999, k1e18 * 99'999, 10}};

struct Formula {
  Sort sort;
  const char* type;
  const char* values;
};

/// Values that grow with `#`, or at least differ.
constexpr Formula kSeries[] = {
    {Sort::Bool, "BOOLEAN", "# % 2 = 1"},
    {Sort::Tame, "DOUBLE", "# / 4 - 3"},
    {Sort::Tame, "FLOAT", "# / 2"},
    {Sort::Real, "DOUBLE", "# / 7 - 1.1"},
    {Sort::Real, "FLOAT", "# / 10 - 0.7"},
    {Sort::Real, "DOUBLE", "pow(-1.7, # % 200 - 60)"},
    {Sort::Text, "VARCHAR", "'k' || #"},
    {Sort::Text, "VARCHAR", "# - 5"},
    {Sort::Text, "VARCHAR", "'Customer:' || lpad(#::VARCHAR, 9, '0')"},
    {Sort::Text, "VARCHAR", "repeat('ab', # % 19) || # || repeat('c', # % 3)"},
    {Sort::Text, "VARCHAR", "md5(#::VARCHAR)[1:1 + # % 32]"},
    {Sort::Text, "VARCHAR", "repeat('é日😀 ', # % 41) || #"},
    {Sort::Date, "DATE", "DATE '1969-12-25' + #::INTEGER"},
    {Sort::Date, "DATE", "DATE '1899-12-30' + 17 * #::INTEGER"},
    {Sort::Date, "DATE", "DATE '2024-02-20' + #::INTEGER"},
    {Sort::Timestamp, "TIMESTAMP",
     "TIMESTAMP '1969-12-31 23:59:58' + to_microseconds(# * 250001::BIGINT)"},
    {Sort::Timestamp, "TIMESTAMP", "TIMESTAMP '1999-12-30' + to_hours(# * 7)"},
    {Sort::Other, "TIME", "TIME '00:00:00' + to_microseconds(# * 600000001::BIGINT)"},
    {Sort::Other, "INTERVAL", "to_months((# // 7)::INTEGER) + to_hours(# % 7)"},
    {Sort::Other, "TIMESTAMP_S", "TIMESTAMP '1969-12-31 23:00:00' + to_minutes(#)"},
    {Sort::Other, "TIMESTAMP_NS", "make_timestamp_ns(# * 1001 - 5000)"},
};

/// The same, of the types beyond numbers, text and local times.
constexpr Formula kRichSeries[] = {
    {Sort::Zoned, "TIMESTAMPTZ", "to_timestamp(# * 3600 - 7200)"},
    {Sort::Zoned, "TIMESTAMPTZ", "to_timestamp(1710043200 + # * 899.5)"},
    {Sort::Zoned, "TIMESTAMPTZ",
     "to_timestamp(1698535800 + # % 20000 * 604800::BIGINT - # % 5 * 1800)"},
    {Sort::Uuid, "UUID", "md5(#::VARCHAR)"},
    {Sort::Blob, "BLOB", "unhex(repeat('00', # % 3) || hex(#) || repeat('FF01', # % 11))"},
    {Sort::Json, "JSON",
     "json_object('a', # % 100, 'b', if(# % 3 > 0, 'k' || # || '\"é', NULL), 'l', range(# % 4), "
     "'o', "
     "json_object('a', # / 4, 'c', # % 2 = 0))"},
    {Sort::Json, "JSON",
     "[' [1, \"a\\u00e9\" , {\"a\": ' || # || '} ] ', '\"k' || # || '\"', #::VARCHAR, 'null', "
     "'{\"b\":{}}'][1 + # % 5]"},
    {Sort::Ints, "BIGINT[]",
     "list_transform(range(# % 5), lambda e: nullif((# + e * e) % 200 - 3, 4))"},
    {Sort::Ints, "BIGINT[]", "range(# % 7, # % 23)"},
    {Sort::Texts, "VARCHAR[]",
     "list_transform(range(# % 4), lambda e: nullif('k' || (# // (e + 1)), 'k1'))"},
    {Sort::Texts, "VARCHAR[]", "string_split(repeat('é日 ab', # % 6) || #, ' ')"},
    {Sort::Pair, "STRUCT(n BIGINT, t VARCHAR)", "(nullif(# % 50, 2), nullif('k' || # // 2, 'k3'))"},
    {Sort::Pairs, "STRUCT(n BIGINT, t VARCHAR)[]",
     "list_transform(range(# % 4), lambda e: if(# % 7 <> e, (nullif(e + # % 9, 3), repeat('ab', e) "
     "|| #), NULL))"},
    {Sort::Map, "MAP(VARCHAR, BIGINT)",
     "map(['a', 'k1', 'ab'][1:# % 4], [# % 300, NULL, 1][1:# % 4])"},
    {Sort::Other, "DOUBLE[2]", "[# / 4, -1]"},
    {Sort::Other, "STRUCT(d DATE, l DECIMAL(9,2)[][])",
     "(DATE '2020-01-01' + #::INTEGER, [[# % 3], [], NULL][1:# % 5])"},
};

/// Values on edges, between commas.
constexpr Formula kPools[] = {
    {Sort::Small, "TINYINT", "-128,-127,-1,0,1,126,127"},
    {Sort::Int, "INTEGER", "-2147483648,-32769,-129,-1,0,1,255,256,65535,65536,2147483647"},
    {Sort::Int, "BIGINT",
     "-9223372036854775808,-2147483649,-1,0,1,2147483648,4294967295,4294967296,9007199254740993,"
     "9223372036854775807"},
    {Sort::Int, "UBIGINT", "0,1,9223372036854775807,9223372036854775808,18446744073709551615"},
    {Sort::Huge, "HUGEINT",
     "-170141183460469231731687303715884105727,-18446744073709551616,-1,0,1,18446744073709551616,"
     "170141183460469231731687303715884105727"},
    {Sort::Money, "DECIMAL(9,3)", "-999999.999,-2.5,-0.5,-0.001,0,0.005,0.5,1.5,2.5,999999.999"},
    {Sort::Other, "DECIMAL(38,5)",
     "-999999999999999999999999999999999.99999,-0.00001,0,1,999999999999999999999999999999999."
     "99999"},
    {Sort::Tame, "DOUBLE", "-inf,-1.5,-0.0,0.0,0.25,2.5,inf,nan"},
    {Sort::Tame, "FLOAT", "-0.0,0.0,nan,1,-0.5"},
    {Sort::Real, "DOUBLE",
     "-1.7976931348623157e308,-9223372036854775808,-0.0,0.0,5e-324,0.1,0.5,1.5,2147483647,"
     "9007199254740992,1e19,1.7976931348623157e308,inf,nan,-nan"},
    {Sort::Real, "FLOAT", "-3.4028235e38,-0.0,0.0,1e-45,0.1,16777216,3.4028235e38,-inf,nan"},
    {Sort::Text, "VARCHAR", ",a,A,ab,abc,b, a ,%,_,a%b,it's,12,-7,1.5,true,2020-02-29,NULL"},
    {Sort::Text, "VARCHAR", ",e,é,É,ß,日本,日本語,😀,a😀b,\x7f,z"},
    {Sort::Text, "VARCHAR",
     "abcdefg,abcdefgh,abcdefghi,abcdefghijkl,abcdefghijklm,abcdefghijklmnop,abcdefghijklmnopq,"
     "abcdefghijklmnopqrstuvwx,abcdefghijklmnopqrstuvwxy,abcdefghijklmnopqrstuvwxz"},
    {Sort::Date, "DATE",
     "0001-01-01,1582-10-10,1900-02-28,1969-12-31,1970-01-01,2000-02-29,2021-01-03,2024-12-30,"
     "9999-12-31"},
    {Sort::Other, "DATE", "-infinity,0044-03-15 (BC),1970-01-01,200000-01-31,infinity"},
    {Sort::Timestamp, "TIMESTAMP",
     "0001-01-01,1969-12-31 23:59:59.999999,1970-01-01,2000-01-31 12:00:00.5,2038-01-19 03:14:08"},
    {Sort::Other, "TIMESTAMP", "-infinity,1969-12-31 23:59:59.999999,1970-01-01,infinity"},
    {Sort::Other, "ENUM('low', 'mid', 'high', '')", "low,mid,high,"},
};

/// The values that some columns draw from.
struct Domain {
  std::string at(const std::string& position) const {
    std::string sql;
    for (const char c : formula) sql += c == '#' ? position : concat(c);
    return sql;
  }

  Sort sort;
  uint64_t size;
  std::string formula;  ///< Of the position `#`.
  std::vector<std::string> samples;
};

std::string decimalText(Int128 value, int scale) {
  std::string digits = toString(value < 0 ? -value : value);
  if (scale > 0) {
    digits.insert(0, std::max(0, scale + 1 - static_cast<int>(digits.size())), '0');
    digits.insert(digits.size() - scale, ".");
  }
  return (value < 0 ? "-" : "") + digits;
}

Sort sortOf(const IntegerType& type, Int128 magnitude) {
  if (type.scale > 0) {
    for (int i = 0; i < type.scale; ++i) magnitude /= 10;
    return magnitude < 10'000'000 && type.scale <= 4 ? Sort::Money : Sort::Decimal;
  }
  return magnitude <= 30'000 ? Sort::Small : magnitude <= UINT64_MAX ? Sort::Int : Sort::Huge;
}

class TableGenerator {
 public:
  explicit TableGenerator(Random random) : random_(random) {}

  Case generate() {
    const bool isLarge = random_.percent(10);
    sizes_ = {isLarge ? random_.pick(kLargeRows) : random_.pick(kMediumRows),
              isLarge && random_.percent(50) ? random_.pick(kMediumRows) : random_.pick(kSmallRows),
              random_.percent(70) ? random_.pick(kSmallRows) : random_.pick(kTinyRows),
              random_.pick(kTinyRows)};
    keys_.push_back(integers(random_.pick(kIntegers), random_.pick(sizes_) + 1));
    keys_.push_back(integers(random_.pick(kIntegers), random_.pick({3, 10, 30})));
    keys_.push_back(anyDomain(random_.pick(sizes_) + 1));
    keys_.push_back(series(Sort::Text, random_.pick(sizes_) + 1));

    Case result;
    result.timeZone = random_.pick(
        {"UTC", "America/New_York", "Asia/Kathmandu", "Europe/Berlin", "Australia/Lord_Howe"});
    for (const uint64_t count : sizes_) result.tables.push_back(table(result.tables.size(), count));
    const int chance = random_.pick({0, 0, 15, 40});
    for (const std::string_view name : kForcedNames) {
      if (name == "strict_loads") continue;
      if (random_.percent(chance)) result.forced += concat(result.forced.empty() ? "" : " ", name);
    }
    return result;
  }

 private:
  /// Evenly spaced, and often against an end of the type or spanning just what a width holds.
  Domain integers(const IntegerType& type, uint64_t wanted) {
    const Int128 room = type.max - type.min;
    const Int128 last = std::min<Int128>(wanted - 1, room);
    const Int128 edge = (Int128{1} << random_.pick({8, 16, 31, 32, 63, 64})) - random_.below(2);
    Int128 step = random_.pick<Int128>({1, 1, 1, 1, 2, 3, 100, 4096, 1'000'003});
    Int128 span = step * last;
    if (last > 0 && (span > room || (random_.percent(25) && edge >= last))) {
      span = std::min(edge < last ? room : edge, room);
      step = span / last;
    }
    const Int128 base = std::clamp<Int128>(
        random_.pick<Int128>({0, 0, 1, 1, -span / 2, -span / 2, 1000, type.min, type.max}),
        type.min, type.max - span);

    std::string value = concat(toString(base), " + ", toString(step), "::HUGEINT * #");
    if (span != step * last) {
      value += concat(" + (# = ", toString(last), ")::HUGEINT * ", toString(span - step * last));
    }
    if (type.scale > 0) value = concat('(', value, ")::DECIMAL(38) * ", decimalText(1, type.scale));
    Domain domain{sortOf(type, std::max(-base, base + span)), static_cast<uint64_t>(last) + 1,
                  concat('(', value, ")::", type.name)};
    for (const Int128 sample :
         {base, base + span, base - 1, base + span + 1, base + step, base + last / 2 * step,
          base + last / 3 * step + 1, base + last / 4 * step, base + (last - last / 4) * step}) {
      domain.samples.push_back(decimalText(sample, type.scale));
    }
    return domain;
  }

  Domain series(std::optional<Sort> sort, uint64_t size) {
    Formula formula = random_.pick(kSeries);
    while (sort && formula.sort != sort) formula = random_.pick(kSeries);
    return seriesOf(formula, formula.sort == Sort::Bool ? 2 : size);
  }

  static Domain seriesOf(const Formula& formula, uint64_t size) {
    Domain domain{formula.sort, size, concat('(', formula.values, ")::", formula.type)};
    for (const uint64_t position : {uint64_t{0}, size / 4, size / 3, size / 2, size - 1, size}) {
      domain.samples.push_back(domain.at(std::to_string(position)));
    }
    return domain;
  }

  Domain pool() {
    const Formula& formula = random_.pick(kPools);
    Domain domain{formula.sort};
    std::string list;
    const int chance = random_.pick({100, 100, 50});
    for (const std::string& value : tools::split(formula.values, ',')) {
      domain.samples.push_back(concat(tools::enclosed(value, '\''), "::", formula.type));
      if (!list.empty() && !random_.percent(chance)) continue;
      list += concat(list.empty() ? "" : ", ", tools::enclosed(value, '\''));
      ++domain.size;
    }
    domain.formula = concat('[', list, "][1 + #]::", formula.type);
    return domain;
  }

  Domain anyDomain(uint64_t size) {
    const int choice = random_.between(0, 99);
    if (choice < 15) return integers(random_.pick(kIntegers), size);
    if (choice < 30) return integers(random_.pick(kDecimals), size);
    if (choice < 42) return seriesOf(random_.pick(kRichSeries), size);
    return choice < 72 ? series(std::nullopt, size) : pool();
  }

  std::string noise(uint64_t end) {
    return concat("(hash(i + ", random_.below(1'000'000), ") % ", end, ")::BIGINT");
  }

  /// For each row a position below `size`, and about the most rows that share one.
  std::pair<std::string, double> positions(uint64_t rows, uint64_t size) {
    const uint64_t even = (rows + size - 1) / size + (rows == 0 ? 1 : 0);
    const std::string sorted = concat("(i // ", even, ')');
    switch (random_.below(10)) {
      case 0:
      case 1:
        return {sorted, even};
      case 2:
        return {concat('(', size - 1, " - ", sorted, ')'), even};
      case 3:  // Sorted, with gaps.
        return {concat("(i * ", size, " // ", rows + 1, ')'), even + 1};
      case 4:  // Sorted, but for one row.
        return {
            concat("if(i = ", random_.pick({rows - rows / 2, rows - (rows > 0), rows & ~1023UL}),
                   ", 0, ", sorted, ')'),
            even + 1};
      case 5:
        return {concat("(i * 7919 % ", size, ')'), even};
      case 6:
        return {concat("if(", noise(10), " < 8, ", size / 2, ", ", noise(size), ')'), rows};
      default:
        return {noise(size), even + 2};
    }
  }

  std::string withNulls(const std::string& formula, uint64_t rows) {
    const int choice = random_.between(0, 99);
    if (choice < 55 || formula.ends_with("[2]")) return formula;  // DuckDB has no CASE of ARRAYs.
    const std::string present =
        choice < 58   ? "false"
        : choice < 64 ? concat("i <> ", random_.pick({0UL, rows - (rows > 0)}))
        : choice < 70 ? concat("i >= ", rows / 2)
                      : concat(noise(10), " >= ", random_.pick({1, 1, 3, 9}));
    return concat("CASE WHEN ", present, " THEN ", formula, " END");
  }

  TableRecipe table(size_t number, uint64_t rows) {
    TableRecipe table{.name = concat('t', number), .endRow = rows};
    const auto name = [&] { return concat(static_cast<char>('a' + number), table.columns.size()); };
    const auto add = [&](const Domain& domain, int domainNumber) {
      const auto [position, repeats] = positions(rows, domain.size);
      table.formulas.push_back(withNulls(domain.at(position), rows));
      table.columns.push_back({name(), domain.sort, domain.samples, domainNumber, repeats});
    };

    table.formulas.emplace_back(random_.pick({"i", "i::INTEGER", "i + 1", "i * 2", "xor(i, 5)"}));
    table.columns.push_back(
        {name(),
         rows < 15'000 ? Sort::Small : Sort::Int,
         {"0", "1", "7", concat(rows / 2), concat(rows - rows / 8), concat(rows)},
         static_cast<int>(keys_.size()),
         1});
    for (size_t key = 0; key < keys_.size(); ++key) add(keys_[key], static_cast<int>(key));
    add(integers({"INTEGER", -200, 200}, random_.pick({2, 5, 40})), static_cast<int>(keys_.size()));
    add({Sort::Int, random_.pick(sizes_) + 2, "(#)::INTEGER", table.columns[0].samples},
        static_cast<int>(keys_.size()));  // A foreign key.
    add(integers({"DECIMAL(12,2)", -99'999'999, 99'999'999, 2}, 1000), -1);
    add(series(random_.pick({Sort::Date, Sort::Timestamp}), random_.pick({5, 400, 3000})), -1);
    for (int i = 0; i < 5; ++i) {
      add(anyDomain(random_.pick<uint64_t>({1, 2, 4, 10, 50, 256, 257, rows / 4 + 1, rows + 1})),
          -1);
    }
    for (int i = 0; i < 3; ++i)
      add(seriesOf(random_.pick(kRichSeries), random_.pick<uint64_t>({4, 50, rows + 1})), -1);
    if (random_.percent(30)) saveAsParquet(table);
    return table;
  }

  void saveAsParquet(TableRecipe& table) {
    for (const std::string& formula : table.formulas) {  // DuckDB would write these as DOUBLE.
      if (formula.ends_with("HUGEINT") || formula.ends_with("HUGEINT END")) return;
    }
    table.name[0] = 'p';
    table.parquetOptions =
        concat("COMPRESSION ", random_.pick({"snappy", "zstd", "uncompressed", "gzip"}));
    table.parquetOptions += random_.pick({"", ", ROW_GROUP_SIZE 2048", ", ROW_GROUP_SIZE 70000"});
    table.parquetOptions +=
        random_.pick({"", "", ", PARQUET_VERSION v2", ", DICTIONARY_SIZE_LIMIT 0"});
  }

  Random random_;
  std::vector<uint64_t> sizes_;  ///< The rows of each table.
  std::vector<Domain> keys_;     ///< Every table has a column of each.
};

}  // namespace

Case generateTables(Random random) { return TableGenerator(random).generate(); }

}  // namespace kiln::differential
