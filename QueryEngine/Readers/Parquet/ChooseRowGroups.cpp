#include "QueryEngine/Readers/Parquet/ChooseRowGroups.h"

#include <algorithm>

#include "QueryEngine/Plan/ValueBounds.h"

// NOLINTBEGIN(misc-no-recursion): plans and expressions have a limited depth.

namespace kiln {
namespace {

ValueBounds boundsIn(const ParquetFiles::Group& group, const Scan& scan, ColumnId column) {
  const auto binding = std::ranges::find(scan.columns, column, &Scan::Binding::column);
  const parquet::Leaf* leaf =
      binding == scan.columns.end() ? nullptr : group.file->leaf(binding->field);
  if (leaf == nullptr) return {};
  const parquet::Chunk& chunk = group.rows->chunks[leaf->chunk];
  return {parquet::boundOf(*leaf, chunk.min), parquet::boundOf(*leaf, chunk.max)};
}

/// @param conditions  Those of the filters directly above `node`.
void addNeeds(const Node& node, std::vector<ExprPtr> conditions, size_t table,
              const ParquetFiles& files, ParquetNeeds& needs) {
  if (const auto* scan = node.as<Scan>(); scan != nullptr && scan->table == table) {
    for (const Scan::Binding& binding : scan->columns) needs.fields.insert(binding.field);
    for (size_t i = 0; i < files.groups.size(); ++i) {
      const auto boundsOf = [&](ColumnId id) { return boundsIn(files.groups[i], *scan, id); };
      needs.groups[i] = needs.groups[i] || std::ranges::all_of(conditions, [&](const ExprPtr& one) {
                          return mayPass(*one, boundsOf);
                        });
    }
  }
  if (const auto* filter = node.as<Filter>()) {
    conditions.insert(conditions.end(), filter->conditions.begin(), filter->conditions.end());
  } else {
    conditions.clear();
  }
  for (const NodePtr& input : node.inputs) addNeeds(*input, conditions, table, files, needs);
}

}  // namespace

ParquetNeeds findNeeds(const Plan& plan, size_t table, const ParquetFiles& files) {
  ParquetNeeds needs{.groups = RowGroupChoice(files.groups.size())};
  for (const NodePtr& node : plan.shared) {
    if (node) addNeeds(*node, {}, table, files, needs);
  }
  addNeeds(*plan.root, {}, table, files, needs);
  return needs;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
