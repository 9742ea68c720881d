#include "Tools/Cli/SessionSetup.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "Tools/Cli/Progress.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

namespace fs = std::filesystem;

bool isTarget(std::string_view text) {
  if (const size_t comma = text.find(','); comma != std::string_view::npos) {
    return isTarget(text.substr(0, comma)) && isTarget(text.substr(comma + 1));
  }
  if (text == "gpu:all") return true;
  if (text == "auto" || text == "cpu" || text == "gpu") return true;
  if (text.starts_with("gpu:GPU-") || text.starts_with("gpu:MIG-")) return true;
  return text.starts_with("gpu:") && text.size() > 4 &&
         text.find_first_not_of("0123456789", 4) == std::string_view::npos;
}

/// Nothing unless the file has the extension of a format.
std::optional<TableFile> dataFile(const std::string& path) {
  static constexpr std::array<std::string_view, 4> kCertain{".parquet", ".csv", ".csv.gz",
                                                            ".csv.zst"};
  static constexpr std::array<std::string_view, 13> kOthers{
      ".arrow", ".arrows",   ".feather",   ".ipc",    ".json",      ".json.gz",   ".json.zst",
      ".jsonl", ".jsonl.gz", ".jsonl.zst", ".ndjson", ".ndjson.gz", ".ndjson.zst"};
  const std::string name = fs::path(path).filename();
  for (const bool isOptional : {false, true}) {
    for (const auto extension :
         isOptional ? std::span<const std::string_view>(kOthers) : kCertain) {
      if (lowerCase(name).ends_with(extension))
        return TableFile{name.substr(0, name.size() - extension.size()), path, isOptional};
    }
  }
  return std::nullopt;
}

/// The tables of one folder, from the files under it.
class FolderTables {
 public:
  explicit FolderTables(const std::string& folder)
      : folder_(folder.ends_with('/') ? folder : folder + '/') {}

  const std::string& folder() const { return folder_; }

  /// Says whether that settles the table of its file or folder.
  bool add(const std::string& file) {
    const std::string path = file.substr(0, file.find('/', folder_.size()));
    const std::optional<TableFile> data = dataFile(file);
    if (path.size() == folder_.size() || path[folder_.size()] == '.') return true;
    if (!data) return false;
    const TableFile table{dataFile(path).value_or(TableFile{path.substr(folder_.size())}).name,
                          path, true};
    byPath_.emplace(path, table).first->second.isOptional &= data->isOptional;
    return !data->isOptional;
  }

  std::vector<TableFile> tables() const {
    if (byPath_.empty())
      throw InputError("There is no Parquet, CSV, JSON or Arrow file in " + folder_);
    std::vector<TableFile> tables;
    tables.reserve(byPath_.size());
    for (const auto& [path, table] : byPath_) tables.push_back(table);
    return tables;
  }

 private:
  std::string folder_;
  std::map<std::string, TableFile> byPath_;
};

std::vector<TableFile> tablesIn(const std::string& folder) {
  FolderTables found(folder);
  if (folder.find("://") != std::string::npos) {
    if (folder.find_first_of("?@") != std::string::npos)
      throw InputError("--data takes no URL with a query or a user. Put the keys in a secret");
    Session session({.target = "cpu", .threads = 1});
    const QueryOptions options{.executor = Executor::DuckDb,
                               .parameters = {{found.folder() + "**", "VARCHAR"}}};
    for (const Row& row : TextResult(session, session.execute("FROM glob(?)", options)).rows())
      found.add(row[0].value_or(found.folder()));
    return found.tables();
  }
  std::error_code error;
  const fs::directory_iterator entries(found.folder(), error);
  if (error) throw InputError("Cannot read the folder " + folder + ": " + error.message());
  for (const auto& entry : entries) {
    if (found.add(entry.path())) continue;
    const auto skipUnreadable = fs::directory_options::skip_permission_denied;
    for (const auto& inner : fs::recursive_directory_iterator(entry, skipUnreadable, error)) {
      if (found.add(inner.path())) break;
    }
  }
  return found.tables();
}

Session openSession(SessionOptions options) {
  if (!options.tracksProgress) options.onLoadProgress = showLoadProgress;
  try {
    return Session(options);
  } catch (const DeviceError& error) {
    throw DeviceError(formatted("Cannot use --target %s: %s. `kiln devices` lists the targets",
                                options.target.c_str(), error.what()));
  }
}

}  // namespace

void SessionSetup::addTo(Options& options) {
  const auto takeTarget = [this](const std::string& value) {
    session.target = value;
    return isTarget(value);
  };
  const auto takeTable = [this](const std::string& value) {
    const size_t equals = value.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == value.size()) return false;
    if (value.find("://") < equals) return false;  // A URL with no name.
    namedTables.push_back({value.substr(0, equals), value.substr(equals + 1)});
    return true;
  };
  options.custom("target", "auto|cpu|gpu[:N]", takeTarget,
                 "Where queries run; auto prefers a GPU. Several: gpu:all, gpu:0,gpu:1");
  options.count("threads", 1, session.threads, "CPU threads, at least 1; by default every core");
  options.bytes("memory-limit", session.memoryLimitBytes, "Most memory to use, such as 4GB");
  options.seconds("timeout", timeoutSeconds, "Stop a statement that runs longer than this");
  options.custom("table", "NAME=PATH", takeTable, "Name a file, folder, glob or URL");
  options.texts("data", "DIR", dataFolders, "A table for each such file or folder in DIR");
  options.text("db", "FILE", session.database, "Open a DuckDB database");
}

std::vector<TableFile> SessionSetup::tables() const {
  std::map<std::string, TableFile> byName;
  for (const TableFile& table : namedTables) {
    if (!byName.emplace(lowerCase(table.name), table).second) {
      throw UsageError("--table names '" + table.name + "' twice");
    }
  }
  const auto named = byName;
  std::vector<TableFile> found;
  for (const std::string& folder : dataFolders)
    std::ranges::copy(tablesIn(folder), std::back_inserter(found));
  std::ranges::stable_sort(found, {}, &TableFile::isOptional);
  for (const TableFile& table : found) {
    const auto [other, isNew] = byName.emplace(lowerCase(table.name), table);
    if (isNew || named.contains(other->first) || table.isOptional != other->second.isOptional)
      continue;
    throw InputError(formatted("Both %s and %s would be the table %s; choose one with --table",
                               other->second.path.c_str(), table.path.c_str(), table.name.c_str()));
  }
  std::vector<TableFile> tables;
  tables.reserve(byName.size());
  for (const auto& [key, table] : byName) tables.push_back(table);
  return tables;
}

Session SessionSetup::open() const {
  const std::vector<TableFile> files = tables();
  Session opened = openSession(session);
  for (const TableFile& table : files) {
    try {
      opened.registerFile(table.name, table.path);
    } catch (const InputError& error) {
      if (!table.isOptional) throw;
      const std::string cause = error.what();
      printNote("kiln: --data leaves out " + table.name + ": " + cause.substr(0, cause.find('\n')));
    }
  }
  return opened;
}

}  // namespace kiln::tools
