#include "QueryEngine/Split/Copy.h"

#include <algorithm>

namespace kiln {

RenamedCopy::RenamedCopy(Plan& plan, const Node& original) : node(cloneNode(original)) {
  const auto rename = [this](ColumnId& column) { column = columns.at(column)->column; };
  const auto renameFilters = [&](auto* scan) {
    if (scan == nullptr) return;
    for (KeyFilter& filter : scan->keyFilters) rename(filter.column);
  };
  forEachNode(*node, [&](Node& copy) {
    forEachDefinition(copy, [&](ColumnId& column) {
      const Field field = plan.columns[column];
      columns[column] = plan.ref(plan.addColumn(field.name, field.type));
      rename(column);
    });
    forEachExpr(copy, [&](ExprPtr& expr) { expr = translate(expr); });
    renameFilters(copy.as<Scan>());
    renameFilters(copy.as<SharedScan>());
    if (auto* all = copy.as<UnionAll>()) {
      for (auto& sources : all->sources) std::ranges::for_each(sources, rename);
    }
    copy.output.clear();
  });
}

ExprPtr RenamedCopy::translate(const ExprPtr& expr) const {
  return substitute(expr, [this](ColumnId column) { return columns.at(column); });
}

}  // namespace kiln
