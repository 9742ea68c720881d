#include "QueryEngine/Optimizer/Sampler.h"

#include <chrono>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <unordered_set>

#include "QueryEngine/Optimizer/Expressions.h"

namespace kiln::optimizer {
namespace {

constexpr size_t kSampleRows = 4096;
/// Longer strings, on average, would take too long to copy and search.
constexpr uint64_t kMaxTextBytes = 1024;
/// An IN list longer than this is estimated from its length.
constexpr size_t kMaxArguments = 64;
constexpr double kNull = std::numeric_limits<double>::quiet_NaN();

using Args = std::vector<Sample>;

double unitOf(const Type& type) {
  constexpr double kSecondsADay = 86'400;
  switch (type.id()) {
    case TypeId::TimestampS:
      return kSecondsADay;
    case TypeId::TimestampMs:
      return kSecondsADay * 1e3;
    case TypeId::Timestamp:
    case TypeId::TimestampTz:
      return kSecondsADay * 1e6;
    case TypeId::TimestampNs:
      return kSecondsADay * 1e9;
    default:
      return static_cast<double>(powerOfTen(type.scale()));
  }
}

/// Works on bytes, and knows no escape.
bool matchesLike(std::string_view text, std::string_view pattern) {
  size_t t = 0;
  size_t p = 0;
  std::optional<std::pair<size_t, size_t>> retry;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '%') {
      retry = {t, ++p};
    } else if (p < pattern.size() && (pattern[p] == '_' || pattern[p] == text[t])) {
      ++t;
      ++p;
    } else if (retry) {
      t = ++retry->first;
      p = retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('%', p) == std::string_view::npos;
}

/// The result of `ofRow` for each row in which no argument is NULL.
Sample eachRow(const Args& args, FunctionRef<double(size_t)> ofRow) {
  Sample result{.numbers = std::vector<double>(args[0].size(), kNull)};
  for (size_t i = 0; i < result.size(); ++i) {
    const auto missing = [&](const Sample& arg) { return std::isnan(arg.numbers[i]); };
    if (std::ranges::none_of(args, missing)) result.numbers[i] = ofRow(i);
  }
  return result;
}

int order(const Sample& a, const Sample& b, size_t i) {
  if (!a.texts.empty()) return a.texts[i].compare(b.texts[i]);
  return a.numbers[i] < b.numbers[i] ? -1 : static_cast<int>(a.numbers[i] > b.numbers[i]);
}

Sample compare(const Expr& expr, const Args& args) {
  const bool less = callsAny(expr, {"<", "<=", "<>"});
  const bool equal = callsAny(expr, {"=", "<=", ">="});
  const bool greater = callsAny(expr, {">", ">=", "<>"});
  return eachRow(args, [&](size_t i) {
    const int sign = order(args[0], args[1], i);
    return sign == 0 ? equal : (sign < 0 ? less : greater);
  });
}

Sample connect(const Args& args, double decisive) {
  Sample result{.numbers = std::vector<double>(args[0].size(), 1 - decisive)};
  for (const Sample& arg : args) {
    for (size_t i = 0; i < result.size(); ++i) {
      if (result.numbers[i] != decisive && arg.numbers[i] != 1 - decisive) {
        result.numbers[i] = arg.numbers[i];
      }
    }
  }
  return result;
}

std::optional<Sample> applyLogic(const Expr& expr, const Args& args) {
  if (isComparison(expr)) return compare(expr, args);
  if (callsAny(expr, {"and", "or"})) return connect(args, expr.isCall("or") ? 1 : 0);
  if (expr.isCall("not")) return eachRow(args, [&](size_t i) { return 1 - args[0].numbers[i]; });
  if (expr.isCall("in")) {
    return eachRow(args, [&](size_t i) {
      return std::any_of(args.begin() + 1, args.end(), [&](const Sample& candidate) {
        return order(args[0], candidate, i) == 0;
      });
    });
  }
  if (!expr.isCall("is_null")) return std::nullopt;
  Sample result{.numbers = args[0].numbers};
  for (double& number : result.numbers) number = std::isnan(number) ? 1 : 0;
  return result;
}

Sample substring(const Args& args) {
  std::vector<std::string_view> texts(args[0].size());
  Sample result = eachRow(args, [&](size_t i) {
    const std::string_view text = args[0].texts[i];
    const auto clamp = [&](double count) {
      return static_cast<size_t>(std::clamp(count, 0.0, static_cast<double>(text.size())));
    };
    texts[i] = text.substr(clamp(args[1].numbers[i] - 1), clamp(args[2].numbers[i]));
    return 0;
  });
  result.texts = std::move(texts);
  return result;
}

std::optional<Sample> applyToText(const Expr& expr, const Args& args) {
  if (callsAny(expr, {"substring", "substr"}) && args.size() == 3) return substring(args);
  if (expr.isCall("length"))
    return eachRow(args, [&](size_t i) { return args[0].texts[i].size(); });
  if (args.size() != 2 || args[1].texts.empty()) return std::nullopt;
  using Text = std::string_view;
  bool (*test)(Text, Text) = matchesLike;
  if (callsAny(expr, {"prefix", "starts_with"})) {
    test = [](Text text, Text part) { return text.starts_with(part); };
  } else if (callsAny(expr, {"suffix", "ends_with"})) {
    test = [](Text text, Text part) { return text.ends_with(part); };
  } else if (expr.isCall("contains")) {
    test = [](Text text, Text part) { return text.find(part) != Text::npos; };
  } else if (!callsAny(expr, {"~~", "!~~", "~~*", "!~~*"})) {
    return std::nullopt;
  }
  const bool negated = expr.function.starts_with('!');
  return eachRow(args,
                 [&](size_t i) { return test(args[0].texts[i], args[1].texts[i]) != negated; });
}

std::optional<Sample> applyToDate(const Expr& expr, const Args& args) {
  return eachRow(args, [&](size_t i) -> double {
    using namespace std::chrono;
    const int day = static_cast<int>(std::floor(std::clamp(args[0].numbers[i], -1e7, 1e7)));
    const year_month_day date{sys_days{days{day}}};
    const auto month = static_cast<unsigned>(date.month());
    if (expr.isCall("year")) return static_cast<int>(date.year());
    if (expr.isCall("day")) return static_cast<unsigned>(date.day());
    return expr.isCall("month") ? month : std::ceil(month / 3.0);
  });
}

std::optional<Sample> applyToNumbers(const Expr& expr, const Args& args) {
  const std::vector<double>& a = args[0].numbers;
  if (callsAny(expr, {"cast", "try_cast"}) && !expr.type.isString()) {
    const bool whole = expr.type.isInteger();
    const bool day = expr.type == TypeId::Date;
    return eachRow(
        args, [&](size_t i) { return whole || day ? std::floor(a[i] + (whole ? 0.5 : 0)) : a[i]; });
  }
  if (args.size() != 2 || expr.args[1]->type == TypeId::Interval) return std::nullopt;
  const std::vector<double>& b = args[1].numbers;
  if (expr.isCall("+")) return eachRow(args, [&](size_t i) { return a[i] + b[i]; });
  if (expr.isCall("-")) return eachRow(args, [&](size_t i) { return a[i] - b[i]; });
  if (expr.isCall("*")) return eachRow(args, [&](size_t i) { return a[i] * b[i]; });
  if (expr.isCall("/")) return eachRow(args, [&](size_t i) { return a[i] / b[i]; });
  if (expr.isCall("//")) return eachRow(args, [&](size_t i) { return std::trunc(a[i] / b[i]); });
  if (expr.isCall("%")) return eachRow(args, [&](size_t i) { return std::fmod(a[i], b[i]); });
  return std::nullopt;
}

std::optional<Sample> applyFunction(const Expr& expr, const Args& args) {
  if (std::optional<Sample> result = applyLogic(expr, args)) return result;
  if (expr.args[0]->type.isString()) return applyToText(expr, args);
  const bool ofDate = callsAny(expr, {"year", "quarter", "month", "day"});
  return ofDate ? applyToDate(expr, args) : applyToNumbers(expr, args);
}

}  // namespace

size_t Sample::distinctValues() const {
  std::unordered_set<size_t> hashes;
  for (size_t i = 0; i < size(); ++i) {
    if (std::isnan(numbers[i])) {
      hashes.insert(1);
    } else {
      hashes.insert(texts.empty() ? std::hash<double>()(numbers[i])
                                  : std::hash<std::string_view>()(texts[i]));
    }
  }
  return hashes.size();
}

double sampledNumber(const Scalar& value, const Type& type) {
  if (const auto* integer = std::get_if<Int128>(&value)) {
    return static_cast<double>(*integer) / unitOf(type);
  }
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return isNull(value) ? kNull : 0;
}

const Sample* Sampler::sample(const ExprPtr& expr, uint64_t tableRows, Resolver columnOf) {
  if (tableRows == 0) return nullptr;
  const auto [entry, isNew] = results_.try_emplace(expr);
  std::optional<Sample>& result = entry->second;
  if (isNew) result = evaluate(*expr, std::min<uint64_t>(tableRows, kSampleRows), columnOf);
  return result ? &*result : nullptr;
}

std::optional<Sample> Sampler::evaluate(const Expr& expr, size_t size, Resolver columnOf) {
  if (expr.isColumn()) return read(*columnOf(expr.column), size);
  if (expr.isLiteral()) {
    Sample constant{.numbers = std::vector(size, sampledNumber(expr.value, expr.type))};
    const auto* text = std::get_if<std::string>(&expr.value);
    if (expr.type.isString()) constant.texts.assign(size, text ? std::string_view(*text) : "");
    return constant;
  }
  if (expr.args.empty() || expr.args.size() > kMaxArguments) return std::nullopt;
  Args args;
  for (const ExprPtr& arg : expr.args) {
    if (arg->type.isNested() && !expr.isCall("is_null")) return std::nullopt;
    std::optional<Sample> values = evaluate(*arg, size, columnOf);
    if (!values) return std::nullopt;
    args.push_back(std::move(*values));
  }
  std::optional<Sample> result = applyFunction(expr, args);
  if (result && result->texts.empty() == expr.type.isString()) return std::nullopt;
  return result;
}

/// Takes one row from each of `size` equal stretches.
const std::optional<Sample>& Sampler::read(const Column& column, size_t size) {
  const auto [entry, isNew] = columns_.try_emplace(&column);
  if (!isNew || column.statistics().totalBytes > kMaxTextBytes * column.rows()) {
    return entry->second;
  }
  Sample& values = entry->second.emplace();
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a plan must not vary from run to run.
  std::minstd_rand random;
  std::vector<uint64_t> rows;
  for (size_t i = 0; i < size; ++i) {
    const uint64_t first = i * column.rows() / size;
    const uint64_t end = (i + 1) * column.rows() / size;
    rows.push_back(first + random() % (end - first));
  }
  for (Scalar& value : column.valuesAt(rows)) {
    values.numbers.push_back(sampledNumber(value, column.type()));
    if (!column.type().isString()) continue;
    auto* text = std::get_if<std::string>(&value);
    values.texts.push_back(text ? std::string_view(texts_.emplace_back(std::move(*text))) : "");
  }
  return entry->second;
}

}  // namespace kiln::optimizer
