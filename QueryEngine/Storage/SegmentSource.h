#pragma once

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/ColumnSource.h"
#include "QueryEngine/Storage/LoadContext.h"

namespace kiln {

/// A source that decodes into segments itself, with no Arrow between, and knows its `rows`.
class SegmentSource : public ColumnSource {
 public:
  /// A column for each of `fields`. Calls for different fields may overlap.
  /// @param table  Its name, for errors.
  /// @param onRows  Told of each further number of rows that is done, by one thread at a time.
  virtual std::vector<ColumnPtr> load(const std::string& table, std::span<const size_t> fields,
                                      const LoadContext& workers,
                                      FunctionRef<void(uint64_t)> onRows) = 0;

  /// Its first `rows` rows, or all if it has fewer. Null if they are best cut from a `read`.
  virtual std::shared_ptr<SegmentSource> head(uint64_t /*rows*/) const { return nullptr; }
};

}  // namespace kiln
