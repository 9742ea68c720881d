#include "CudaMgr/Bench/Sweep.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::bench {
namespace {

constexpr size_t kMostPoints = 100'000;

bool isNameCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

/// Reads and works out an expression in one go.
class Calculator {
 public:
  Calculator(const SweepPoint& point, std::string_view text)
      : point_(point), whole_(text), rest_(text) {}

  int64_t run() {
    constexpr size_t kLongestText = 1000;
    if (whole_.size() > kLongestText) fail("it is too long");
    const int64_t value = sum();
    if (!rest_.empty()) fail(concat("'", rest_, "' is unexpected"));
    return value;
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    throw InputError(concat("Cannot work out '", whole_, "': ", why));
  }

  bool take(char symbol) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool found = rest_.starts_with(symbol);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  int64_t fitting(__int128 value) const {
    if (value != static_cast<int64_t>(value)) fail("it overflows");
    return static_cast<int64_t>(value);
  }

  int64_t sum() {
    __int128 value = product();
    for (;;) {
      if (take('+')) {
        value += product();
      } else if (take('-')) {
        value -= product();
      } else {
        return fitting(value);
      }
    }
  }

  int64_t product() {
    int64_t value = factor();
    for (;;) {
      const bool multiplies = take('*');
      if (!multiplies && !take('/')) return value;
      const __int128 other = factor();
      if (!multiplies && other == 0) fail("it divides by zero");
      value = fitting(multiplies ? value * other : value / other);
    }
  }

  int64_t factor() {
    if (take('-')) return fitting(-__int128{factor()});
    if (take('(')) {
      const int64_t value = sum();
      if (!take(')')) fail("a ) is missing");
      return value;
    }
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, isNameCharacter));
    rest_.remove_prefix(word.size());
    if (word.empty()) fail("a number or a name is missing");
    if (std::isdigit(static_cast<unsigned char>(word.front())) != 0) return literal(word);
    const std::string* value = point_.find(word);
    if (value == nullptr) fail(concat("there is no parameter named ", word));
    return Calculator({}, *value).run();
  }

  int64_t literal(std::string_view word) const {
    constexpr std::pair<std::string_view, int64_t> kUnits[] = {
        {"", 1},         {"k", 1000},     {"K", 1000},    {"M", 1000'000}, {"G", 1000'000'000},
        {"Ki", 1 << 10}, {"Mi", 1 << 20}, {"Gi", 1 << 30}};
    int64_t digits = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), digits);
    if (error != std::errc()) fail("it overflows");
    std::string_view unit = word.substr(end - word.data());
    if (unit.ends_with('B')) unit.remove_suffix(1);
    for (const auto& [name, scale] : kUnits) {
      if (unit == name) return fitting(__int128{digits} * scale);
    }
    fail(concat(word, " is not a whole number"));
  }

  const SweepPoint& point_;
  std::string_view whole_;
  std::string_view rest_;
};

void addRange(std::vector<std::string>& values, std::string_view item, size_t dots) {
  const size_t colon = std::min(item.find(':', dots), item.size());
  const std::string_view step = colon == item.size() ? "x2" : item.substr(colon + 1);
  const bool multiplies = step.starts_with('x');
  const int64_t first = SweepPoint().number(item.substr(0, dots));
  const int64_t last = SweepPoint().number(item.substr(dots + 2, colon - dots - 2));
  const int64_t by = multiplies || step.starts_with('+') ? SweepPoint().number(step.substr(1)) : 0;
  if (first > last || by < (multiplies ? 2 : 1) || (multiplies && first < 1)) {
    throw InputError(concat("The range '", item, "' does not rise: write it as 1..64, 1..64:x4 or ",
                            "0..64:+16"));
  }
  for (__int128 value = first; value <= last; value = multiplies ? value * by : value + by) {
    if (values.size() == kMostPoints)
      throw InputError(concat("The range '", item, "' is too long"));
    values.push_back(spellCount(static_cast<int64_t>(value)));
  }
}

}  // namespace

std::vector<std::string> splitAt(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text)
    c == separator ? void(pieces.emplace_back()) : pieces.back().push_back(c);
  return pieces;
}

std::optional<int64_t> constantIn(std::string_view text) {
  try {
    return SweepPoint().number(text);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

uint64_t countAt(const SweepPoint& point, std::string_view expression, int64_t least,
                 int64_t most) {
  const int64_t value = point.number(expression);
  if (value < least || value > most) {
    throw InputError(concat("'", expression, "' is ", value, ", which is out of the range from ",
                            least, " to ", most));
  }
  return value;
}

std::string withValues(std::string text, const SweepPoint& point) {
  for (const auto& [name, value] : point.values) {
    const std::string mark = '{' + name + '}';
    for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
      text.replace(at, mark.size(), value);
    }
  }
  return text;
}

std::string spellCount(int64_t count) {
  for (const auto& [shift, unit] : {std::pair(30, "Gi"), {20, "Mi"}, {10, "Ki"}}) {
    if (count > 0 && count % (int64_t{1} << shift) == 0) return concat(count >> shift, unit);
  }
  return std::to_string(count);
}

Axis Axis::parse(std::string_view text) {
  const size_t equals = text.find('=');
  Axis axis{std::string(text.substr(0, equals))};
  if (equals == std::string_view::npos || axis.name.empty() ||
      !std::ranges::all_of(axis.name, isNameCharacter)) {
    throw InputError(concat("A sweep is written NAME=A,B,C, not '", text, "'"));
  }
  for (const std::string& item : splitAt(text.substr(equals + 1), ',')) {
    if (item.empty()) throw InputError(concat("The sweep '", text, "' has an empty value"));
    const size_t dots = item.find("..");
    dots == std::string::npos ? axis.values.push_back(item) : addRange(axis.values, item, dots);
  }
  return axis;
}

const std::string* SweepPoint::find(std::string_view name) const {
  for (const auto& [key, value] : values) {
    if (key == name) return &value;
  }
  return nullptr;
}

int64_t SweepPoint::number(std::string_view expression) const {
  return Calculator(*this, expression).run();
}

std::string SweepPoint::label() const {
  return join(values, " ", [](const auto& value) { return value.first + '=' + value.second; });
}

std::vector<SweepPoint> sweep(const std::vector<Axis>& axes) {
  std::vector<SweepPoint> points(1);
  std::set<std::string> names;
  for (const Axis& axis : axes) {
    if (!names.insert(axis.name).second) throw InputError(concat(axis.name, " is swept twice"));
    if (axis.values.empty()) throw InputError(concat("The sweep of ", axis.name, " has no value"));
    if (points.size() * axis.values.size() > kMostPoints) {
      throw InputError(concat("The sweep has more than ", kMostPoints, " points"));
    }
    std::vector<SweepPoint> longer;
    for (const SweepPoint& point : points) {
      for (const std::string& value : axis.values) {
        longer.emplace_back(point).values.emplace_back(axis.name, value);
      }
    }
    points = std::move(longer);
  }
  return points;
}

}  // namespace kiln::bench
