#include "QueryEngine/Codegen/Operators/Query.h"

#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "Shared/Text.h"

namespace kiln {

Query::Query(const Plan& plan, std::span<const TablePtr> tables, const CodegenOptions& options)
    : plan_(plan), tables_(tables), builder_(options) {
  for (const NodePtr& node : plan.shared) {
    if (node) survey(*node);
  }
  survey(*plan.root);
  // Partitions do not make a bitmap smaller, so one may take only a sixteenth of the memory.
  maxBitmapBits_ = std::min(maxBitmapBits_, options.memoryLimitBytes / 2);
}

void Query::survey(const Node& node) {
  constexpr uint64_t kBitsPerRow = 16;
  if (const auto* scan = node.as<Scan>()) {
    maxBitmapBits_ = std::max(maxBitmapBits_, table(*scan).rows() * kBitsPerRow);
  }
  for (const KeyFilter& filter : keyFiltersOf(node)) filteredKeys_.emplace(filter.join, filter.key);
  for (const NodePtr& input : node.inputs) survey(*input);
}

std::string Query::text(const Expr& expr) const {
  constexpr size_t kLongest = 200;
  std::string text = toString(expr, [this](ColumnId column) { return name(column); });
  if (text.size() <= kLongest) return text;
  text.resize(text.rfind(' ', kLongest) + 1);
  return text + "...";
}

std::vector<size_t> Query::filteredKeys(const Join& join) const {
  std::vector<size_t> keys;
  for (size_t key = 0; key < join.keys.size(); ++key) {
    if (filteredKeys_.contains({join.id, key})) keys.push_back(key);
  }
  return keys;
}

void Query::publish(const Join& join, std::shared_ptr<const JoinTable> table) {
  joinTables_[join.id] = std::move(table);
}

const KeySet* Query::keySet(const KeyFilter& filter) const {
  const auto found = joinTables_.find(filter.join);
  return found == joinTables_.end() ? nullptr : found->second->keySet(filter.key);
}

const RowSet& Query::shared(size_t index) {
  if (!shared_.contains(index)) {
    const Node& node = *plan_.shared[index];
    KeptColumns kept;
    for (const ColumnId column : node.output) {
      (plan_.columns[column].type.isString() ? kept.deferred : kept.copied).push_back(column);
    }
    RowSet rows =
        materialize(*this, node, kept, {.keepOrder = orderOf(*this, node) == Order::Sorted});
    rows.name = concat("shared result ", index);
    shared_.emplace(index, std::move(rows));
  }
  return shared_.at(index);
}

}  // namespace kiln
