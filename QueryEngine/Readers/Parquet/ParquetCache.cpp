#include "QueryEngine/Readers/Parquet/ParquetCache.h"

#include <algorithm>
#include <filesystem>

#include "CudaMgr/Host/HostPool.h"
#include "QueryEngine/Readers/Parquet/ParquetSource.h"

namespace kiln {
namespace {

/// Cached plans keep their own tables, so this only bounds those that other queries can find.
constexpr size_t kMostAssemblies = 256;

bool covers(const RowGroupChoice& held, const RowGroupChoice& needed) {
  return std::ranges::equal(held, needed, [](bool has, bool needs) { return has || !needs; });
}

}  // namespace

ParquetCache::FilesPtr ParquetCache::find(const TableReference& reference) const {
  const auto found = std::ranges::find(lists_, reference, &ParquetFiles::table);
  return found == lists_.end() ? nullptr : *found;
}

ParquetCache::FilesPtr ParquetCache::add(const TableReference& reference, FileWatch watch,
                                         const StopToken& stop) {
  std::mutex mutex;
  const auto open = [&](const Location& file) {
    std::error_code error;
    const std::string canonical = std::filesystem::canonical(localPath(file.path), error);
    const std::string& key = error || file.remote ? file.path : canonical;
    std::unique_lock lock(mutex);
    const auto known = files_.find(key);
    if (known != files_.end() && known->second->stamp.seemsCurrent()) return known->second;
    lock.unlock();
    auto opened = std::make_shared<ParquetFile>(Location(key, file.remote));
    lock.lock();
    return files_[key] = std::move(opened);
  };
  return lists_.emplace_back(
      std::make_shared<ParquetFiles>(reference, std::move(watch), stop, open));
}

void ParquetCache::dropIf(const std::function<bool(const ParquetFiles&)>& isOutdated) {
  const size_t dropped = std::erase_if(lists_, [&](const FilesPtr& files) {
    if (!isOutdated(*files)) return false;
    std::erase_if(assemblies_, [&](const Assembly& known) { return known.files == files; });
    return true;
  });
  if (dropped == 0) return;
  std::erase_if(files_, [](const auto& entry) { return !entry.second->stamp.seemsCurrent(); });
}

TablePtr ParquetCache::tableFor(const FilesPtr& files, const ParquetNeeds& needs, bool mayOverlap,
                                const ForeignParquetReader& foreign) {
  Assembly* same = nullptr;
  TablePtr loaded;
  for (Assembly& known : assemblies_) {
    if (known.files != files || !covers(known.groups, needs.groups)) continue;
    if (known.groups == needs.groups) same = &known;
    const auto isLoaded = [&](size_t field) { return known.table->isLoaded(field); };
    if (!known.table || !std::ranges::all_of(needs.fields, isLoaded)) continue;
    if (!loaded || known.table->knownRows() < loaded->knownRows()) loaded = known.table;
  }
  if (loaded) return loaded;
  if (same != nullptr && same->table) return same->table;

  retireOverlapped(*files, needs, mayOverlap);
  TablePtr table = std::make_shared<Table>(displayName(files->table.files),
                                           openParquet(files, needs.groups, threads_, foreign));
  if (same != nullptr) {
    *same = {files, needs.groups, table, true};
  } else {
    if (assemblies_.size() == kMostAssemblies) assemblies_.erase(assemblies_.begin());
    assemblies_.push_back({files, needs.groups, table});
  }
  return table;
}

/// A column is contiguous, so tables that overlap each hold a copy of the rows. One gives way if
/// the new table has other rows and half of its values, or a sliding window would leave one at each
/// step.
void ParquetCache::retireOverlapped(const ParquetFiles& files, const ParquetNeeds& needs,
                                    bool mayOverlap) {
  std::set<const parquet::RowGroup*> groups;
  for (size_t i = 0; i < needs.groups.size(); ++i) {
    if (needs.groups[i]) groups.insert(files.groups[i].rows);
  }
  std::set<std::string_view> names;
  for (const size_t field : needs.fields) names.insert(files.schema[field].name);

  bool hasRetired = false;
  uint64_t retiredBytes = 0;
  for (Assembly& known : assemblies_) {
    if (!known.table || known.isRecurring) continue;
    std::vector<ParquetFiles::Group> own;
    std::vector<ParquetFiles::Group> shared;
    for (size_t i = 0; i < known.groups.size(); ++i) {
      const ParquetFiles::Group& group = known.files->groups[i];
      if (known.groups[i]) (groups.contains(group.rows) ? shared : own).push_back(group);
    }
    if (!mayOverlap && !shared.empty())
      throw UnsupportedError("An earlier query may be loading these rows");
    if (shared.empty() || (known.files.get() == &files && shared.size() == groups.size())) continue;

    const std::vector<Field>& schema = known.table->schema();
    const auto isShared = [&](size_t field) { return names.contains(schema[field].name); };
    std::vector<size_t> fields;
    for (size_t i = 0; i < schema.size(); ++i) {
      if (known.table->isLoaded(i)) fields.push_back(i);
    }
    const size_t sharedChunks = shared.size() * std::ranges::count_if(fields, isShared);
    if (fields.empty() || 2 * sharedChunks < (shared.size() + own.size()) * fields.size()) continue;

    // The new table takes over the shared groups. The others must not keep whole columns alive.
    ThreadPool pool(own.empty() ? 1 : threads_);
    for (const size_t field : fields) {
      if (!isShared(field)) continue;
      std::vector<KeptSegments*> left;
      for (const auto& group : own) left.push_back(known.files->segmentsOf(group, field));
      const ColumnPtr column = known.table->column(field);
      setAside(left, *column, pool);
      const ColumnSizes sizes(*column);
      retiredBytes += *sizes.values + sizes.bytes.value_or(0);
    }
    std::exchange(known.table, nullptr)->retire();
    hasRetired = true;
  }
  if (!hasRetired) return;
  onRetired_();
  // The new table needs about as much as those had. What else the pool holds would only pile up.
  device::HostPool::instance().trimTo(retiredBytes);
}

}  // namespace kiln
