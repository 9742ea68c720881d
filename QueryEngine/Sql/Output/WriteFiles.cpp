#include "QueryEngine/Sql/Output/WriteFiles.h"

#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/scope/scope_exit.hpp>
#include <boost/scope/scope_fail.hpp>
#include <fstream>
#include <sstream>

#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Sql/Output/FileWrite.h"
#include "QueryEngine/Sql/Output/StagedOutput.h"
#include "QueryEngine/Sql/Output/WrittenValues.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::string settingOf(const char* name, const WriteContext& context) {
  return evaluateText(concat("system.main.current_setting('", name, "')"), context);
}

/// As DuckDB reads a leading `~` or `file:`.
std::string expandTarget(const std::string& path, const WriteContext& context) {
  const std::string home = path.starts_with("~/") ? settingOf("home_directory", context) : "";
  return home.empty() ? localPath(path) : home + path.substr(1);
}

std::string formatOf(const FileWrite& write, const std::string& path, const WriteContext& context) {
  std::string format = "csv";
  if (const auto option = write.options.find("format"); option != write.options.end()) {
    format = lowerCase(evaluateText(option->second, context));
  } else if (!write.isExport()) {
    std::string name = lowerCase(withoutQuery(path));
    if (name.ends_with(".gz") || name.ends_with(".zst")) name.resize(name.rfind('.'));
    for (const std::string known : {"parquet", "json", "jsonl", "ndjson"}) {
      if (name.ends_with('.' + known)) format = known;
    }
  }
  return format == "jsonl" || format == "ndjson" ? "json" : format;
}

OutputTarget targetOf(const FileWrite& write, const std::string& path,
                      const WriteContext& context) {
  using enum OutputTarget::OldFiles;
  const auto has = [&](const char* option) { return write.options.contains(option); };
  const auto isSet = [&](const char* option) { return write.isSet(option, context); };
  const bool keeps = write.isExport() || isSet("append") || isSet("overwrite_or_ignore");
  return {.path = path,
          .isFolder = write.isExport() || has("partition_by") || has("file_size_bytes") ||
                      has("row_groups_per_file") || isSet("per_thread_output"),
          .oldFiles = keeps                ? Keep
                      : isSet("overwrite") ? Remove
                                           : Refuse,
          .isConfined = settingOf("enable_external_access", context) != "true"};
}

/// RETURN_FILES gives a count and a list of paths, and RETURN_STATS a row for each path.
void renameReturnedFiles(ArrowRows& rows, const std::string& staged, const std::string& path) {
  if (!rows.schema || rows.schema->n_children < 2) return;
  const auto rename = [&](std::string_view file) {
    return path + std::string(file.substr(staged.size()));
  };
  for (Owned<ArrowArray>& batch : rows.batches) {
    if (batch->n_children == 2) {
      mapStrings(*rows.schema->children[1]->children[0], *batch->children[1]->children[0], rename);
    } else {
      mapStrings(*rows.schema->children[0], *batch->children[0], rename);
    }
  }
}

/// An export's load.sql names each table's file.
void renameExportedFiles(const std::string& staged, const std::string& path) {
  const auto spelled = [](const std::string& folder) {
    return boost::replace_all_copy(boost::replace_all_copy(folder, "\\", "/"), "'", "''");
  };
  std::ostringstream script;
  script << std::ifstream(staged + "/load.sql").rdbuf();
  std::ofstream file(staged + "/load.sql");
  file << boost::replace_all_copy(script.str(), spelled(staged), spelled(path));
  file.close();
  if (!file) throw fs::filesystem_error("", std::error_code(errno, std::generic_category()));
}

ArrowRows writeStaged(const FileWrite& write, const OutputTarget& target,
                      const WriteContext& context) {
  std::string path = target.path;
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  std::optional<StagedOutput> staged;
  const auto withCause = [&](auto step) {
    try {
      step();
    } catch (const InputError& error) {
      throw InputError(concat("Cannot write ", path, ": ", error.what()));
    }
  };
  withCause([&] { staged.emplace(target); });
  ArrowRows rows;
  try {
    rows = context.run(write.sql(staged->path()));
  } catch (const InputError& error) {
    if (dynamic_cast<const MissingTableError*>(&error) != nullptr) throw;
    throw InputError(
        boost::replace_all_copy(std::string(error.what()), staged->path().string(), path));
  }
  if (write.isExport()) renameExportedFiles(staged->path(), path);
  renameReturnedFiles(rows, staged->path(), path);
  withCause([&] { staged->commit(); });
  return rows;
}

/// An object store shows a file only once it is whole.
ArrowRows writeRemote(const FileWrite& write, const std::string& path,
                      const WriteContext& context) {
  ArrowRows rows = context.run(write.sql(path));
  // httpfs does not send a file of no bytes, and so would leave an older one in its place.
  const std::string name = lowerCase(withoutQuery(path));
  const std::string format = formatOf(write, path, context);
  if (rows.rowsChanged != 0 || name.ends_with(".gz") || name.ends_with(".zst") ||
      write.options.contains("compression") || targetOf(write, path, context).isFolder) {
    return rows;
  }
  if (format == "json" && !write.isSet("array", context)) {
    context.run(concat("COPY (SELECT '\\x0A'::BLOB) TO ", quoteString(path), " (FORMAT blob)"));
  } else if (format == "csv" && write.options.contains("header") &&
             !write.isSet("header", context)) {
    throw InputError(
        concat("Cannot write ", plainPath(path),
               ": with no rows and no header it would be empty, and an empty file cannot be sent"));
  }
  return rows;
}

ArrowRows writeTo(const FileWrite& write, const std::string& path,
                  const WriteContext& context) try {
  if (isUrl(path)) return writeRemote(write, path, context);
  if (path == "/dev/null") return context.run(write.sql(path));
  const OutputTarget target = targetOf(write, path, context);
  if (!target.isConfined) return writeStaged(write, target, context);

  // DuckDB fails this if the target is out of bounds, before anything is made beside it.
  context.run("FROM system.main.glob(" + quoteString(path + (target.isFolder ? "/x" : "")) + ')');
  if (target.isStream()) return context.run(write.sql(target.resolved()));
  // `allowed_paths` allows no file beside this one, so it can be made but not replaced.
  const std::string isListed =
      concat("list_contains(system.main.current_setting('allowed_paths'), ",
             quoteString(target.resolved().string()), ')');
  if (target.isFolder || fs::exists(path) || evaluateText(isListed, context) != "true") {
    return writeStaged(write, target, context);
  }
  const boost::scope::scope_fail removePart([&] { unlink(path.c_str()); });
  return context.run(write.sql(path));
} catch (const fs::filesystem_error& error) {
  throw InputError(concat("Cannot write ", path, ": ", error.code().message()));
}

}  // namespace

ArrowRows runWritingFiles(const Statement& statement, const WriteContext& context) {
  std::optional<FileWrite> write = FileWrite::of(statement);
  if (!write) return context.run(statement.text());
  const std::string path = expandTarget(evaluateText(write->target, context), context);
  if (path.empty()) throw InputError("The name of the file to write is empty or NULL");
  const std::string format = formatOf(*write, path, context);
  write->options.erase("use_tmp_file");  // DuckDB would rename over a device too.
  if (write->isExport()) {
    checkExportedValues(*write, format, context);
    return writeTo(*write, path, context);
  }

  // Each binding of a query takes rows from a pipe, so they are put where two can see them.
  boost::scope::scope_exit dropPipedRows(
      [&] {
        try {
          context.run("DROP TABLE IF EXISTS temp.main.kiln_piped_rows");
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next such COPY replaces it.
        }
      },
      context.readsPipe);
  if (dropPipedRows.active()) {
    context.run("CREATE OR REPLACE TEMP TABLE kiln_piped_rows AS " + write->query);
    write->query = "FROM temp.main.kiln_piped_rows";
  }
  guardCopiedValues(*write, format, context);
  return writeTo(*write, path, context);
}

void writeQuery(const std::string& query, bool hasRows, const std::string& path,
                const WriteContext& context) {
  fs::path name = lowerCase(withoutQuery(path));
  FileWrite copy{.query = "FROM (" + query + ')'};  // Which makes repeated names differ.
  if (name.extension() == ".gz" || name.extension() == ".zst") {
    copy.options["compression"] = name.extension() == ".gz" ? "gzip" : "zstd";
    name.replace_extension();
  }
  const std::string extension = name.extension();
  const bool isCsv = extension == ".csv" || extension == ".tsv";
  const bool isJson = extension == ".json" || extension == ".jsonl" || extension == ".ndjson";
  if (!isCsv && !isJson && (extension != ".parquet" || !copy.options.empty())) {
    throw InputError(concat("Cannot write ", plainPath(path),
                            ": its name must end in .parquet or .arrow, or in .csv, .tsv, .json or "
                            ".jsonl, to which .gz or .zst may be added"));
  }
  const std::string format = isCsv ? "csv" : isJson ? "json" : "parquet";
  const std::string separator = extension == ".tsv" ? "\t" : ",";
  copy.options["format"] = format;
  if (isCsv) copy.options["delimiter"] = quoteString(separator);
  const std::vector<std::string> names = guardCopiedValues(copy, format, context);
  if (context.safeCsv && isCsv) {
    // Every name gets quotes, as when printed. DuckDB quotes a name only along with its values.
    if (hasRows) {
      copy.options.insert({{"header", "false"},
                           {"prefix", quoteString(join(names, separator, quoteName) + '\n')},
                           {"suffix", quoteString("\n")}});
    } else {
      copy.options["force_quote"] = "*";
    }
  }
  writeTo(copy, expandTarget(path, context), context);
}

}  // namespace kiln
