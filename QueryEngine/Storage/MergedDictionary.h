#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"

namespace kiln {

struct MergedDictionary {
  /// Flat, sorted and padded as a column is. Holds the empty string if there is no other.
  std::shared_ptr<Segment> entries;
  /// For each source, the code of each of its valid rows.
  std::vector<std::vector<uint32_t>> codes;
};

/// Whether a column of strings with these rows and `distinct` ones is to have a dictionary.
bool dictionaryPays(const Segment& whole, const LoadContext& workers);

/// Sorts the distinct strings of flat `sources`. Gives up if there are far more than `expected`.
std::optional<MergedDictionary> mergeDictionary(std::span<const Segment* const> sources,
                                                uint64_t expected, const LoadContext& workers);

}  // namespace kiln
