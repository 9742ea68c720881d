#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

struct LoadProgress {
  std::string table;
  uint64_t rowsDone = 0;
  uint64_t rowsTotal = 0;  ///< 0 when unknown.
  bool finished = false;
};

/// Called by one loading thread at a time.
using LoadObserver = std::function<void(const LoadProgress&)>;

/// An immutable table whose columns are loaded when first used. Thread-safe.
class Table {
 public:
  Table(std::string name, std::shared_ptr<ColumnSource> source);
  ~Table();

  const std::string& name() const;
  const std::vector<Field>& schema() const;

  /// Loads those of `fields` that are not loaded yet, in one pass over the source, and makes the
  /// row count known. After a failure nothing of that pass is kept, and it can be tried again.
  /// @throws UnsupportedError  A field has a type that Kiln lacks.
  void load(std::span<const size_t> fields, ThreadPool& pool, const StopToken& stop,
            const LoadObserver& observer = {});

  /// After any `load`.
  uint64_t rows() const;
  /// After a `load` of this field.
  ColumnPtr column(size_t field) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using TablePtr = std::shared_ptr<Table>;

}  // namespace kiln
