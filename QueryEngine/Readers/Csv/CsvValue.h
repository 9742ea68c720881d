#pragma once

#include <string_view>

#include "Shared/Type.h"

namespace kiln {

/// The ways to write a value, in order of preference. Point and Comma are decimal marks.
enum class Spelling : uint8_t {
  Point,
  Comma,
  Truth,
  Clock,
  YearFirst,
  DayFirst,
  MonthFirst,
  MonthName,
  ShortYear,
  Text
};

/// A set of types. Of those that hold a column, the lowest is taken.
template <typename... Ids>
constexpr uint32_t typeSet(Ids... ids) {
  return ((1U << static_cast<int>(ids)) | ...);
}

/// What holds one value or many, read in one spelling.
struct CsvFit {
  uint32_t types = ~0U;
  int wholeDigits = 0, scale = 0;
  char dateMark = 0;
  bool hasFraction = false;
  bool needsProof = false;  ///< Such as 101,102 or +49, which are numbers only beside a fraction.
  bool isDressed = false;   ///< A negative number as accountants write it.

  void add(const CsvFit& other);
  bool isProved() const { return types != 0 && (hasFraction || !needsProof); }
};

struct CsvValue : CsvFit {
  Int128 integer = 0;  ///< A number's digits without their mark, or microseconds.
  int nanoseconds = 0;
  double real = 0;
};

/// Its `types` are those that hold it exactly: none, if it is not in that spelling.
CsvValue parseValue(std::string_view text, Spelling spelling);

std::string_view withoutSpaces(std::string_view text);

}  // namespace kiln
