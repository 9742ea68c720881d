#include "QueryEngine/Sql/Paths.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>

#include "QueryEngine/Readers/Credentials.h"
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

struct DataName {
  std::string extension;  ///< Such as ".parquet" or ".csv.gz".
  FileFormat format;
};

/// Nothing for a file that holds no rows.
std::optional<DataName> dataNameOf(const std::string& path) {
  const fs::path file = lowerCase(fs::path(withoutQuery(path)).filename().string());
  const std::string last = file.extension().string();
  if (last == ".parquet" || last == ".parq" || last == ".pq") return {{last, FileFormat::Parquet}};
  if (last == ".arrow" || last == ".arrows" || last == ".feather" || last == ".ipc")
    return {{last, FileFormat::Arrow}};
  const bool isCsv = isCsvPath(file.string());
  if (!isCsv && !isJsonPath(file.string())) return std::nullopt;
  const bool isCompressed = last == ".gz" || last == ".zst";
  return {{(isCompressed ? file.stem().extension().string() : "") + last,
           isCsv ? FileFormat::Csv : FileFormat::Json}};
}

/// What Spark, Hive and pyarrow take for no part of a table, such as a job's `_temporary`. A
/// partition's folder may have any name.
bool isAside(const std::string& name, bool isFolder) {
  return name[0] == '.' || (name[0] == '_' && !(isFolder && name.find('=') != std::string::npos));
}

/// Finds the table among the files under a folder.
class TableFolder {
 public:
  explicit TableFolder(std::string folder) : folder_(std::move(folder)) {}

  /// Says whether it belongs, and so whether to look into a folder.
  bool add(const std::string& path, bool isFolder) {
    const std::string name = fs::path(path).filename();
    if (name == "_delta_log" || name == ".hoodie") {
      refuse(concat("holds ", name,
                    ", a log that says which of its files count, and Kiln does not ",
                    "read such logs; choose the files with a glob"));
    }
    const std::optional<DataName> data = dataNameOf(path);
    if (isAside(name, isFolder)) {
      mayMatchMore_ |= isFolder || data;
      return false;
    }
    if (data && !isFolder) {
      found_[data->format].extensions.insert(data->extension);
      found_[data->format].files.insert(escapeGlob(path));
    }
    return true;
  }

  /// A glob for each extension; or for each file, if those globs could match what is aside.
  std::vector<std::string> patterns() const {
    if (found_.empty()) {
      refuse(concat("holds no Parquet, CSV, JSON or Arrow file",
                    mayMatchMore_ ? "; names that begin with _ or . are left out" : ""));
    }
    if (found_.contains(FileFormat::Parquet) && found_.contains(FileFormat::Csv)) {
      refuse(concat("holds both Parquet and CSV files; choose with a glob such as ",
                    plainPath((fs::path(folder_) / "*.parquet").string())));
    }
    // The first format: beside other files, JSON mostly describes them.
    const auto& [extensions, files] = found_.begin()->second;
    if (mayMatchMore_) return {files.begin(), files.end()};
    std::vector<std::string> patterns;
    patterns.reserve(extensions.size());
    for (const std::string& extension : extensions) {
      patterns.push_back(
          (fs::path(escapeGlob(folder_)) / "**" / ("*" + anyCase(extension))).string());
    }
    return patterns;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError(concat(plainPath(folder_), ' ', cause));
  }

  struct Files {
    std::set<std::string> extensions;
    std::set<std::string> files;
  };
  std::string folder_;
  std::map<FileFormat, Files> found_;
  bool mayMatchMore_ = false;
};

std::vector<std::string> localPatterns(const std::string& path) {
  TableFolder folder(path);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    const bool isFolder = entry->is_directory(ignored);
    if (!isFolder && !entry->is_regular_file(ignored)) continue;
    if (!folder.add(entry->path(), isFolder)) entry.disable_recursion_pending();
  }
  if (error) throw InputError(concat("Cannot read the folder ", path, ": ", error.message()));
  return folder.patterns();
}

/// @param prefix  Ends with a slash.
std::vector<std::string> remotePatterns(const std::string& prefix,
                                        const std::vector<std::string>& files) {
  TableFolder folder(prefix);
  for (const std::string& file : files) {
    bool belongs = !file.ends_with('/');
    for (size_t end = prefix.size(); belongs && end != std::string::npos;) {
      end = file.find('/', end + 1);
      belongs = folder.add(file.substr(0, end), end != std::string::npos);
    }
  }
  return folder.patterns();
}

std::string sqlFor(const std::vector<std::string>& patterns) {
  return patterns.size() == 1 ? quoteString(patterns[0])
                              : concat('[', join(patterns, ", ", quoteString), ']');
}

}  // namespace

FileFormat formatOf(const Location& file) {
  const std::optional<DataName> name = dataNameOf(file.path);
  if (name && (file.remote || name->extension == ".parquet")) return name->format;
  std::string magic(6, '\0');
  if (file.remote && file.remote->bytes() >= magic.size()) {
    namingFile(file.path, [&] { file.remote->open()(0, magic.size(), magic.data()); });
  } else if (std::error_code error; fs::is_regular_file(file.path, error)) {
    std::ifstream(file.path, std::ios::binary).read(magic.data(), std::ssize(magic));
  }
  if (magic.starts_with("PAR1")) return FileFormat::Parquet;
  if (magic == "ARROW1" || magic.starts_with("\xFF\xFF\xFF\xFF")) return FileFormat::Arrow;
  return name ? name->format : FileFormat::Csv;
}

std::string patternFor(const std::string& path,
                       FunctionRef<std::vector<std::string>(const std::string&)> expand) {
  if (isUrl(path)) {
    const bool mayBeFolder =
        !isWebUrl(path) && !isGlob(path) && withoutQuery(path) == path && !dataNameOf(path);
    const std::string prefix = path.ends_with('/') ? path : path + '/';
    const auto files =
        mayBeFolder ? expand(quoteString(prefix + "**")) : std::vector<std::string>();
    return files.empty() && !(mayBeFolder && prefix == path)
               ? quoteString(path)
               : sqlFor(remotePatterns(prefix, files));
  }
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return sqlFor(localPatterns(path));
  return quoteString(fs::exists(status) ? escapeGlob(path) : path);
}

}  // namespace kiln
