#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "QueryEngine/Extension/Host.h"

namespace kiln::extension {

/// Tells whether a transaction sees the latest state of a table, and numbers those states.
///
/// The host reports a commit only once others can see it. So a transaction announces what it may
/// change before it does, and from then to its end that thing has no version.
class Writes {
 public:
  /// A table's `DataTableInfo`, which an ALTER keeps, or one of the two below. It is never read.
  using Subject = uintptr_t;
  static constexpr Subject kEveryTable = 0;
  /// All that binding depends on: the catalog, settings, variables and the rows of tables.
  static constexpr Subject kAnything = 1;

  using Time = uint64_t;
  Time now();

  void announce(Subject subject);
  /// Ends the announcements of a transaction, however it ended.
  void finish(const std::set<Subject>& subjects);

  /// When the last change to `subject` ended; nothing if one is under way or ended after `began`.
  std::optional<Time> version(Subject subject, Time began);

 private:
  struct Record {
    size_t writers = 0;
    Time ended = 0;
  };
  std::mutex mutex_;
  Time now_ = 1;
  std::map<Subject, Record> records_;
};

}  // namespace kiln::extension
