#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// One version of some CSV files, read as one table by the rules of docs/csv.md. Thread-safe.
class CsvTable {
 public:
  /// Reads the first rows, to propose layout and types, and the rest only if those are ambiguous.
  /// A pipe is read to its end, and kept. @throws InputError
  /// @param watch  Has the versions of those that are remote.
  CsvTable(const std::vector<std::string>& files, unsigned threads, const StopToken& stop,
           const FileWatch& watch = {});

  /// The rows under the types known now. It may outlive this object. A read that meets a value
  /// which does not fit fails, naming file, line and value. If wider types settle that, this gives
  /// a new pointer from then on, whose types fit every row; the caller binds its statement again.
  std::shared_ptr<ColumnSource> source() const;

  /// Such as that a title line was passed over; or empty.
  std::string notice() const;

 private:
  struct State;
  class Source;
  std::shared_ptr<State> state_;
  mutable std::shared_ptr<Source> source_;
};

}  // namespace kiln
