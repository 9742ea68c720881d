#pragma once

#include <map>
#include <mutex>
#include <set>

#include "QueryEngine/Split/Stages.h"

namespace kiln {

/// Cuts tables that are in this process into shares. It remembers them, so that the devices keep
/// their copies for as long as the table lives. Thread-safe.
class TableShares {
 public:
  struct Shares {
    KeyCut cut;
    std::vector<TablePtr> tables;
  };

  explicit TableShares(size_t count) : count_(count) {}

  /// @param fields  Those that the shares need, which are loaded.
  Shares of(const TablePtr& table, const std::set<size_t>& fields);

 private:
  struct Entry {
    KeyCut cut;
    std::vector<uint64_t> edges;                       ///< The rows at which shares begin and end.
    std::map<size_t, std::vector<ColumnPtr>> columns;  ///< By field and share.
  };

  void cutByKey(const Column& key, size_t field, Entry& entry) const;

  size_t count_;
  std::mutex mutex_;
  std::map<std::weak_ptr<Table>, Entry, std::owner_less<>> entries_;
};

}  // namespace kiln
