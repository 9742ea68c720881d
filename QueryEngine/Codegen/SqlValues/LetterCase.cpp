#include "QueryEngine/Codegen/SqlValues/LetterCase.h"

#include <unicode/uchar.h>
#include <unicode/uniset.h>

#include <algorithm>
#include <array>
#include <map>

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"

namespace kiln {
namespace {

constexpr int kCasedPoints = 0x1'F000;
constexpr int kPagePoints = 128;

/// ICU may know a later version of Unicode than DuckDB 1.5.
bool isKnownToDuckDb(UChar32 point) {
  std::array<uint8_t, U_MAX_VERSION_LENGTH> age{};
  u_charAge(point, age.data());
  return age[0] <= 15;
}

RegexNode::Characters rangesOf(const icu::UnicodeSet& set) {
  RegexNode::Characters ranges;
  for (int32_t i = 0; i < set.getRangeCount(); ++i)
    ranges.emplace_back(set.getRangeStart(i), set.getRangeEnd(i));
  return ranges;
}

/// What to add to each code point, in pages of which all that change nothing are one.
struct CaseTable {
  explicit CaseTable(bool toUpper) {
    constexpr UChar32 kSharpS = 0xDF;
    constexpr UChar32 kCapitalSharpS = 0x1E9E;
    for (UChar32 point = 0; point < kCasedPoints; ++point) {
      const UChar32 upper = point == kSharpS ? kCapitalSharpS : u_toupper(point);
      const UChar32 changed = toUpper ? upper : u_tolower(point);
      if (changed == point || !isKnownToDuckDb(point) || !isKnownToDuckDb(changed)) continue;
      uint8_t& page = pages[point / kPagePoints];
      if (page == 0) page = static_cast<uint8_t>(steps.size() / kPagePoints);
      steps.resize((page + size_t{1}) * kPagePoints);
      steps[page * kPagePoints + point % kPagePoints] = changed - point;
    }
  }

  std::vector<uint8_t> pages = std::vector<uint8_t>(kCasedPoints / kPagePoints + 1);
  std::vector<int32_t> steps = std::vector<int32_t>(kPagePoints);
};

/// The sets of two or more characters that differ only in case.
std::vector<std::vector<uint32_t>> findCaseSets() {
  std::map<UChar32, std::vector<uint32_t>> byFolded;
  for (UChar32 point = 0; point < kCasedPoints; ++point) {
    const UChar32 folded = u_foldCase(point, U_FOLD_CASE_DEFAULT);
    const bool foldsOnlyLater = point == 0x1FD3 || point == 0x1FE3 || point == 0xFB05;
    if (folded != point && !foldsOnlyLater && isKnownToDuckDb(point) && isKnownToDuckDb(folded))
      byFolded[folded].push_back(point);
  }
  std::vector<std::vector<uint32_t>> sets;
  for (auto& [folded, others] : byFolded) sets.emplace_back(std::move(others)).push_back(folded);
  return sets;
}

}  // namespace

RegexNode::Characters inAllCases(const RegexNode::Characters& characters) {
  static const std::vector<std::vector<uint32_t>> kSets = findCaseSets();
  icu::UnicodeSet all;
  for (const auto& [first, last] : characters)
    all.add(static_cast<UChar32>(first), static_cast<UChar32>(last));
  for (const std::vector<uint32_t>& set : kSets) {
    if (std::ranges::none_of(set, [&](UChar32 point) { return all.contains(point) != 0; }))
      continue;
    for (const uint32_t point : set) all.add(static_cast<UChar32>(point));
  }
  return rangesOf(all);
}

RegexNode::Characters unicodeClass(std::string_view name) {
  if (name == "Any") return {{0, UCHAR_MAX_VALUE}};
  const std::string given(name);
  const bool isCategory = name.size() <= 2 && name != "Yi";
  const UProperty property = isCategory ? UCHAR_GENERAL_CATEGORY_MASK : UCHAR_SCRIPT;
  const int32_t value = u_getPropertyValueEnum(property, given.c_str());
  // ICU takes other spellings too, and has classes for what is not assigned.
  const char* spelled = u_getPropertyValueName(
      property, value, isCategory ? U_SHORT_PROPERTY_NAME : U_LONG_PROPERTY_NAME);
  if (spelled == nullptr || name != spelled || name == "Cn" || name == "LC" || name == "Unknown")
    return {};
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet members;
  icu::UnicodeSet assigned;
  icu::UnicodeSet unassigned;
  members.applyIntPropertyValue(property, value, status);
  assigned.applyPropertyAlias("Age", "15.0", status);
  unassigned.applyIntPropertyValue(UCHAR_GENERAL_CATEGORY, U_UNASSIGNED, status);
  if (U_FAILURE(status) != 0) return {};
  // Later versions have moved these to other categories.
  for (const auto& [point, category] : {std::pair{0x295, U_GC_LL_MASK}, {0x1171E, U_GC_MN_MASK}}) {
    if (isCategory) (value & category) != 0 ? members.add(point) : members.remove(point);
  }
  return rangesOf(members.retainAll(assigned).removeAll(unassigned));
}

Value changeCaseOf(ValueContext& context, const Value& point, bool toUpper) {
  static const std::array kTables{CaseTable(false), CaseTable(true)};
  const CaseTable& table = kTables.at(toUpper ? 1 : 0);
  Emitter& emit = context.emitter();
  const Value page = emit.loadInvariant(
      kI8, constantArray(context, table.pages) + minimum(point, kCasedPoints) / kPagePoints);
  const Value place = page.toUnsigned(kI32) * kPagePoints + (point & (kPagePoints - 1));
  return point +
         emit.loadInvariant(kI32, emit.element(constantArray(context, table.steps), kI32, place));
}

}  // namespace kiln
