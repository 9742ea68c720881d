#pragma once

#include "kiln/bench/Report.h"

namespace kiln::bench {

/// The pieces between `separator`s, empty ones too.
std::vector<std::string> splitAt(std::string_view text, char separator);

/// The value of an expression without parameters, such as "4Mi", if `text` is one.
std::optional<int64_t> constantIn(std::string_view text);

/// `SweepPoint::number`, for what must lie in [least, most].
uint64_t countAt(const SweepPoint& point, std::string_view expression, int64_t least = 0,
                 int64_t most = int64_t{1} << 56);

/// `text` with each "{NAME}" of a parameter replaced by its value.
std::string withValues(std::string text, const SweepPoint& point);

/// Such as "4Mi" or "1000".
std::string spellCount(int64_t count);

}  // namespace kiln::bench
