#include "QueryEngine/Readers/Parquet/ParquetTable.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr size_t kMostSubsets = 32;

bool covers(const RowGroupChoice& held, const RowGroupChoice& needed) {
  return std::ranges::equal(held, needed, [](bool has, bool needs) { return has || !needs; });
}

}  // namespace

bool ParquetTable::dependsOnSettings() const {
  // Only a conversion to or from a zoned timestamp asks for the time zone and the calendar.
  return std::ranges::any_of(files_->files, [this](const ParquetFiles::File& file) {
    const bool isZoned = std::ranges::any_of(file.footer.columns, &parquet::TopColumn::isZoned);
    for (size_t i = 0; i < file.leaves.size(); ++i) {
      const TypeId type = files_->table.schema[i].type.id();
      if (file.leaves[i] == nullptr && (isZoned || type == TypeId::TimestampTz)) return true;
    }
    return false;
  });
}

TablePtr ParquetTable::tableFor(const Plan& plan, size_t table) {
  ParquetNeeds needs = findNeeds(plan, table, *files_);
  for (const Version& version : versions_) {
    if (covers(version.holds.groups, needs.groups) &&
        std::ranges::includes(version.holds.fields, needs.fields)) {
      return version.table;
    }
  }

  // Subsets may add up to three quarters of the rows. After that the whole table is loaded, so no
  // sequence of queries reads a column twice over.
  const RowGroupChoice all(needs.groups.size(), true);
  const auto holding = [this](const RowGroupChoice& groups) {
    return std::ranges::find_if(versions_,
                                [&](const Version& known) { return known.holds.groups == groups; });
  };
  if (needs.groups != all && holding(needs.groups) == versions_.end()) {
    rowsInSubsets_ += rowsIn(*files_, needs.groups);
    if (rowsInSubsets_ > rowsIn(*files_, all) / 4 * 3) needs.groups = all;
  }
  if (needs.groups == all || versions_.size() >= kMostSubsets) {
    std::erase_if(versions_, [&](const Version& known) { return known.holds.groups != all; });
  }

  auto version = holding(needs.groups);
  if (version == versions_.end()) {
    auto source = openParquet(files_, needs.groups, threads_, foreign_);
    versions_.push_back(
        {{.groups = needs.groups}, std::make_shared<Table>(name_, std::move(source))});
    version = versions_.end() - 1;
  }
  version->holds.fields.merge(needs.fields);
  return version->table;
}

}  // namespace kiln
