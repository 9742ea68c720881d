#pragma once

#include <set>

#include "QueryEngine/Codegen/Structures/JoinTable.h"
#include "QueryEngine/Codegen/Structures/RowBuffer.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

class RoundsTable;

/// What the rest of a pipeline tells its source.
enum class RowCost : uint8_t {
  Light,  ///< A little arithmetic, which is worth unrolling.
  Heavy,
};

/// What the operators of one plan share while they are translated.
class Query {
 public:
  Query(const Plan& plan, std::span<const TablePtr> tables, const CodegenOptions& options);

  const Plan& plan() const { return plan_; }
  const Table& table(const Scan& scan) const { return *tables_[scan.table]; }
  ProgramBuilder& builder() { return builder_; }

  std::string name(ColumnId column) const { return plan_.columns[column].name; }
  std::string text(const Expr& expr) const;

  /// A bitmap this large costs little beside a scan of the query's largest table.
  uint64_t maxBitmapBits() const { return maxBitmapBits_; }

  /// The keys of a join that scans want to filter by.
  std::vector<size_t> filteredKeys(const Join& join) const;
  void publish(const Join& join, std::shared_ptr<const JoinTable> table);
  /// Null if that join made no such set.
  const KeySet* keySet(const KeyFilter& filter) const;

  /// The rows of a shared node. The first call generates the pipelines that compute them.
  const RowSet& shared(size_t index);

  /// By `Recursion::id`, of those whose second input is being translated.
  std::map<size_t, std::shared_ptr<const RoundsTable>> recursions;

 private:
  void survey(const Node& node);

  const Plan& plan_;
  std::span<const TablePtr> tables_;
  ProgramBuilder builder_;
  uint64_t maxBitmapBits_ = uint64_t{1} << 20;
  std::set<std::pair<uint32_t, size_t>> filteredKeys_;
  std::map<uint32_t, std::shared_ptr<const JoinTable>> joinTables_;
  std::map<size_t, RowSet> shared_;
};

}  // namespace kiln
