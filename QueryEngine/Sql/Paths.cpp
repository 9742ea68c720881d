#include "QueryEngine/Sql/Paths.h"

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

/// A glob for each extension of the data files under `folder`.
std::vector<std::string> folderPatterns(const std::string& folder) {
  std::set<std::string> extensions;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path file = lowerCase(entry->path().filename().string());
    const std::string last = file.extension().string();
    if (std::error_code ignored; !entry->is_regular_file(ignored)) continue;
    if (last == ".parquet" || last == ".csv" || last == ".tsv") {
      extensions.insert(last);
    } else if (isCsvPath(file.string())) {
      extensions.insert(file.stem().extension().string() + last);
    }
  }
  if (error) throw InputError(concat("Cannot read the folder ", folder, ": ", error.message()));
  if (extensions.empty()) throw InputError(concat(folder, " holds no Parquet or CSV file"));
  if (extensions.contains(".parquet") && extensions.size() > 1) {
    throw InputError(concat(folder,
                            " holds both Parquet and CSV files; choose with a glob such as ",
                            (fs::path(folder) / "*.parquet").string()));
  }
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
