#include "QueryEngine/Sql/Paths.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "QueryEngine/Sql/Catalog.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// Matches an extension in upper and lower case.
std::string anyCase(std::string_view extension) {
  std::string pattern;
  for (const char c : extension) {
    const bool isLetter = c >= 'a' && c <= 'z';
    pattern +=
        isLetter ? std::string{'[', c, static_cast<char>(c - 'a' + 'A'), ']'} : std::string{c};
  }
  return pattern;
}

bool isParquetExtension(const std::string& extension) {
  return extension == ".parquet" || extension == ".parq" || extension == ".pq";
}

/// Such as ".parquet" or ".csv.gz". Empty for a file that holds no rows.
std::string dataExtension(const fs::path& path) {
  const fs::path file = lowerCase(path.filename().string());
  std::string last = file.extension().string();
  if (isParquetExtension(last) || last == ".csv" || last == ".tsv") return last;
  return isCsvPath(file.string()) ? file.stem().extension().string() + last : "";
}

/// What Spark, Hive and pyarrow take for no part of a table, such as a job's `_temporary`. A
/// partition's folder may have any name.
bool isAside(const std::string& name, bool isFolder) {
  return name[0] == '.' || (name[0] == '_' && !(isFolder && name.find('=') != std::string::npos));
}

/// A glob for each extension of the data files under `folder`; or for each such file, if those
/// globs could match what is aside.
std::vector<std::string> folderPatterns(const std::string& folder) {
  std::set<std::string> extensions;
  std::set<std::string> files;
  bool mayMatchMore = false;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const std::string name = entry->path().filename().string();
    const bool isFolder = entry->is_directory(ignored);
    if (name == "_delta_log" || name == ".hoodie") {
      throw InputError(concat(folder, " holds ", name, ", a log that says which of its files count",
                              ", and Kiln does not read such logs; choose the files with a glob"));
    }
    const std::string extension = dataExtension(entry->path());
    if (isAside(name, isFolder)) {
      entry.disable_recursion_pending();
      mayMatchMore |= isFolder || !extension.empty();
    } else if (!extension.empty() && entry->is_regular_file(ignored)) {
      extensions.insert(extension);
      files.insert(escapeGlob(entry->path().string()));
    }
  }
  if (error) throw InputError(concat("Cannot read the folder ", folder, ": ", error.message()));
  if (extensions.empty()) {
    throw InputError(concat(folder, " holds no Parquet or CSV file",
                            mayMatchMore ? "; names that begin with _ or . are left out" : ""));
  }
  if (std::ranges::any_of(extensions, isParquetExtension) &&
      !std::ranges::all_of(extensions, isParquetExtension)) {
    throw InputError(concat(folder,
                            " holds both Parquet and CSV files; choose with a glob such as ",
                            (fs::path(folder) / "*.parquet").string()));
  }
  if (mayMatchMore) return {files.begin(), files.end()};
  std::vector<std::string> patterns;
  patterns.reserve(extensions.size());
  for (const std::string& extension : extensions) {
    patterns.push_back((fs::path(escapeGlob(folder)) / "**" / ("*" + anyCase(extension))).string());
  }
  return patterns;
}

}  // namespace

bool isParquetFile(const std::string& file) {
  if (lowerCase(file).ends_with(".parquet")) return true;
  if (std::error_code error; !fs::is_regular_file(file, error)) return false;
  std::string magic(4, '\0');
  std::ifstream(file, std::ios::binary).read(magic.data(), 4);
  return magic == "PAR1";
}

std::string patternFor(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::is_directory(status)) return quoteString(fs::exists(status) ? escapeGlob(path) : path);
  const std::vector<std::string> patterns = folderPatterns(path);
  return patterns.size() == 1 ? quoteString(patterns[0])
                              : concat('[', join(patterns, ", ", quoteString), ']');
}

}  // namespace kiln
