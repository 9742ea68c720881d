#include <cmath>

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Substrait/Call.h"
#include "QueryEngine/Plan/TypeSignature.h"

namespace kiln::substrait {
namespace {

constexpr size_t kAny = SIZE_MAX;

ExprPtr real(double value) { return literal(value, TypeId::Double); }
ExprPtr words(std::string text) { return literal(std::move(text), TypeId::Varchar); }
ExprPtr isNullValue(const ExprPtr& value) { return op("is_null", {value}); }
bool isNullLiteral(const ExprPtr& value) { return value->isLiteral() && isNull(value->value); }

// Logic and comparisons.

ExprPtr logic(Call& call) { return junction(call.name, call.args); }
ExprPtr andNot(Call& call) { return op("and", {call.args[0], op("not", {call.args[1]})}); }
ExprPtr notNull(Call& call) { return op("not", {isNullValue(call.args[0])}); }

ExprPtr truthTest(Call& call) {
  const ExprPtr truth = literal(Int128{call.name.ends_with("true") ? 1 : 0}, TypeId::Boolean);
  return op(call.name.starts_with("is_not") ? "is_distinct" : "not_distinct",
            {call.args[0], truth});
}

/// NULL if any of the arguments is.
ExprPtr strictly(const Call& call, const ExprPtr& value) {
  Exprs tests;
  for (const ExprPtr& arg : call.args) {
    if (!arg->isLiteral() || isNull(arg->value)) tests.push_back(isNullValue(arg));
  }
  return tests.empty() ? value : unless(junction("or", tests), literal({}, value->type), value);
}

ExprPtr between(Call& call) {
  const Exprs& args = call.args;
  const ExprPtr within = op("and", {op(">=", {args[0], args[1]}), op("<=", {args[0], args[2]})});
  const auto isValue = [](const ExprPtr& bound) {
    return bound->isLiteral() && !isNull(bound->value);
  };
  return isValue(args[1]) && isValue(args[2]) ? within : strictly(call, within);
}

ExprPtr nullIf(Call& call) {
  return unless(op("=", call.args), literal({}, call.args[0]->type), call.args[0]);
}

ExprPtr extreme(Call& call) {
  const ExprPtr value = op(call.name, call.args);
  return call.isDataFusion ? value : strictly(call, value);
}

// Numbers.

ExprPtr signChange(Call& call) {
  const ExprPtr& value = call.args[0];
  const std::string function = call.name == "abs" ? "abs" : "-";
  if (!value->type.isInteger()) return op(function, {value});
  return narrowed(call, op(function, {castTo(value, TypeId::Int128)}), value->type);
}

ExprPtr sign(Call& call) {
  const ExprPtr& value = call.args[0];
  const ExprPtr result = op("sign", {value});
  if (!value->type.isFloating())
    return value->type.isInteger() ? castTo(result, value->type) : result;
  return unless(op("isnan", {value}), value, castTo(result, value->type));
}

ExprPtr shift(Call& call) {
  const Type& type = call.args[0]->type;
  if (!type.isInteger()) call.unsupported();
  const ExprPtr count = castTo(call.args[1], TypeId::UInt64);
  const ExprPtr factor = castTo(op("<<", {number(1, TypeId::UInt64), count}), TypeId::Int128);
  const ExprPtr value = castTo(call.args[0], TypeId::Int128);
  if (call.name.ends_with("left")) return wrapped(op("*", {value, factor}), type);
  if (call.name.ends_with("right")) {
    const int bits = bitWidth(type.range().span()) - (type.range().min < 0 ? 1 : 0);
    const ExprPtr most = number(bits, TypeId::UInt64);
    return op(">>", {call.args[0], castTo(unless(op(">", {count, most}), most, count), type)});
  }
  const ExprPtr mask = number(static_cast<Int128>(type.range().span()), TypeId::Int128);
  return wrapped(op("//", {op("&", {value, mask}), factor}), type);
}

/// Kiln's functions take a DOUBLE, and Substrait's give an fp32 for one.
ExprPtr likeArgument(const Call& call, const ExprPtr& value) {
  return call.args[0]->type == TypeId::Float ? castTo(value, TypeId::Float) : value;
}

/// `value` where `isOutside` is not TRUE. Kiln's own function fails there.
ExprPtr inDomain(std::string_view behaviour, const ExprPtr& isOutside, const ExprPtr& value) {
  if (behaviour == "error") return value;
  const ExprPtr instead = behaviour == "null" ? literal({}, TypeId::Double)
                                              : real(behaviour == "nan" ? NAN : -HUGE_VAL);
  return unless(isOutside, instead, value);
}

ExprPtr maths(Call& call) {
  const ExprPtr x = castTo(call.args[0], TypeId::Double);
  ExprPtr value = op(call.name, call.args);
  if (call.name == "sqrt" || call.name == "asin" || call.name == "acos") {
    const ExprPtr isOutside =
        call.name == "sqrt" ? op("<", {x, real(0)}) : op(">", {op("abs", {x}), real(1)});
    const bool isDecimal = call.args[0]->type.id() == TypeId::Decimal;  // It has no NaN.
    if (!isDecimal)
      value = inDomain(call.option("on_domain_error", {"nan", "error"}), isOutside, value);
  } else if (call.name == "sin" || call.name == "cos" || call.name == "tan") {
    value = inDomain("nan", op("isinf", {x}), value);
  } else if (call.name == "atan2") {
    call.option("on_domain_error", {"nan"});
  }
  return likeArgument(call, value);
}

ExprPtr logarithm(Call& call) {
  const auto of = [&](const std::string& function, const ExprPtr& argument) {
    const ExprPtr x = castTo(argument, TypeId::Double);
    const ExprPtr value = inDomain(call.option("on_log_zero", {"minus_infinity", "nan", "error"}),
                                   op("=", {x, real(0)}), op(function, {x}));
    return inDomain(call.option("on_domain_error", {"nan", "null", "error"}), op("<", {x, real(0)}),
                    value);
  };
  if (call.args.size() == 2)
    return likeArgument(call, op("/", {of("ln", call.args[0]), of("ln", call.args[1])}));
  return likeArgument(call, of(call.name == "logb" ? "log10" : call.name, call.args[0]));
}

ExprPtr power(Call& call) {
  const ExprPtr value = op("pow", call.args);
  const bool isWhole = call.declared
                           ? call.declared->isInteger()
                           : call.args[0]->type.isInteger() && call.args[1]->type.isInteger();
  if (!isWhole) {
    call.option("complex_number_result", {"nan"});
    return likeArgument(call, value);
  }
  return unless(
      op(">", {op("abs", {value}), real(0x1p53)}),
      failure("Overflow in a power of integers, which may be at most 2^53", TypeId::Int64),
      converted(value, TypeId::Int64));
}

ExprPtr toWhole(Call& call) {
  const Type& type = call.args[0]->type;
  if (type.isInteger()) return call.args[0];
  const ExprPtr value = op(call.name, call.args);
  return type.isFloating()
             ? value
             : castTo(value, Type::decimal(std::min(type.precision() - type.scale() + 1, 38), 0));
}

ExprPtr rounded(Call& call) {
  const std::string_view rounding = call.option("rounding", {"tie_away_from_zero", "truncate"});
  const ExprPtr digits =
      call.args.size() == 2 ? castTo(call.args[1], TypeId::Int32) : number(0, TypeId::Int32);
  const Type& type = call.args[0]->type;
  if (type.id() != TypeId::Decimal)
    return op(rounding == "truncate" ? "trunc" : "round", {call.args[0], digits});
  const Type wider = Type::decimal(std::min(type.precision() + 1, 38), type.scale());
  const ExprPtr value =
      op(rounding == "truncate" ? "trunc" : "round", {castTo(call.args[0], wider), digits});
  return call.declared ? value : castTo(value, wider);
}

// Dates and times.

/// The time on the clocks of a zone, in microseconds.
ExprPtr localTime(const ExprPtr& moment, const ExprPtr& zone) {
  if (moment->type == TypeId::TimestampTz)
    return op("timezone", {zone ? zone : words("UTC"), moment});
  return moment->type.isTimestamp() ? converted(moment, TypeId::Timestamp) : moment;
}

ExprPtr numbersOrTimes(Call& call) {
  const Exprs& args = call.args;
  if (args.size() == 2 && args[0]->type.isNumeric() && args[1]->type.isNumeric())
    return arithmetic(call);
  for (const ExprPtr& arg : args) {
    if (arg->type == TypeId::TimestampNs) call.unsupported();  // Kiln would work in microseconds.
  }
  if (call.name == "multiply") return op("*", args);
  const std::string symbol = call.name == "add" ? "+" : "-";
  if (args[0]->type != TypeId::TimestampTz || args[1]->type != TypeId::Interval)
    return op(symbol, args);
  const ExprPtr zone = args.size() == 3 ? args[2] : words("UTC");
  return op("timezone", {zone, op(symbol, {localTime(args[0], zone), args[1]})});
}

ExprPtr extract(Call& call) {
  struct Part {
    const char* function;
    int first = -1;  ///< If it takes an argument that says where to count from: where Kiln does.
  };
  static const std::map<std::string_view, Part> kParts{{"year", {"year"}},
                                                       {"iso_year", {"isoyear"}},
                                                       {"quarter", {"quarter", 1}},
                                                       {"month", {"month", 1}},
                                                       {"day", {"day", 1}},
                                                       {"day_of_year", {"dayofyear", 1}},
                                                       {"iso_week", {"week", 1}},
                                                       {"monday_day_of_week", {"isodow", 1}},
                                                       {"hour", {"hour"}},
                                                       {"sunday_day_of_week", {"dayofweek", 0}},
                                                       {"minute", {"minute"}},
                                                       {"second", {"second"}},
                                                       {"millisecond", {"millisecond"}},
                                                       {"microsecond", {"microsecond"}},
                                                       {"subsecond", {"microsecond"}}};
  if (call.words.empty() || call.words.size() > 2) call.unsupported();
  const std::string& word = call.words[0];
  if (word == "unix_time")
    return castTo(op("floor", {op("epoch", {localTime(call.args[0], nullptr)})}), TypeId::Int64);
  const auto part = kParts.find(word);
  if (part == kParts.end()) call.unsupported();
  const auto [function, first] = part->second;
  const ExprPtr value =
      op(function, {localTime(call.args[0], call.args.size() == 2 ? call.args[1] : nullptr)});
  if (word.ends_with("second") && word != "second")
    return op("%", {value, bigint(word == "subsecond" ? 1'000'000 : 1000)});
  const std::string from = call.words.size() == 2 ? call.words[1] : "one";
  if (from != "one" && from != "zero") call.unsupported();
  const int offset = (from == "one" ? 1 : 0) - first;
  return first < 0 || offset == 0 ? value : op("+", {value, bigint(offset)});
}

ExprPtr datePart(Call& call) {
  static const std::set<std::string_view> kAsInKiln{
      "year",    "quarter", "month",  "week",   "day",         "dow",        "doy",
      "isoyear", "hour",    "minute", "second", "millisecond", "microsecond"};
  const auto* given = std::get_if<std::string>(&call.args[0]->value);
  const std::string part = given != nullptr ? lowerCase(*given) : "";
  const ExprPtr moment = localTime(call.args[1], nullptr);
  if (part == "epoch") return op("epoch", {moment});
  if (!kAsInKiln.contains(part)) refuse("function ", call.name, " with the part '", part, '\'');
  if (call.name == "date_part")
    return op(part == "dow" ? "dayofweek" : part == "doy" ? "dayofyear" : part, {moment});
  const ExprPtr start = op("date_trunc", {words(part), moment});
  return call.args[1]->type == TypeId::TimestampTz ? op("timezone", {words("UTC"), start}) : start;
}

ExprPtr changeZone(Call& call) {
  const bool isZoned = call.args[0]->type == TypeId::TimestampTz;
  if (isZoned != (call.name == "local_timestamp") || call.args[0]->type == TypeId::TimestampNs)
    call.unsupported();
  return op("timezone", {call.args[1], call.args[0]});
}

// Strings.

bool ignoresCase(Call& call) {
  return call.option("case_sensitivity", {"case_sensitive", "case_insensitive"}) ==
         "case_insensitive";
}

/// DataFusion adds the escape character, which is a backslash if that is NULL.
ExprPtr like(Call& call) {
  const bool folds = ignoresCase(call) || call.name == "ilike";
  ExprPtr escape = call.args.size() == 3 && !isNullLiteral(call.args[2]) ? call.args[2] : nullptr;
  const auto* pattern = std::get_if<std::string>(&call.args[1]->value);
  if (!escape && call.isDataFusion &&
      (pattern == nullptr || pattern->find('\\') != std::string::npos)) {
    escape = words("\\");
  }
  // A prefix can be tested on the codes of a dictionary.
  if (!folds && !escape && pattern != nullptr && pattern->ends_with('%') &&
      pattern->find_first_of("%_") == pattern->size() - 1) {
    return op("prefix", {call.args[0], words(pattern->substr(0, pattern->size() - 1))});
  }
  if (escape)
    return op(folds ? "ilike_escape" : "like_escape", {call.args[0], call.args[1], escape});
  return op(folds ? "~~*" : "~~", {call.args[0], call.args[1]});
}

ExprPtr search(Call& call) {
  const std::string function = call.name == "starts_with" ? "prefix"
                               : call.name == "ends_with" ? "suffix"
                                                          : call.name;
  if (!ignoresCase(call)) return op(function, call.args);
  return op(function, {op("lower", {call.args[0]}), op("lower", {call.args[1]})});
}

ExprPtr substring(Call& call) {
  const std::string_view negative =
      call.isDataFusion ? call.option("negative_start", {"left_of_beginning"})
                        : call.option("negative_start", {"wrap_from_end", "left_of_beginning"});
  const auto* given = std::get_if<Int128>(&call.args[1]->value);
  if (negative == "wrap_from_end" || (given != nullptr && *given >= 0))
    return op("substring", call.args);
  const ExprPtr start = castTo(call.args[1], TypeId::Int64);
  const auto atLeast = [](const ExprPtr& value, int least) {
    return unless(op("<", {value, bigint(least)}), bigint(least), value);
  };
  Exprs args{call.args[0], atLeast(start, 1)};
  if (call.args.size() == 3)
    args.push_back(atLeast(op("-", {op("+", {start, call.args[2]}), args[1]}), 0));
  return op("substring", args);
}

ExprPtr concatenate(Call& call) {
  const bool skipsNulls =
      call.name == "concat" &&
      call.option("null_handling", {"ignore_nulls", "accept_nulls"}) == "ignore_nulls";
  if (skipsNulls) return op("concat", call.args);
  return call.args.size() == 2 ? op("||", call.args) : strictly(call, op("concat", call.args));
}

ExprPtr changeCase(Call& call) {
  call.option("char_set", {"utf8"});
  return op(call.name, call.args);
}

ExprPtr pad(Call& call) {
  return op(call.name, {call.args[0], castTo(call.args[1], TypeId::Int32),
                        call.args.size() == 3 ? call.args[2] : words(" ")});
}

ExprPtr bitLength(Call& call) { return op("*", {op("strlen", call.args), bigint(8)}); }

// Lists.

ExprPtr sortList(Call& call) {
  const std::string_view direction = call.option(
      "direction", {"asc_nulls_last", "asc_nulls_first", "desc_nulls_first", "desc_nulls_last"});
  return op("list_sort", {call.args[0], words(direction.starts_with("asc") ? "ASC" : "DESC"),
                          words(direction.ends_with("last") ? "NULLS LAST" : "NULLS FIRST")});
}

struct ScalarRow {
  std::string_view names;
  size_t least;  ///< Of the arguments that are values.
  size_t most;
  std::variant<const char*, ExprPtr (*)(Call&)> meaning;  ///< Kiln's function, or a formula.
};

/// DataFusion's own names come after a standard one, or at the end.
constexpr ScalarRow kScalarRows[] = {
    {"and or", 0, kAny, logic},
    {"not", 1, 1, "not"},
    {"and_not", 2, 2, andNot},
    {"equal", 2, 2, "="},
    {"not_equal xor", 2, 2, "<>"},
    {"lt", 2, 2, "<"},
    {"lte", 2, 2, "<="},
    {"gt", 2, 2, ">"},
    {"gte", 2, 2, ">="},
    {"is_distinct_from", 2, 2, "is_distinct"},
    {"is_not_distinct_from", 2, 2, "not_distinct"},
    {"between", 3, 3, between},
    {"is_true is_not_true is_false is_not_false", 1, 1, truthTest},
    {"is_null is_unknown", 1, 1, "is_null"},
    {"is_not_null is_not_unknown", 1, 1, notNull},
    {"is_nan isnan", 1, 1, "isnan"},
    {"is_finite", 1, 1, "isfinite"},
    {"is_infinite", 1, 1, "isinf"},
    {"nullif", 2, 2, nullIf},
    {"coalesce", 1, kAny, "coalesce"},
    {"least greatest", 1, kAny, extreme},
    {"least_skip_null", 1, kAny, "least"},
    {"greatest_skip_null", 1, kAny, "greatest"},
    {"add subtract", 2, 3, numbersOrTimes},
    {"multiply", 2, 2, numbersOrTimes},
    {"divide modulus", 2, 2, arithmetic},
    {"negate abs", 1, 1, signChange},
    {"sign signum", 1, 1, sign},
    {"bitwise_not", 1, 1, "~"},
    {"bitwise_and", 2, 2, "&"},
    {"bitwise_or", 2, 2, "|"},
    {"bitwise_xor", 2, 2, "xor"},
    {"shift_left shift_right shift_right_unsigned bitwise_shift_left bitwise_shift_right", 2, 2,
     shift},
    {"sqrt exp sin cos tan sinh cosh tanh asin acos atan radians degrees cbrt", 1, 1, maths},
    {"atan2", 2, 2, maths},
    {"ln log10 log2", 1, 1, logarithm},
    {"logb", 1, 2, logarithm},
    {"power", 2, 2, power},
    {"ceil floor", 1, 1, toWhole},
    {"round", 1, 2, rounded},
    {"extract", 1, 2, extract},
    {"add_intervals", 2, 2, "+"},
    {"assume_timezone local_timestamp", 2, 2, changeZone},
    {"strftime", 2, 2, "strftime"},
    {"like ilike", 2, 3, like},
    {"starts_with ends_with contains strpos", 2, 2, search},
    {"substring substr", 2, 3, substring},
    {"concat str_concat", 1, kAny, concatenate},
    {"concat_ws", 2, kAny, "concat_ws"},
    {"lower upper", 1, 1, changeCase},
    {"char_length character_length", 1, 1, "length"},
    {"octet_length", 1, 1, "strlen"},
    {"bit_length", 1, 1, bitLength},
    {"trim btrim", 1, 2, "trim"},
    {"ltrim", 1, 2, "ltrim"},
    {"rtrim", 1, 2, "rtrim"},
    {"lpad rpad", 2, 3, pad},
    {"left", 2, 2, "left"},
    {"right", 2, 2, "right"},
    {"repeat", 2, 2, "repeat"},
    {"replace", 3, 3, "replace"},
    {"string_split", 2, 2, "string_split"},
    {"cardinality", 1, 1, "array_length"},
    {"transform", 2, 2, "list_transform"},
    {"filter", 2, 2, "list_filter"},
    {"sort", 1, 1, sortList},
    {"date_part date_trunc", 2, 2, datePart},
    {"trunc", 1, 1, "trunc"},
    {"array_element get_field", 2, 2, "[]"},
    {"ascii", 1, 1, "ascii"},
    {"md5", 1, 1, "md5"},
    {"levenshtein", 2, 2, "levenshtein"}};

}  // namespace

ExprPtr scalarCall(Call& call) {
  static const auto kByName = [] {
    std::map<std::string_view, const ScalarRow*> rows;
    for (const ScalarRow& row : kScalarRows) {
      for (const std::string_view name : splitText(row.names, " ")) rows[name] = &row;
    }
    return rows;
  }();
  const auto found = kByName.find(call.name);
  if (found == kByName.end()) call.unsupported();
  const ScalarRow& row = *found->second;
  call.takes(row.least, row.most, call.name == "extract" ? call.words.size() : 0);
  return call.finish([&] {
    return std::visit(Overloaded{[&](const char* function) { return op(function, call.args); },
                                 [&](ExprPtr (*formula)(Call&)) { return formula(call); }},
                      row.meaning);
  });
}

}  // namespace kiln::substrait
