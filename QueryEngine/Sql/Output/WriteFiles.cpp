#include "QueryEngine/Sql/Output/WriteFiles.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "QueryEngine/Readers/FileWatch.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::string outputFormat(const std::string& path) {
  const std::string extension = lowerCase(fs::path(path).extension().string());
  if (extension != ".parquet" && extension != ".csv" && extension != ".json") {
    throw InputError(
        concat("Cannot write ", path, ": its name must end in .parquet, .csv or .json"));
  }
  return extension.substr(1);
}

/// A name beside `target` that is removed again unless it is moved there.
class PendingFile {
 public:
  explicit PendingFile(const std::string& target) {
    std::error_code error;
    target_ = fs::weakly_canonical(target, error);
    if (error) target_ = target;
    static std::atomic<uint64_t> next = 0;
    path_ = target_.parent_path() / concat(".kiln-", getpid(), '-', next++, ".tmp");
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  std::string path() const { return path_.string(); }

  void commit() {
    std::error_code error;
    if (const fs::file_status old = fs::status(target_, error); fs::is_regular_file(old)) {
      fs::permissions(path_, old.permissions(), error);
    } else if (fs::exists(old)) {
      throw InputError("it is not a regular file");
    }
    fs::rename(path_, target_, error);
    if (error) throw InputError(error.message());
  }

 private:
  fs::path target_;
  fs::path path_;
};

}  // namespace

ArrowRows runWritingFiles(const Statement& statement, const WriteContext& context) {
  return context.run(statement.text());
}

void writeQuery(const std::string& query, const std::string& path, const WriteContext& context) {
  const std::string format = outputFormat(path);
  size_t position = 0;
  const auto select = [&](const std::vector<std::string>& column) {
    // DuckDB would round these to DOUBLE.
    const bool isHuge = format == "parquet" && column[1].ends_with("HUGEINT");
    return concat('#', ++position, isHuge ? "::DECIMAL(38,0)" : "", " AS ", quoteName(column[0]));
  };
  const std::string columns = join(context.queryText("DESCRIBE " + query), ", ", select);
  try {
    PendingFile file(expandHome(path));
    context.run(concat("COPY (SELECT ", columns, " FROM (", query, ")) TO ",
                       quoteString(file.path()), " (FORMAT ", format, ')'));
    file.commit();
  } catch (const InputError& error) {
    throw InputError(concat("Cannot write ", path, ": ", error.what()));
  }
}

}  // namespace kiln
