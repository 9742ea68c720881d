#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

// Splits a plan into stages for several workers, each of which holds one share of every table. A
// share is a run of rows, and the shares in order are the table.

namespace kiln {

/// Says that a table's shares were cut where an integer column, which has no NULL, reaches each of
/// `bounds`: one fewer than there are shares, ascending. Tables with equal bounds join in place.
struct KeyCut {
  size_t field = 0;
  std::vector<Int128> bounds;  ///< Empty if the shares were cut anywhere.
};

/// Bounds that cut `keys` evenly. They are round, so that ranges that nearly agree get the same.
std::vector<Int128> evenBounds(const Range& keys, size_t shares);

struct SplitOptions {
  size_t shares = 1;
  std::vector<KeyCut> cuts;  ///< By `Scan::table`.
  /// A worker may hold all rows of the columns that a scan reads, if they are no larger than this.
  uint64_t wholeScanBytes = uint64_t{128} << 20;
  /// For tests: unless 0, the split is a random one of those that are right.
  uint64_t randomSeed = 0;
};

/// What one of a stage's tables is.
struct StageInput {
  enum class Kind : uint8_t {
    Whole,     ///< All of the original plan's table `index`.
    Share,     ///< This worker's share of it.
    Exchange,  ///< What stage `index` sent to this worker, in the order of the senders.
  };
  Kind kind;
  size_t index;

  bool operator==(const StageInput&) const = default;
};

/// Where the rows of a stage go.
enum class Delivery : uint8_t {
  Gather,     ///< To the first worker; of the last stage, to the caller.
  Broadcast,  ///< To every worker.
  Shuffle,    ///< Each to the worker that the plan's last output names, which is not sent.
  Keep,       ///< To the worker that made them.
};

struct Stage {
  Plan plan;                       ///< Not optimised: each worker does that for its own rows.
  std::vector<StageInput> inputs;  ///< By `Scan::table`.
  bool everywhere = false;         ///< Whether every worker runs it, or only the first.
  Delivery delivery = Delivery::Gather;
  double estimatedRows = 0;  ///< Of all workers together.

  /// The columns that arrive.
  std::vector<Field> fields() const;
};

/// Stages that give the result of an optimised plan. Each reads only those before it. Any plan can
/// be split: an operator that needs all of its input gets it, on one worker.
std::vector<Stage> splitPlan(const Plan& plan, std::span<const TablePtr> tables,
                             const SplitOptions& options);

/// The fields of one of its tables that a plan reads.
std::set<size_t> scannedFields(const Plan& plan, size_t table);

std::string_view toString(Delivery delivery);

/// For people. `tableNames` are those of the original plan.
std::string describe(std::span<const Stage> stages, const std::vector<std::string>& tableNames);

}  // namespace kiln
