#include "QueryEngine/Extension/ParquetFiles.h"

#include <sys/stat.h>

#include <ctime>

#include "QueryEngine/Extension/Dialect.h"
#include "duckdb/common/multi_file/multi_file_reader.hpp"
#include "duckdb/common/multi_file/multi_file_states.hpp"
#include "duckdb/main/config.hpp"

namespace kiln::extension {
namespace {

/// Its device, its number, and the second and nanosecond of its last change.
std::optional<std::array<int64_t, 4>> stampOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return {{static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
           status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

/// The two quote different names of a struct's members.
std::string withoutQuotes(std::string type) {
  std::erase(type, '"');
  return type;
}

/// The two read such values differently.
bool hasOddPartition(const std::string& path) {
  const std::string lower = StringUtil::Lower(path);
  return std::ranges::any_of(std::array{"=null/", "=__hive", "=/", "%"},
                             [&](const char* odd) { return lower.find(odd) != std::string::npos; });
}

bool isText(const Value& value) {
  const LogicalType& type = value.type();
  return (type.id() == LogicalTypeId::LIST ? ListType::GetChildType(type) : type).id() ==
         LogicalTypeId::VARCHAR;
}

}  // namespace

ParquetFiles::ParquetFiles(ClientContext& context, const LogicalGet& scan) {
  if (scan.parameters.size() != 1 || !isText(scan.parameters[0]))
    throw Declined{"Parquet files are not named by their paths"};
  pattern_ = scan.parameters[0];
  const auto& bound = scan.bind_data->Cast<MultiFileBindData>();
  names_ = bound.names;
  types_ = bound.types;
  const MultiFileOptions& options = bound.file_options;
  for (const auto& [name, value] : scan.named_parameters) {
    if (name != "union_by_name" && name != "hive_partitioning")
      throw Declined{"read_parquet has the option " + name};
  }

  std::string paths;
  for (const OpenFileInfo& file : bound.file_list->GetAllFiles()) {
    // Kiln would expand these again, or take them for the address of something else.
    if (file.path.find_first_of("*?[\\") != std::string::npos || file.path.starts_with('~') ||
        file.path.find(":/") != std::string::npos || file.path.starts_with("file:")) {
      throw Declined{"the path " + file.path + " is remote, or looks like a pattern"};
    }
    if (options.hive_partitioning && hasOddPartition(file.path))
      throw Declined{"a partition of " + file.path + " is empty, NULL or escaped"};
    if (!DBConfig::GetConfig(context).CanAccessFile(file.path, FileType::FILE_TYPE_REGULAR))
      throw Declined{"the settings forbid reading a file"};
    const auto stamp = stampOf(file.path);
    if (!stamp) throw Declined{file.path + " is not a regular file"};
    constexpr int64_t kSettledSeconds = 2;
    areRecent_ |= (*stamp)[2] + kSettledSeconds >= std::time(nullptr);
    files_.emplace_back(file.path, *stamp);
    addTo(paths, quote(file.path, '\''));
  }
  call_ = "read_parquet([" + paths +
          "], hive_partitioning = " + (options.hive_partitioning ? "true" : "false") +
          (options.union_by_name ? ", union_by_name = true)" : ")");
}

std::string ParquetFiles::use(idx_t column) {
  const std::string& name = names_[column].GetIdentifierName();
  usedTypes_[name] = withoutQuotes(spellType(types_[column]));
  return quote(name, '"');
}

bool ParquetFiles::areUnchanged(ClientContext& context) const {
  const auto now = MultiFileReader::CreateDefault("read_parquet")
                       ->CreateFileList(context, pattern_, FileGlobOptions::ALLOW_EMPTY)
                       ->GetAllFiles();
  return std::ranges::equal(now, files_, [](const OpenFileInfo& file, const auto& before) {
    return file.path == before.first && stampOf(file.path) == before.second;
  });
}

void ParquetTypes::requireSame(ClientContext& context, Guest& guest, const ParquetFiles& files) {
  constexpr size_t kMostCalls = 1024;
  std::map<std::string, std::string> types;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = byCall_.find(files.call_);
    if (found != byCall_.end() && std::ranges::includes(found->second, files.usedTypes_)) return;
  }
  guest.call(context, [&](Session& session) {
    const Result none = session.execute("SELECT * FROM " + files.call_ + " LIMIT 0",
                                        {.executor = kiln::Executor::DuckDb});
    for (size_t i = 0; i < none.typeNames.size(); ++i)
      types[none.schema->children[i]->name] = withoutQuotes(none.typeNames[i]);
  });
  {
    const std::scoped_lock lock(mutex_);
    if (byCall_.size() == kMostCalls) byCall_.clear();
    byCall_[files.call_] = types;
  }
  for (const auto& [name, type] : files.usedTypes_) {
    if (types[name] != type)
      throw Declined{"Kiln does not read the column " + name + " as " + type};
  }
}

}  // namespace kiln::extension
