#include "QueryEngine/Split/TableShares.h"

#include <algorithm>
#include <ranges>

namespace kiln {

void TableShares::cutByKey(const Column& key, size_t field, Entry& entry) const {
  constexpr double kWorstImbalance = 1.25;
  const uint64_t rows = key.rows();
  if (!key.type().isInteger() || key.type() == TypeId::Int128 || !key.statistics().sorted) return;

  Entry cut{{field, evenBounds(key.statistics().range, count_)}, {0}};
  const auto valueAt = [&](uint64_t row) { return std::get<Int128>(key.at(row)); };
  const auto all = std::views::iota(uint64_t{0}, rows);
  for (const Int128 bound : cut.cut.bounds) {
    cut.edges.push_back(*std::ranges::lower_bound(all, bound, {}, valueAt));
  }
  cut.edges.push_back(rows);
  for (size_t share = 0; share < count_; ++share) {
    const uint64_t size = cut.edges[share + 1] - cut.edges[share];
    if (size > kWorstImbalance * rows / count_ + 1) return;
  }
  entry = std::move(cut);
}

TableShares::Shares TableShares::of(const TablePtr& table, const std::set<size_t>& fields) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& item) { return item.first.expired(); });
  Entry& entry = entries_[table];
  // A sorted column may be loaded only now. The table is then cut again, once.
  for (const size_t field : fields) {
    if (entry.cut.bounds.empty()) cutByKey(*table->column(field), field, entry);
  }
  while (entry.edges.size() <= count_) {
    entry.edges.push_back(table->rows() * entry.edges.size() / count_);
  }

  for (const size_t field : fields) {
    if (entry.columns.contains(field)) continue;
    const Table alone(table->name(), {table->schema()[field]}, table->rows(),
                      {table->column(field)});
    std::vector<ColumnPtr> slices;
    for (size_t share = 0; share < count_; ++share) {
      slices.push_back(alone.slice(entry.edges[share], entry.edges[share + 1])->column(0));
    }
    entry.columns[field] = std::move(slices);
  }

  Shares shares{entry.cut};
  for (size_t share = 0; share < count_; ++share) {
    std::vector<ColumnPtr> columns(table->schema().size());
    for (const size_t field : fields) columns[field] = entry.columns[field][share];
    const uint64_t rows = entry.edges[share + 1] - entry.edges[share];
    shares.tables.push_back(
        std::make_shared<Table>(table->name(), table->schema(), rows, std::move(columns)));
  }
  return shares;
}

}  // namespace kiln
