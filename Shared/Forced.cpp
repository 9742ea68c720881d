#include "Shared/Forced.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

uint32_t bitsOf(std::string_view names) {
  uint32_t bits = 0;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (name.empty()) continue;
    const auto* known = std::ranges::find(kForcedNames, name);
    if (known == std::end(kForcedNames)) throw InputError(concat("'", name, "' cannot be forced"));
    bits |= 1U << (known - kForcedNames);
  }
  return bits;
}

std::atomic<uint32_t>& forcedBits() {
  static const char* const kFirst = secure_getenv("KILN_FORCE");
  static std::atomic<uint32_t> bits = bitsOf(kFirst == nullptr ? "" : kFirst);
  return bits;
}

}  // namespace

bool isForced(Forced choice) { return (forcedBits() >> static_cast<int>(choice) & 1) != 0; }

void force(std::string_view names) { forcedBits() = bitsOf(names); }

}  // namespace kiln
