#pragma once

#include "QueryEngine/Extension/Guest.h"
#include "duckdb/common/types/column/column_data_collection.hpp"
#include "duckdb/planner/logical_operator.hpp"

namespace kiln::extension {

/// What Kiln made of a subtree.
struct Answer {
  /// In the host's memory, so its limit and its temporary folder apply.
  shared_ptr<ColumnDataCollection> rows;
  std::string device;
  std::string work;  ///< Such as "aggregate, 2 joins".
};

/// Runs `sql` in Kiln to its last row. Under a plain EXPLAIN it only asks whether Kiln can.
/// @throws Declined  Kiln cannot run it, it fails, or it has other types.
Answer askKiln(ClientContext& context, Guest& guest, const std::string& sql,
               const vector<LogicalType>& types, bool onlyExplains);

/// The operator KILN, which gives those rows.
unique_ptr<LogicalOperator> scanOf(Answer answer, TableIndex index);

}  // namespace kiln::extension
