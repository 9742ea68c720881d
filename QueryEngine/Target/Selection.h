#pragma once

#include "QueryEngine/Target/Target.h"

namespace kiln {

inline constexpr int kVectorRows = 64;
inline constexpr int kBatchRows = 2048;

/// For a CPU: emits `body` for those of at most `kBatchRows` rows that pass all tests, in order.
void forEachSelected(const std::vector<RowTest>& tests, const Value& first, const Value& rows,
                     FunctionRef<void(const RowCursor&)> body);

}  // namespace kiln
