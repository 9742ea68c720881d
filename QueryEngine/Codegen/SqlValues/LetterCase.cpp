#include "QueryEngine/Codegen/SqlValues/LetterCase.h"

#include <unicode/uchar.h>

#include <array>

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

}  // namespace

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
