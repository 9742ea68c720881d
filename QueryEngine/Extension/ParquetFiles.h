#pragma once

#include <array>
#include <map>

#include "QueryEngine/Extension/Guest.h"
#include "duckdb/planner/operator/logical_get.hpp"

namespace kiln::extension {

/// The files of one of the host's Parquet scans, which Kiln reads by itself.
class ParquetFiles {
 public:
  /// @throws Declined  They are not plain local files that the host may read, or the scan has an
  ///         option that Kiln's reader may take differently.
  ParquetFiles(ClientContext& context, const LogicalGet& scan);

  /// The call of `read_parquet` for them.
  const std::string& call() const { return call_; }
  /// The name in SQL of one of the scan's columns, which the query then uses.
  std::string use(idx_t column);

  /// Whether the host would find the same files now, with the same content.
  bool areUnchanged(ClientContext& context) const;
  /// Whether one changed so lately that another change might not show in its times.
  bool areRecent() const { return areRecent_; }

 private:
  friend class ParquetTypes;
  using Stamp = std::array<int64_t, 4>;

  Value pattern_;
  std::vector<std::pair<std::string, Stamp>> files_;
  bool areRecent_ = false;
  std::string call_;
  vector<Identifier> names_;
  vector<LogicalType> types_;
  std::map<std::string, std::string> usedTypes_;
};

/// The types that Kiln gives the columns of files, which a cast must not hide. Thread-safe.
class ParquetTypes {
 public:
  /// @throws Declined  A column that is used has another type in Kiln than in the host.
  void requireSame(ClientContext& context, Guest& guest, const ParquetFiles& files);

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, std::string>> byCall_;
};

}  // namespace kiln::extension
