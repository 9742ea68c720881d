#include "QueryEngine/Sql/ParquetFaults.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "QueryEngine/DuckDb/ParquetRows.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/Parquet/Pages.h"

namespace kiln {
namespace {

constexpr size_t kMostFilesKept = size_t{1} << 16;

/// DuckDB may need little of a larger table, and checking it would take longer than the query.
constexpr uint64_t kMostBytesChecked = uint64_t{1} << 30;

bool isPartitionKey(const std::string& path, const std::string& name) {
  return partitionsOf(lowerCase(path)).contains(lowerCase(name));
}

/// SQL that is true where a column, nested or not, holds a NaN or a negative zero.
std::string holdsOddFloat(const parquet::TopColumn& column) {
  const std::string name = quoteName(column.name);
  if (column.isNested) {
    return concat("system.main.regexp_matches(", name, R"(::VARCHAR, '\bnan\b|-0\.0\b'))");
  }
  return concat("system.main.isnan(", name, ") OR (system.main.signbit(", name,
                ") AND system.main.least(", name, ") = 0)");
}

}  // namespace

bool NamedColumns::reads(const std::string& column) const {
  return readsUnnamed || words.contains(lowerCase(column));
}

bool NamedColumns::mentions(std::initializer_list<std::string> choices) const {
  return std::ranges::any_of(choices, [this](const auto& word) { return words.contains(word); });
}

ScanMend ParquetFaults::inBinding(const ParquetScan& scan, const NamedColumns& use,
                                  const StopToken& stop) {
  ScanMend mend{.options = partitionTypes(scan, use, stop)};
  if (!mend.options.empty()) {
    mend.fault = "a NULL partition would make the others text, unless hive_types is given";
  }
  for (const std::string& alias : scan.columnAliases) {
    if (alias != "filename" && !isPartitionKey(scan.files[0], alias)) continue;
    mend.needsSubquery = true;
    mend.fault = concat("the alias ", quoteName(alias), " would be taken for a part of the path");
  }
  return mend;
}

ScanMend ParquetFaults::inReading(const ParquetScan& scan, const NamedColumns& use, bool wantsProof,
                                  const StopToken& stop) {
  checkPages(scan, use, stop);
  checkCasts(scan, use, stop);
  ScanMend bound = inBinding(scan, use, stop);
  ScanMend mend{.options = bound.options, .needsSubquery = bound.needsSubquery};
  distrustBounds(scan, use, wantsProof, mend, stop);
  const bool mayUnite = lowerCase(scan.options).find("union_by_name") != std::string::npos;
  if (!mend.isSubquery() && use.extremes.empty() && !mayUnite) return bound;

  const Columns table = describe(scan.paths, scan.options, stop);
  for (const std::string& name : std::exchange(mend.opaque, {})) {
    if (table.contains(name)) mend.opaque.insert(table.at(name).first);
  }
  distrustTotals(scan, use, table, mend);
  if (mend.fault.empty()) {
    if (wantsProof) mend.opaque.clear();
    mend.fault = bound.fault;
  }
  for (const char* name : kVirtualColumns) {
    if (!table.contains(name)) mend.virtualColumns.emplace_back(name);
  }
  return mend;
}

void ParquetFaults::checkPages(const ParquetScan& scan, const NamedColumns& use,
                               const StopToken& stop) {
  if (files_.size() > kMostFilesKept) files_.clear();
  const FileWatch remote = remote_.locate(scan.files, stop);
  std::vector<std::string> unknown;
  for (const std::string& path : scan.files) {
    stop.check();
    const File& file = files_[path];
    if (file.columns.empty() || !file.stamp.seemsCurrent()) unknown.push_back(path);
  }
  std::mutex mutex;
  ThreadPool(requestsAtOnce(unknown)).parallelFor(unknown.size(), [&](size_t i) {
    stop.check();
    File file = readFooter(remote.locationOf(unknown[i]));
    const std::scoped_lock lock(mutex);
    files_[unknown[i]] = std::move(file);
  });

  auto local = scan.files | std::views::filter(std::not_fn(isUrl));
  uint64_t bytes = 0;
  for (const std::string& path : local) {
    for (const auto& column : files_[path].columns)
      bytes += use.reads(column.name) ? column.bytes : 0;
  }
  if (bytes > kMostBytesChecked) return;
  for (const std::string& path : local) {
    File& known = files_[path];
    const auto isDue = [&](const parquet::TopColumn& column) {
      return use.reads(column.name) && !known.checked.contains(column.firstChunk);
    };
    if (std::ranges::none_of(known.columns, isDue)) continue;
    namingFile(path, [&] {
      const parquet::File file(path);
      const parquet::Footer footer = file.footer();
      for (const parquet::TopColumn& column : footer.columns) {
        if (!isDue(column)) continue;
        checkChecksums(file, column, footer.groups, stop);
        known.checked.insert(column.firstChunk);
      }
    });
  }
}

ParquetFaults::File ParquetFaults::readFooter(const Location& location) {
  File file;
  try {
    if (file.stamp.addFile(location)) file.columns = parquet::File(location).footer().columns;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): DuckDB decrypts it, or refuses.
  }
  return file;
}

ParquetFaults::Columns ParquetFaults::describe(const std::string& paths, const std::string& options,
                                               const StopToken& stop) {
  Columns columns;
  const std::string sql = concat("DESCRIBE FROM system.main.read_parquet(", paths, options, ')');
  for (const auto& row : connection_.queryText(sql, stop)) {
    columns[lowerCase(row[0])] = {row[0], row[1]};
  }
  return columns;
}

bool ParquetFaults::hasRow(const std::string& path, const ParquetScan& scan,
                           const std::string& condition, const StopToken& stop) {
  const std::string sql =
      concat("SELECT '' FROM system.main.read_parquet(", quoteString(escapeGlob(path)),
             scan.options, ") WHERE ", condition, " LIMIT 1");
  const std::string key = catalog_.settings(stop).timeZone + sql;
  std::map<std::string, bool>& known = files_[path].hasRow;
  if (!known.contains(key)) known.emplace(key, !connection_.queryText(sql, stop).empty());
  return known[key];
}

/// DuckDB tells a key's type from the names of its folders, and takes a NULL's name for text.
std::string ParquetFaults::partitionTypes(const ParquetScan& scan, const NamedColumns& use,
                                          const StopToken& stop) {
  std::map<std::string, std::map<std::string, std::string>> fileOfValue;
  std::set<std::string> nullable;
  for (const std::string& path : scan.files) {
    for (const auto& [key, value] : partitionsOf(path)) {
      if (isNullPartition(value)) {
        if (use.reads(key)) nullable.insert(key);
      } else {
        fileOfValue[key].emplace(value, path);
      }
    }
  }
  if (nullable.empty()) return "";

  Columns table = describe(scan.paths, scan.options, stop);
  const Columns asBound = table;
  for (const std::string& key : nullable) {
    if (!table.contains(lowerCase(key)) || !fileOfValue.contains(key)) continue;
    const std::string paths = join(fileOfValue[key], ", ", [](const auto& entry) {
      return quoteString(escapeGlob(entry.second));
    });
    const Columns others = describe(concat('[', paths, ']'), scan.options, stop);
    if (const auto found = others.find(lowerCase(key)); found != others.end()) {
      table[found->first].second = found->second.second;
    }
  }
  if (table == asBound) return "";
  // Every key is given, as this takes the place of the user's own hive_types.
  const std::string types = join(partitionsOf(scan.files[0]), ", ", [&](const auto& entry) {
    return concat(quoteString(entry.first), ": ",
                  quoteString(table[lowerCase(entry.first)].second));
  });
  return concat(", hive_types = {", types, '}');
}

void ParquetFaults::checkCasts(const ParquetScan& scan, const NamedColumns& use,
                               const StopToken& stop) {
  std::map<std::string, std::map<std::string, std::vector<const std::string*>>> filesByLayout;
  for (const std::string& path : scan.files) {
    for (const parquet::TopColumn& column : files_[path].columns) {
      if (!use.reads(column.name) || isPartitionKey(path, column.name)) continue;
      filesByLayout[lowerCase(column.name)][column.layout].push_back(&path);
    }
  }
  std::erase_if(filesByLayout, [](const auto& entry) { return entry.second.size() == 1; });
  if (filesByLayout.empty()) return;

  for (const auto& [key, column] : describe(scan.paths, scan.options, stop)) {
    const auto& [name, type] = column;
    for (const auto& [layout, paths] : filesByLayout[key]) {
      const std::string own =
          describe(quoteString(escapeGlob(*paths[0])), scan.options, stop)[key].second;
      if (own == type) continue;
      for (const std::string* path : paths) {
        if (!hasRow(*path, scan, castAlters(name, own, type), stop)) continue;
        cannotRead(*path, castAltersMessage(name, type));
      }
    }
  }
}

/// DuckDB skips rows by any bounds. Those of floats leave out NaN, which it takes for the greatest
/// value, and its Bloom filters tell -0.0 from 0.0.
void ParquetFaults::distrustBounds(const ParquetScan& scan, const NamedColumns& use,
                                   bool wantsProof, ScanMend& mend, const StopToken& stop) {
  const bool compares =
      use.mentions({"<", ">", "=", "between", "in", "min", "max", "order", "join", "distinct",
                    "case", "nullif", "intersect", "except", "summarize", "pivot"});
  for (const std::string& path : scan.files) {
    for (const parquet::TopColumn& column : files_[path].columns) {
      const bool isSuspect = column.hadUnsoundBounds || (column.summarisesFloats && compares);
      if (!isSuspect || !use.reads(column.name)) continue;
      mend.opaque.insert(lowerCase(column.name));
      if (!wantsProof || !mend.fault.empty()) continue;
      const std::string name = quoteName(column.name);
      if (column.hadUnsoundBounds) {
        mend.fault =
            concat("the bounds of ", name, " in ", plainPath(path), " are in no declared order");
      } else if (hasRow(path, scan, holdsOddFloat(column), stop)) {
        mend.fault =
            concat("the statistics of ", name, " in ", plainPath(path), " hide a NaN or -0.0");
      }
    }
  }
}

/// Once one file is left, DuckDB answers min, max and count from its footer. It then cuts text to
/// eight bytes, and looks there for columns that come from the path or from other files.
void ParquetFaults::distrustTotals(const ParquetScan& scan, const NamedColumns& use,
                                   const Columns& table, ScanMend& mend) {
  const std::string& path = scan.files[0];
  if (scan.files.size() > 1 && partitionsOf(path).empty() && !use.mentions({"filename"})) return;
  const std::vector<parquet::TopColumn>& stored = files_[path].columns;
  const bool mayBeRenamed = !scan.columnAliases.empty() ||
                            std::ranges::any_of(use.extremes, [&](const std::string& name) {
                              return !table.contains(name);
                            });
  for (const auto& [key, column] : table) {
    const auto& [name, type] = column;
    if (!use.reads(name)) continue;
    const auto own = std::ranges::find(stored, name, &parquet::TopColumn::name);
    const bool isInPath = isPartitionKey(path, name) || (own == stored.end() && key == "filename");
    if (own == stored.end() && !isInPath && scan.files.size() > 1 &&
        use.mentions({"count", "count_star", "min", "max"})) {
      mend.keepsFiltersOut = true;
      mend.fault = concat("the column ", quoteName(name), " is not in ", plainPath(path));
    } else if (!use.extremes.empty() &&
               (isInPath || own == stored.end() || (own->hasLongBounds && type == "VARCHAR"))) {
      mend.opaque.insert(name);
      if (!mayBeRenamed && !use.extremes.contains(key)) continue;
      mend.fault = concat("the footer would give a wrong min or max of ", quoteName(name));
    }
  }
}

}  // namespace kiln
