#pragma once

#include <map>
#include <string>
#include <vector>

#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Sql/TableCache.h"
#include "QueryEngine/Sql/TableMentions.h"

namespace kiln {

/// DuckDB cannot serialise a call of read_csv or read_json. So a query is bound with an empty
/// temporary table in place of each, and a temporary copy of each view that leads to one. They go
/// with this object.
class StandIns {
 public:
  StandIns(Connection& connection, Catalog& catalog, TableCache& tables, const StopToken& stop)
      : connection_(connection), catalog_(catalog), tables_(tables), stop_(stop) {}
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;
  ~StandIns();

  /// The query to bind in place of `query`.
  Statement rewrite(const Statement& query);

  /// The call that a scan stands for, if any.
  std::shared_ptr<ReaderCall> find(const TableReference& scanned) const;

  /// Of every call that was replaced, whether or not the plan still scans it.
  const FileWatch& files() const { return files_; }

  /// Whether the name of a stand-in shows in `text`.
  static bool showsIn(std::string_view text);

 private:
  // Each gives the name of the stand-in, or nothing.
  std::string replaceCall(const TableMention& table, const Statement& query);
  std::string replaceReader(const Statement& call, const std::vector<std::string>& paths);
  std::string replaceView(const View& view);

  std::string create(std::string_view kind, const std::string& definition);

  Connection& connection_;
  Catalog& catalog_;
  TableCache& tables_;
  const StopToken& stop_;
  std::map<std::string, std::string> replaced_;               ///< By the SQL of a relation or view.
  std::map<std::string, std::shared_ptr<ReaderCall>> calls_;  ///< By the stand-in's name.
  std::vector<std::string> dropStatements_;
  FileWatch files_;
};

}  // namespace kiln
