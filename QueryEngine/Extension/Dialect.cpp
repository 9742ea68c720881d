#include "QueryEngine/Extension/Dialect.h"

#include <charconv>
#include <cmath>

#include <ranges>
#include <unordered_map>

#include "duckdb/main/database.hpp"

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
  kJson = 1 << 11,
  kNested = 1 << 12,

  kNumber = kInteger | kDecimal | kFloat,
  kMoment = kDate | kTimestamp | kZoned,
  kFlat = kNested - 1,
  kAny = kFlat | kNested,
};

unsigned kindOf(const LogicalType& type) {
  using enum LogicalTypeId;
  if (type.HasAlias()) return type.IsJSONType() ? kJson : 0U;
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

/// Both round `x * 10^digits`. Where that product is a half only by its own rounding, the host goes
/// by the exact one, whose error is found here by splitting `x` in two.
std::optional<std::string> spellRound(const std::string& x, const Argument& digits) {
  constexpr int kMostDigits = 11;  // A greater power of ten would have to be split too.
  const int count = digits.value && !digits.value->IsNull() ? digits.value->GetValue<int>() : -1;
  if (count < 0 || count > kMostDigits) return std::nullopt;
  const std::string plainly = "round(" + x + ", " + digits.text + ')';
  if (std::string_view(DuckDB::LibraryVersion()) == "v2.0.0") return {plainly};  // As 1.5 does.
  const std::string power = "1e" + std::to_string(count);
  const std::string scaled = '(' + x + " * " + power + ')';
  const std::string spread = x + " * 134217729e0";
  const std::string high = '(' + spread + " - (" + spread + " - " + x + "))";
  const std::string error =
      "(" + high + " * " + power + " - " + scaled + ") + (" + x + " - " + high + ") * " + power;
  return "CASE WHEN abs(" + scaled + " - trunc(" + scaled + ")) = 0.5e0 THEN round(" + scaled +
         " + 0.25e0 * sign(" + error + ")) / " + power + " ELSE " + plainly + " END";
}

/// The host rounds a decimal of more than 53 bits once. Kiln does so only by way of its text.
std::optional<std::string> spellWideToDouble(const std::string& x, const LogicalType& type) {
  constexpr int kExactDigits = 15;
  constexpr int kGreatestExactPower = 22;
  const bool isDecimal = type.id() == LogicalTypeId::DECIMAL;
  const int scale = isDecimal ? DecimalType::GetScale(type) : 0;
  std::string plainly = typed(x, LogicalType::DOUBLE);
  if (isDecimal && DecimalType::GetWidth(type) <= kExactDigits) return plainly;
  if (scale > kGreatestExactPower) return std::nullopt;
  const std::string ifBelow = " WHEN abs(" + plainly + ") < 9e";
  // Past 64 bits, it rounds a whole number twice.
  const std::string wide = typed(typed(x, LogicalType::VARCHAR), LogicalType::DOUBLE);
  return "CASE WHEN abs(" + plainly + ") >= 9e" + std::to_string(kExactDigits - scale) + " THEN " +
         (scale > 0
              ? wide
              : "CASE" + ifBelow + "18 THEN " + wide + " ELSE error('A number is too wide') END") +
         " ELSE " + plainly + " END";
}

/// Whether a format for `strftime` has only the common fields.
bool isPlainFormat(std::string_view format) {
  for (size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%', at + 2)) {
    if (format.find_first_of("%YymdHIMSfpaAbBj", at + 1) != at + 1) return false;
  }
  return true;
}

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
  if (type.id() == LogicalTypeId::LIST) return spellType(ListType::GetChildType(type)) + "[]";
  if (type.id() != LogicalTypeId::STRUCT) return type.ToString();
  std::string members;
  for (const auto& [name, member] : StructType::GetChildTypes(type))
    addTo(members, quote(name.GetIdentifierName(), '"') + ' ' + spellType(member));
  return "STRUCT(" + members + ')';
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

std::string typed(const std::string& text, const LogicalType& type) {
  return "CAST(" + text + " AS " + spellType(type) + ')';
}

std::optional<std::string> spellCast(const std::string& operand, const LogicalType& from,
                                     const LogicalType& to, bool isTry) {
  const auto is = [source = kindOf(from), target = kindOf(to)](unsigned sources, unsigned targets) {
    return (source & sources) != 0 && (target & targets) != 0;
  };
  if (from == to || from.id() == LogicalTypeId::SQLNULL) return typed(operand, to);
  if (is(kDecimal, kFloat) || (from == LogicalType::HUGEINT && kindOf(to) == kFloat))
    return to == LogicalType::DOUBLE ? spellWideToDouble(operand, from) : std::nullopt;
  if (from == LogicalType::FLOAT && kindOf(to) == kDecimal) return std::nullopt;
  if (is(kBoolean | kNumber, kBoolean | kNumber)) return (isTry ? "TRY_" : "") + typed(operand, to);
  const bool isSame = is(kMoment, kMoment) || is(kTimestamp, kTime) ||
                      is(kBoolean | kNumber | kDate | kTimestamp | kTime | kJson, kText);
  return isSame && !isTry ? std::optional(typed(operand, to)) : std::nullopt;
}

bool isSameScalar(std::string_view name, const vector<LogicalType>& arguments) {
  static const Functions kScalars{
      {kNumber | kMoment | kTime | kInterval, "+ -"},
      {kNumber, "* % mod abs @ sign round floor ceil ceiling trunc"},
      {kInteger, "// & | xor << >>"},
      {kFloat,
       "/ sqrt cbrt exp pow power ^ ** ln log log10 log2 sin cos tan asin acos atan atan2 degrees "
       "radians isnan isinf isfinite to_timestamp to_seconds"},
      {kFlat, "least greatest"},
      {kMoment | kTime | kInterval,
       "year month day dayofmonth quarter decade century dayofweek weekday isodow dayofyear week "
       "weekofyear isoyear yearweek hour minute second millisecond last_day dayname monthname"},
      {kDate | kTimestamp | kTime | kInterval, "epoch"},
      {kMoment, "epoch_us"},
      {kText | kMoment, "date_trunc datetrunc date_diff datediff strftime timezone"},
      {kInterval | kMoment, "time_bucket normalized_interval"},
      {0, "date_part datepart"},  // Only as the function for a part.
      {kInteger, "make_date to_years to_months to_weeks to_days to_hours to_minutes"},
      {kText,
       "strlen upper ucase lower lcase trim ltrim rtrim || concat concat_ws prefix starts_with "
       "suffix ends_with contains position instr strpos replace ~~ !~~ ~~* !~~* like_escape "
       "not_like_escape md5 sha256 regexp_matches regexp_full_match regexp_replace "
       "ascii error"},
      {kText | kInteger, "substring substr left right lpad rpad regexp_extract"},
      {kText | kJson,
       "->> json_extract json_extract_string json_valid json_type json_keys json_array_length"},
      {kNested | kText | kInteger,
       "struct_extract list_extract array_extract length len array_length"}};
  // The host scales an interval by a fraction in another way.
  if (name == "*" && arguments.size() == 2 &&
      (kindOf(arguments[0]) | kindOf(arguments[1])) == (kInterval | kInteger)) {
    return true;
  }
  return kScalars.has(name, arguments);
}

bool isSameAggregate(std::string_view name, const vector<LogicalType>& arguments) {
  static const Functions kAggregates{
      {kAny, "count_star count first last any_value list array_agg"},
      {kFlat, "min max arg_min arg_max min_by max_by mode"},
      {kBoolean, "count_if countif bool_and bool_or"},
      {kNumber, "sum avg mean"},
      {kInteger | kFloat, "median"},
      {kInteger, "bit_and bit_or bit_xor"},
      {kFloat,
       "var_samp variance var_pop stddev_samp stddev stddev_pop covar_samp covar_pop corr "
       "regr_slope regr_intercept"},
      {kText, "string_agg group_concat listagg"}};
  // The host interpolates alike only between doubles.
  if (name == "median" &&
      (arguments[0] == LogicalType::FLOAT || arguments[0] == LogicalType::HUGEINT))
    return false;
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

std::optional<std::string> spellCall(std::string_view name, std::vector<Argument> arguments,
                                     const LogicalType& result) {
  const unsigned kind = kindOf(result);
  const auto isText = [&](size_t i) {
    return arguments[i].value && !arguments[i].value->IsNull() &&
           arguments[i].value->type() == LogicalType::VARCHAR;
  };
  if (name == "error") return "error(" + arguments[0].text + ')';
  if (name == "-" && arguments.size() == 1 && result.IsUnsigned()) return std::nullopt;
  if (name == "timezone" && (arguments.size() != 2 || !isText(0))) return std::nullopt;
  if (name == "strftime" && !(isText(1) && isPlainFormat(arguments[1].value->ToString())))
    return std::nullopt;
  if (name == "round" && arguments.size() == 2 && kind != kDecimal)
    return result == LogicalType::DOUBLE ? spellRound(arguments[0].text, arguments[1])
                                         : std::nullopt;
  if ((name == "//" || name == "%" || name == "mod") && kind != kFloat) {
    std::string& divisor = arguments[1].text;  // Kiln would give NULL, and the host may fail.
    divisor =
        "CASE WHEN " + divisor + " = 0 THEN error('A divisor is zero') ELSE " + divisor + " END";
  }
  std::string list;
  for (const Argument& argument : arguments) addTo(list, argument.text);
  return typed(quote(name, '"') + '(' + list + ')', result);
}

std::string spellAggregateCall(std::string_view name, const std::string& rest,
                               const vector<LogicalType>& arguments, const LogicalType& result) {
  constexpr int kWidestThatFits = 26;  // In a sum of a million million rows.
  std::string call = typed(quote(name, '"') + rest, result);
  if ((name != "sum" && name != "avg" && name != "mean") || kindOf(arguments[0]) != kDecimal ||
      DecimalType::GetWidth(arguments[0]) <= kWidestThatFits) {
    return call;
  }
  // The host fails where a sum has 39 digits, and Kiln only where it has 128 bits.
  return "CASE WHEN abs(CAST(sum" + rest + " AS DOUBLE)) > 9e" +
         std::to_string(37 - DecimalType::GetScale(arguments[0])) +
         " THEN error('A sum is too wide') ELSE " + call + " END";
}

}  // namespace kiln::extension
