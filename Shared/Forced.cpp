#include "Shared/Forced.h"

#include <algorithm>
#include <atomic>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

std::atomic<uint32_t> forcedBits = 0;

}  // namespace

bool isForced(Forced choice) { return (forcedBits >> static_cast<int>(choice) & 1) != 0; }

void force(std::string_view names) {
  uint32_t bits = 0;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (name.empty()) continue;
    const auto* known = std::ranges::find(kForcedNames, name);
    if (known == std::end(kForcedNames)) throw InputError(concat("'", name, "' cannot be forced"));
    bits |= 1U << (known - kForcedNames);
  }
  forcedBits = bits;
}

}  // namespace kiln
