#include "QueryEngine/Codegen/Tuples/RowLayout.h"

#include <algorithm>

namespace kiln {

RowLayout::RowLayout(Layout& layout, const Row& row, const KeptColumns& kept, const Lazy& implied) {
  constexpr int kRowNumberBytes = 4;
  constexpr int kStringBytes = 12;
  std::map<const LazyValue*, int> bytesByIndex;
  for (const ColumnId id : kept.deferred) {
    const LazyValue& value = *row[id];
    if (!value.origin()) continue;
    bytesByIndex[value.index().get()] +=
        value.facts().isPlainString() ? kStringBytes : value.column()->values->stride;
  }

  const auto keep = [&](ColumnId id, bool mayDefer) {
    const auto isThis = [id](const KeptColumn& column) { return column.id == id; };
    if (std::any_of(columns_.begin(), columns_.end(), isThis)) return;
    const Lazy& value = row[id];
    if (mayDefer && value->isAlwaysNull()) {
      // Read back from an array, it would cost the text of a union its codes.
      columns_.push_back({.id = id, .null = LazyValue::null(value->facts().type)});
    } else if (value->origin() && value->index() == implied) {
      columns_.push_back({id, std::nullopt, value->column()});
    } else if (mayDefer && value->origin() &&
               bytesByIndex[value->index().get()] > kRowNumberBytes) {
      columns_.push_back({id, fieldFor(layout, value->index()), value->column()});
    } else {
      columns_.push_back({id, fieldFor(layout, value), nullptr});
    }
  };
  for (const ColumnId id : kept.copied) keep(id, false);
  for (const ColumnId id : kept.deferred) keep(id, true);
}

size_t RowLayout::fieldFor(Layout& layout, const Lazy& source) {
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].source == source) return i;
  }
  fields_.push_back({source, layout.add(source->facts())});
  return fields_.size() - 1;
}

std::vector<Cell> RowLayout::encode(PipelineBuilder& kernel) const {
  std::vector<Cell> cells;
  for (const StoredField& field : fields_) {
    for (Cell& cell : field.stored->encode(kernel, field.source->read(kernel))) {
      cells.push_back(std::move(cell));
    }
  }
  return cells;
}

Row RowLayout::rowAt(const Lazy& index, const Lazy& implied) const {
  std::vector<Lazy> fields;
  fields.reserve(fields_.size());
  for (const StoredField& field : fields_) fields.push_back(LazyValue::load(field.stored, index));
  Row row;
  for (const KeptColumn& column : columns_) {
    if (column.null) {
      row.bind(column.id, column.null);
      continue;
    }
    const Lazy& field = column.field ? fields[*column.field] : implied;
    row.bind(column.id, column.table ? LazyValue::load(column.table, field) : field);
  }
  return row;
}

StoredPtr RowLayout::copyOf(ColumnId column) const {
  for (const KeptColumn& kept : columns_) {
    if (kept.id == column && kept.field && !kept.table) return fields_[*kept.field].stored;
  }
  return nullptr;
}

}  // namespace kiln
