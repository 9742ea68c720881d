#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Adbc/DriverConnection.h"

namespace kiln::adbc {

/// An `AdbcStatement`: SQL or a Substrait plan with its parameters, or rows to ingest.
class DriverStatement {
 public:
  explicit DriverStatement(std::shared_ptr<DriverConnection> connection)
      : connection_(std::move(connection)) {}

  void setOption(std::string_view key, std::string_view value);
  std::string option(std::string_view key) const;
  void setSql(std::string_view sql);
  void setSubstrait(std::string_view plan);
  void bind(Owned<ArrowArrayStream> rows) { bound_ = std::move(rows); }
  /// Planning waits for the parameters' values, so this only checks that there is a query.
  void prepare() const;

  Owned<ArrowSchema> parameterSchema() const;
  Owned<ArrowSchema> resultSchema();

  struct Outcome {
    Owned<ArrowArrayStream> rows;
    int64_t count = -1;  ///< Of the rows that were returned or changed, if known.
  };
  /// Runs the SQL once for each bound row, or ingests them all. They are then no longer bound.
  /// @param counts  Finds the count even where that takes computing all rows first.
  Outcome execute(bool counts);

  void cancel() { connection_->cancel(); }

 private:
  void forgetQuery();
  Result run(const QueryOptions& options, bool streams);
  Outcome ingest(QueryOptions options);
  std::vector<std::vector<SqlParameter>> takeParameters();

  std::shared_ptr<DriverConnection> connection_;
  std::vector<std::string> statements_;   ///< The last has the parameters and the result.
  std::optional<std::string> substrait_;  ///< In place of those.
  Owned<ArrowArrayStream> bound_;
  bool bindByName_ = false;
  Executor executor_ = Executor::Auto;
  double timeoutSeconds_ = 0;
  bool wasNative_ = false;
  std::string fallbackReason_;
  std::string delegated_;
  bool countsAtOnce_ = true;
  int64_t count_ = -1;              ///< Of the last run, if known.
  std::shared_ptr<MoreRows> more_;  ///< Which else can tell.

  struct {
    std::string table;
    std::string schema;
    std::string catalog;
    std::string mode = ADBC_INGEST_OPTION_MODE_CREATE;
    bool temporary = false;
  } target_;
};

}  // namespace kiln::adbc
