#pragma once

#include <span>
#include <string_view>

#include "Tests/Differential/Case.h"

// The expressions that the generator writes. To test a function, add a rule to Grammar.cpp.
//
// In a pattern:
//   {Int}      is an expression of that `Sort`; {Key} is one of any sort that can be grouped;
//   {name}     is the `Phrase` of that name;
//   {a|b|c}    is one of the patterns a, b and c;
//   {#a|b|c}   is the same, but may differ between the variants of a query;
//   {?a}       is the pattern a or nothing;
//   {unique}   is sort keys in which no two rows tie, and {rowNumber} one such number.

namespace kiln::differential {

struct Rule {
  Sort result;
  std::string_view pattern;
};

struct Phrase {
  std::string_view name;
  std::string_view pattern;
};

enum class RuleSet : uint8_t {
  Constants,
  Scalars,  ///< They never fail.
  Failing,  ///< They may.
  Aggregates,
  AnalyticScalars,
  AnalyticAggregates,
  OrderedAggregates,  ///< They need {unique}.
  Windows,            ///< Their result does not depend on the order of peers.
  OrderedWindows,     ///< They need {unique}.
};

std::span<const Rule> rulesOf(RuleSet set);
std::span<const Phrase> phrases();

}  // namespace kiln::differential
