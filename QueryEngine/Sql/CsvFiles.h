#pragma once

#include <exception>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/RemoteFiles.h"
#include "QueryEngine/Readers/Csv/CsvTable.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// The CSV files that statements name by a path alone, each kept until it changes.
class CsvFiles {
 public:
  CsvFiles(const std::shared_ptr<Database>& database, RemoteFiles& remote)
      : remote_(remote), globs_(database), threads_(database->threads()) {}

  /// Before a statement is bound.
  /// @param checkFirst  Reads each file through as it is opened, for a statement that cannot be
  ///                    run again should a late row widen a type.
  void begin(bool checkFirst);
  void findFilesAs(const Settings& settings);

  /// The same table throughout the statement.
  /// @param pattern  SQL for a path, a glob or a list of them.
  /// @param owner  A pipe's rows are kept while this lives, since it cannot be read again.
  TablePtr open(const std::string& pattern, const std::shared_ptr<const void>& owner,
                const StopToken& stop);
  std::shared_ptr<ColumnSource> rows(const std::string& pattern) const;

  // The rest is about the files that were opened since `begin`.

  /// Throws what `open` threw.
  void rethrowFailure() const;
  /// Whether a type has widened, so that the statement must be bound again.
  /// @param readOn  First checks all rows.
  bool haveWidened(bool readOn, const StopToken& stop) const;
  void addTo(Dependencies& dependencies) const;
  std::string notice() const;
  /// @throws InputError
  void requireUnchanged() const;

 private:
  struct Entry {
    FileWatch files;
    bool isPipe = false;
    std::weak_ptr<const void> owner;
    std::shared_ptr<CsvTable> csv;
    std::shared_ptr<ColumnSource> source;
    TablePtr table;

    bool isOutdated() const { return !isPipe && !files.seemsCurrent(); }
  };
  Entry& find(const std::string& pattern, const std::shared_ptr<const void>& owner,
              const StopToken& stop);
  void readThrough(const CsvTable& csv, const StopToken& stop) const;

  RemoteFiles& remote_;
  Connection globs_;  ///< The user's own is busy binding.
  std::string globSettings_;
  unsigned threads_;
  bool checkFirst_ = false;
  std::map<std::vector<std::string>, Entry> entries_;  ///< By files.
  std::map<std::string, Entry*> opened_;               ///< By pattern.
  Sweeper sweeper_;
  std::exception_ptr failure_;
};

}  // namespace kiln
