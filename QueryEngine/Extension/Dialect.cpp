#include "QueryEngine/Extension/Dialect.h"

#include <charconv>
#include <cmath>

#include <ranges>
#include <unordered_map>

namespace kiln::extension {
namespace {

/// Families of types, as bits.
enum Kind : unsigned {
  kBoolean = 1 << 0,
  kInteger = 1 << 1,
  kDecimal = 1 << 2,
  kFloat = 1 << 3,
  kText = 1 << 4,
  kDate = 1 << 5,
  kTimestamp = 1 << 6,
  kZoned = 1 << 7,
  kTime = 1 << 8,
  kInterval = 1 << 9,
  kOpaque = 1 << 10,  ///< Stored and compared, and no more.
  kNested = 1 << 11,

  kNumber = kInteger | kDecimal | kFloat,
  kMoment = kDate | kTimestamp | kZoned,
  kFlat = kNested - 1,
  kAny = kFlat | kNested,
};

unsigned kindOf(const LogicalType& type) {
  using enum LogicalTypeId;
  if (type.HasAlias()) return 0;
  switch (type.id()) {
    case BOOLEAN:
      return kBoolean;
    case TINYINT:
    case SMALLINT:
    case INTEGER:
    case BIGINT:
    case HUGEINT:
    case UTINYINT:
    case USMALLINT:
    case UINTEGER:
    case UBIGINT:
      return kInteger;
    case DECIMAL:
      return kDecimal;
    case FLOAT:
    case DOUBLE:
      return kFloat;
    case VARCHAR:
      return StringType::GetCollation(type).empty() ? kText : 0U;
    case DATE:
      return kDate;
    case TIMESTAMP:
      return kTimestamp;
    case TIMESTAMP_TZ:
      return kZoned;
    case TIME:
      return kTime;
    case INTERVAL:
      return kInterval;
    case TIMESTAMP_SEC:
    case TIMESTAMP_MS:
    case TIMESTAMP_NS:
    case UUID:
    case BLOB:
      return kOpaque;
    case LIST:
      return kindOf(ListType::GetChildType(type)) != 0 ? kNested : 0U;
    case STRUCT: {
      const auto& members = StructType::GetChildTypes(type);
      const auto isKnown = [](const auto& member) {
        return !member.first.empty() && kindOf(member.second) != 0;
      };
      return !members.empty() && std::ranges::all_of(members, isKnown) ? kNested : 0U;
    }
    default:
      return 0;
  }
}

/// For each function, the families that its arguments may be of.
class Functions {
 public:
  Functions(std::initializer_list<std::pair<unsigned, std::string_view>> rows) {
    for (const auto& [kinds, names] : rows) {
      for (const auto name : std::views::split(names, ' '))
        kinds_.emplace(std::string_view(name.begin(), name.end()), kinds);
    }
  }

  bool has(std::string_view name, const vector<LogicalType>& arguments) const {
    const auto found = kinds_.find(name);
    return found != kinds_.end() && std::ranges::all_of(arguments, [&](const LogicalType& type) {
             return (kindOf(type) & found->second) != 0;
           });
  }

 private:
  std::unordered_map<std::string_view, unsigned> kinds_;
};

}  // namespace

void requireUsualSettings(ClientContext& context) {
  static const std::pair<const char*, std::string_view> kUsual[] = {
      {"default_collation", ""},
      {"ieee_floating_point_ops", "true"},
      {"scalar_subquery_error_on_multiple_rows", "true"},
      {"dialect_compatibility_mode", "NONE"},
      {"Calendar", "gregorian"}};
  for (const auto& [name, usual] : kUsual) {
    if (setting(context, name).ToString() != usual)
      throw Declined{std::string("the setting ") + name + " is not at its default"};
  }
}

std::string spellType(const LogicalType& type) {
  if (kindOf(type) == 0) {
    throw Declined{type.id() == LogicalTypeId::VARCHAR && !type.HasAlias()
                       ? "a text has a collation"
                       : "the type " + type.ToString() + " is left to DuckDB"};
  }
  return type.ToString();
}

std::string spellValue(const Value& value) {
  const LogicalType& type = value.type();
  if (type.id() == LogicalTypeId::SQLNULL) return "NULL";
  const std::string name = spellType(type);
  std::string text;
  if (value.IsNull()) {
    text = "NULL";
  } else if (type.id() == LogicalTypeId::LIST) {
    for (const Value& item : ListValue::GetChildren(value)) addTo(text, spellValue(item));
    text = '[' + text + ']';
  } else if (type.id() == LogicalTypeId::STRUCT) {
    throw Declined{"a constant is a struct"};
  } else if (kindOf(type) == kFloat && std::isfinite(value.GetValue<double>())) {
    char digits[32];  // Unlike the host's own text, these are right for every power of two.
    text = quote({digits, std::to_chars(digits, std::end(digits), value.GetValue<double>()).ptr},
                 '\'');
  } else {
    text = quote(value.ToString(), '\'');
  }
  return "CAST(" + text + " AS " + name + ')';
}

bool isSameCast(const LogicalType& from, const LogicalType& to, bool isTry) {
  const unsigned source = kindOf(from);
  const auto is = [&, target = kindOf(to)](unsigned sources, unsigned targets) {
    return (source & sources) != 0 && (target & targets) != 0;
  };
  if (from == to || is(kBoolean | kNumber, kBoolean | kNumber)) return true;
  if (isTry) return false;
  return is(kMoment, kMoment) || is(kTimestamp, kTime) ||
         is(kBoolean | kInteger | kDecimal | kMoment | kTime, kText);
}

bool isSameScalar(std::string_view name, const vector<LogicalType>& arguments) {
  static const Functions kScalars{
      {kNumber | kMoment | kTime | kInterval, "+ -"},
      {kNumber | kInterval, "*"},
      {kNumber, "% mod abs @ sign round floor ceil ceiling trunc"},
      {kInteger, "// & | xor"},
      {kFloat,
       "/ sqrt cbrt exp pow power ^ ** ln log log10 log2 sin cos tan asin acos atan atan2 degrees "
       "radians isnan isinf isfinite to_timestamp to_seconds"},
      {kFlat, "least greatest"},
      {kMoment | kTime | kInterval,
       "year month day dayofmonth quarter decade dayofweek weekday isodow dayofyear week "
       "weekofyear isoyear yearweek hour minute second epoch last_day dayname monthname"},
      {kText | kMoment, "date_part datepart date_trunc datetrunc date_diff datediff strftime"},
      {kInteger, "make_date to_years to_months to_weeks to_days to_hours to_minutes"},
      {kText,
       "length len strlen upper ucase lower lcase trim ltrim rtrim || concat concat_ws prefix "
       "starts_with suffix ends_with contains position instr strpos replace ~~ !~~ ~~* !~~* md5 "
       "sha256 regexp_matches regexp_full_match regexp_replace string_split str_split error"},
      {kText | kInteger, "substring substr left right lpad rpad regexp_extract"},
      {kNested | kText | kInteger, "struct_extract list_extract array_extract"}};
  return kScalars.has(name, arguments);
}

bool isSameAggregate(std::string_view name, const vector<LogicalType>& arguments) {
  static const Functions kAggregates{
      {kAny, "count_star count first last any_value list array_agg"},
      {kFlat, "min max arg_min arg_max min_by max_by mode"},
      {kBoolean, "count_if countif bool_and bool_or"},
      {kNumber, "sum avg mean median quantile_cont quantile_disc"},
      {kInteger, "bit_and bit_or bit_xor"},
      {kFloat,
       "var_samp variance var_pop stddev_samp stddev stddev_pop covar_samp covar_pop corr "
       "regr_slope regr_intercept"},
      {kText, "string_agg group_concat listagg"}};
  return kAggregates.has(name, arguments);
}

bool isSameWindow(std::string_view name) {
  static const Functions kWindows{{kAny,
                                   "row_number rank dense_rank rank_dense percent_rank cume_dist "
                                   "ntile lag lead first_value last_value nth_value"}};
  return kWindows.has(name, {});
}

bool isParquetReader(const Identifier& name) {
  return name == "read_parquet" || name == "parquet_scan";
}

bool isKnownTableFunction(const Identifier& name) {
  return isParquetReader(name) || name == "range" || name == "generate_series" || name == "unnest";
}

bool failsOnZero(std::string_view name, const LogicalType& result) {
  return (name == "//" || name == "%" || name == "mod") && kindOf(result) != kFloat;
}

}  // namespace kiln::extension
