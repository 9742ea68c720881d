#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kiln/Session.h"

// What the Python package's `kiln.dask` is made of. Not for other programs: any release may change
// it. docs/cluster.md describes the whole.

namespace kiln {
struct Field;
}

namespace kiln::detail {

/// Batches of rows, each packed to go to another process.
using Parcels = std::vector<std::string>;
using ParcelViews = std::vector<std::string_view>;

/// How one table lies on the workers.
struct ClusterLayout {
  uint64_t rows = 0;
  /// For each column that a query reads, `ClusterTable::summarize` of each share in order.
  std::map<std::string, std::vector<std::string>> summaries;
  /// If there are bounds, the shares may have been cut where this column reaches each.
  std::string keyColumn;
  std::vector<int64_t> bounds;
};

struct ClusterStage {
  struct Input {
    std::string kind;  ///< "whole", "share" or "exchange".
    std::string table;
    std::set<std::string> columns;  ///< Those that are read.
    size_t stage = 0;               ///< Of an exchange.
  };
  std::string planJson;
  std::vector<Input> inputs;
  bool everywhere = false;
  std::string delivery;  ///< "gather", "broadcast", "shuffle" or "keep".
  double estimatedRows = 0;
};

struct ClusterPlan {
  std::vector<ClusterStage> stages;
  std::shared_ptr<const std::vector<Field>> fields;  ///< Of the result.
  std::string description;
  bool reusable = false;  ///< Whether it holds until a table changes.
};

/// What a worker needs to know to read some of a table's Parquet files.
struct ClusterScan {
  std::vector<std::string> files;
  std::vector<std::pair<std::string, std::string>> columns;  ///< Names and types.
  std::string options;
  bool unionByName = false;
};

/// Parquet files, as a session found and typed them. Immutable.
class ClusterFiles {
 public:
  /// @param source  A path as for `Session::registerFile`, or a list of files.
  /// @throws InputError, UnsupportedError
  explicit ClusterFiles(const std::variant<std::string, std::vector<std::string>>& source);

  ClusterScan scan() const;
  /// For each file, the rows of each of its row groups.
  std::vector<std::vector<uint64_t>> groupRows() const;
  /// The least and the greatest value of each row group that has rows, in turn. Empty unless the
  /// column holds integers, and the footers give them all.
  std::vector<int64_t> groupBounds(size_t column) const;

  /// As `FileWatch::unchanged` and `FileWatch::isCurrent`.
  bool filesAreUnchanged() const;
  bool filesAreCurrent() const;
  /// Whether the source is sure to stand for these same files still.
  bool isCurrent() const;

 private:
  friend class ClusterPlanner;
  struct State;
  std::shared_ptr<const State> state_;
};

/// Turns SQL into stages, knowing only the tables' schemas and summaries. Thread-safe.
class ClusterPlanner {
 public:
  ClusterPlanner();
  ~ClusterPlanner();

  /// @param noRows  A stream with the table's schema, and batches that have its ENUMs' labels.
  /// @return  The names that SQL has for its columns.
  std::vector<std::string> setTable(const std::string& name, Owned<ArrowArrayStream> noRows);
  void setFiles(const std::string& name, const ClusterFiles& files);
  void dropTable(const std::string& name);

  /// By table.
  /// @throws InputError, UnsupportedError
  std::map<std::string, std::set<std::string>> columnsRead(
      std::string_view sql, const std::vector<SqlParameter>& parameters);

  /// @param randomSeed  For tests: unless 0, the split is a random one of those that are right.
  ClusterPlan plan(std::string_view sql, const std::vector<SqlParameter>& parameters,
                   const std::map<std::string, ClusterLayout>& tables, size_t shares,
                   uint64_t wholeScanBytes, uint64_t randomSeed);

  /// Where to cut a sorted column whose values run from `min` to `max`.
  static std::vector<int64_t> bounds(int64_t min, int64_t max, size_t shares);

  /// The last stage's rows as a query's result.
  static Result finish(const ClusterPlan& plan, const ParcelViews& rows);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Rows that stay on a worker, in columns that are added as queries need them. Thread-safe.
class ClusterTable {
 public:
  ClusterTable(std::string name, uint64_t rows);

  /// Of a column that is loaded.
  std::string summarize(const std::string& column, size_t shares) const;
  /// Of a column of integers that is loaded. It is a guess unless the column is sorted.
  uint64_t rowsBelow(const std::string& column, int64_t bound) const;

 private:
  friend class ClusterWorker;
  struct State;
  std::shared_ptr<State> state_;
};

/// A stage that is compiled for its tables, and holds them. Thread-safe.
class ClusterProgram {
 public:
  /// @param shuffleTo  How many workers a shuffle goes to; 0 if the stage does not end in one.
  /// @return  The rows for each of those, or else all as one; and what DuckDB worked out.
  std::pair<std::vector<Parcels>, std::vector<std::string>> run(size_t shuffleTo,
                                                                const std::stop_token& stop) const;

 private:
  friend class ClusterWorker;
  struct State;
  std::shared_ptr<State> state_;
};

/// One device, which runs stages. Thread-safe.
class ClusterWorker {
 public:
  /// A table whose columns are loaded, or the rows of an exchange.
  using Input = std::variant<ClusterTable, ParcelViews>;

  /// @param hostLimitBytes  Bounds the columns in host memory, and the CPU's budget; 0 for none.
  ClusterWorker(const SessionOptions& options, uint64_t hostLimitBytes);

  std::string deviceName() const;
  bool isGpu() const;

  /// Takes the pages of all columns that lie in temporary files out of the resident set.
  static void releaseSpilledPages();

  /// Adds these columns of `rows`.
  void load(ClusterTable& table, const std::set<std::string>& columns, Owned<ArrowArrayStream> rows,
            const std::stop_token& stop);
  /// The same from files, in which `skipped` rows come before the table's.
  void read(ClusterTable& table, const std::set<std::string>& columns, const ClusterScan& scan,
            uint64_t skipped, const std::stop_token& stop);

  ClusterProgram prepare(std::string_view planJson, const std::vector<Input>& inputs,
                         const std::stop_token& stop);

 private:
  friend class ClusterProgram;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::detail
