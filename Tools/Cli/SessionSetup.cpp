#include "Tools/Cli/SessionSetup.h"

#include <filesystem>
#include <map>
#include <optional>

#include "Tools/Cli/Console.h"
#include "Tools/Results/Strings.h"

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

/// The name of a Parquet or CSV file without its extensions.
std::optional<std::string> dataFileStem(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  for (const std::string_view extension : {".parquet", ".csv", ".csv.gz", ".csv.zst"}) {
    if (lowerCase(name).ends_with(extension)) return name.substr(0, name.size() - extension.size());
  }
  return std::nullopt;
}

std::optional<std::string> tableNameOf(const fs::directory_entry& entry) {
  std::string name = entry.path().filename();
  if (name.starts_with('.')) return std::nullopt;
  if (auto stem = dataFileStem(entry)) return stem;
  if (!entry.is_directory()) return std::nullopt;
  const auto skipUnreadable = fs::directory_options::skip_permission_denied;
  std::error_code ignored;
  for (const auto& inner : fs::recursive_directory_iterator(entry, skipUnreadable, ignored)) {
    if (dataFileStem(inner)) return name;
  }
  return std::nullopt;
}

std::vector<TableFile> tablesIn(const std::string& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) throw InputError("Cannot read the folder " + folder + ": " + error.message());
  std::vector<TableFile> tables;
  for (const auto& entry : entries) {
    if (const auto name = tableNameOf(entry)) tables.push_back({*name, entry.path()});
  }
  if (tables.empty()) throw InputError("There is no Parquet or CSV file in " + folder);
  return tables;
}

Session openSession(SessionOptions options) {
  options.onLoadProgress = showLoadProgress;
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
    namedTables.push_back({value.substr(0, equals), value.substr(equals + 1)});
    return true;
  };
  options.custom("target", "auto|cpu|gpu[:N]", takeTarget,
                 "Where queries run; auto prefers a GPU. Several: gpu:all, gpu:0,gpu:1");
  options.count("threads", 1, session.threads, "CPU threads, at least 1; by default every core");
  options.bytes("memory-limit", session.memoryLimitBytes, "Most memory to use, such as 4GB");
  options.seconds("timeout", timeoutSeconds, "Stop a statement that runs longer than this");
  options.custom("table", "NAME=PATH", takeTable, "Name a Parquet or CSV file, folder or glob");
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
  for (const std::string& folder : dataFolders) {
    for (const TableFile& table : tablesIn(folder)) {
      const auto [other, isNew] = byName.emplace(lowerCase(table.name), table);
      if (isNew || named.contains(other->first)) continue;
      throw InputError(formatted("Both %s and %s would be the table %s; choose one with --table",
                                 other->second.path.c_str(), table.path.c_str(),
                                 table.name.c_str()));
    }
  }
  std::vector<TableFile> tables;
  tables.reserve(byName.size());
  for (const auto& [key, table] : byName) tables.push_back(table);
  return tables;
}

Session SessionSetup::open() const {
  const std::vector<TableFile> files = tables();
  Session opened = openSession(session);
  for (const TableFile& table : files) opened.registerFile(table.name, table.path);
  return opened;
}

}  // namespace kiln::tools
