#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {
namespace {

std::vector<const parquet::Leaf*> matchLeaves(const TableReference& table,
                                              const ParquetFiles::File& file) {
  std::map<std::string, const parquet::Leaf*> byName;
  for (const parquet::Leaf& leaf : file.footer().leaves)
    byName.emplace(lowerCase(leaf.name), &leaf);
  std::string path = '/' + lowerCase(file.path);
  std::ranges::replace(path, '\\', '/');
  std::vector<const parquet::Leaf*> leaves;
  for (const Field& field : table.schema) {
    const std::string name = lowerCase(field.name);
    const auto found = byName.find(name);
    // A folder such as year=2024 overrides the file's own column.
    const bool mayBeInPath = path.find(concat('/', name, '=')) != std::string::npos;
    const bool matches = found != byName.end() && !file.footer().namesRepeat && !mayBeInPath &&
                         field.type.id() != TypeId::Other && found->second->type == field.type;
    leaves.push_back(matches ? found->second : nullptr);
  }
  return leaves;
}

}  // namespace

ParquetFile::ParquetFile(const std::string& path) {
  stamp.add(path);
  footer = parquet::File(path).footer();
}

ParquetFiles::ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop,
                           const ParquetFileOpener& open)
    : table(std::move(reference)),
      stamps(std::move(watch)),
      files(table.files.size()),
      keepsSegments(open != nullptr) {
  for (size_t i = 0; i < files.size(); ++i) {
    stop.check();
    File& file = files[i];
    file.path = table.files[i];
    file.stored = parquet::namingFile(file.path, [&] {
      return open ? open(file.path) : std::make_shared<ParquetFile>(file.path);
    });
    file.leaves = matchLeaves(table, file);
    for (const parquet::RowGroup& group : file.footer().groups) groups.push_back({&file, &group});
  }
}

bool ParquetFiles::dependsOnSettings() const {
  // Only a conversion to or from a zoned timestamp asks for the time zone and the calendar.
  return std::ranges::any_of(files, [this](const File& file) {
    const bool isZoned = std::ranges::any_of(file.footer().columns, &parquet::TopColumn::isZoned);
    for (size_t i = 0; i < file.leaves.size(); ++i) {
      const TypeId type = table.schema[i].type.id();
      if (file.leaves[i] == nullptr && (isZoned || type == TypeId::TimestampTz)) return true;
    }
    return false;
  });
}

KeptSegments* ParquetFiles::segmentsOf(const Group& group, size_t field) const {
  if (!keepsSegments) return nullptr;
  const File& file = *group.file;
  const std::vector<parquet::RowGroup>& all = file.footer().groups;
  const std::scoped_lock lock(file.stored->mutex);
  std::vector<KeptSegments>& column =
      file.leaves[field] != nullptr
          ? file.stored->kept.try_emplace(file.leaves[field], all.size()).first->second
          : file.converted.try_emplace(field, all.size()).first->second;
  return &column[group.rows - all.data()];
}

}  // namespace kiln
