#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kSpares = 3;

}  // namespace

ParquetFile::ParquetFile(const Location& file) {
  stamp.addFile(file);
  footer = parquet::File(file).footer();
}

ParquetFiles::ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop,
                           const ParquetFileOpener& open)
    : table(std::move(reference)),
      schema(table.schema),
      stamps(std::move(watch)),
      files(table.files.size()),
      keepsSegments(open != nullptr) {
  for (size_t i = 0; i < schema.size(); ++i) origins.push_back({i});
  if (open) addFields();
  ThreadPool(requestsAtOnce(table.files)).parallelFor(files.size(), [&](size_t i) {
    stop.check();
    File& file = files[i];
    static_cast<Location&>(file) = stamps.locationOf(table.files[i]);
    file.stored = namingFile(
        file.path, [&] { return open ? open(file) : std::make_shared<ParquetFile>(file); });
  });
  for (File& file : files) {
    matchElements(file);
    for (const parquet::RowGroup& group : file.footer().groups) groups.push_back({&file, &group});
  }
}

void ParquetFiles::addFields() {
  for (size_t i = 0; i < schema.size(); ++i) {
    const auto [name, type] = schema[i];
    if (type.id() != TypeId::Struct) continue;
    firstMembers_[i] = schema.size();
    for (const Field& member : type.members()) {
      schema.push_back({concat(name, '.', member.name), member.type});
      origins.emplace_back(Origin(origins[i])).members.push_back(member.name);
    }
  }
  for (size_t i = 0, count = schema.size(); i < count; ++i) {
    if (parquet::countLeaves(schema[i].type) < 2) continue;
    firstSpares_[i] = schema.size();
    schema.resize(schema.size() + kSpares, Field(schema[i]));
    origins.resize(schema.size(), Origin(origins[i]));
  }
}

void ParquetFiles::matchElements(File& file) const {
  std::map<std::string, const parquet::Element*> byName;
  for (const parquet::Element& element : file.footer().elements)
    byName.emplace(lowerCase(element.name), &element);
  std::string path = '/' + lowerCase(file.path);
  std::ranges::replace(path, '\\', '/');
  std::vector<const parquet::Element*>& elements = file.elements;
  elements.resize(schema.size());
  for (size_t i = 0; i < table.schema.size() && !file.footer().namesRepeat; ++i) {
    const std::string name = lowerCase(schema[i].name);
    const auto found = byName.find(name);
    // A folder such as year=2024 overrides the file's own column.
    if (found != byName.end() && path.find(concat('/', name, '=')) == std::string::npos)
      elements[i] = found->second;
  }
  for (const auto [field, first] : firstMembers_) {
    const parquet::Element* outer = elements[field];
    const bool hasMembers = outer != nullptr && outer->repetition == 0 &&
                            std::ranges::equal(outer->parts, schema[field].type.members(), {},
                                               &parquet::Element::name, &Field::name);
    for (size_t i = 0; hasMembers && i < outer->parts.size(); ++i)
      elements[first + i] = &outer->parts[i];
  }
  for (size_t i = 0; i < schema.size(); ++i) {
    const Type& type = schema[i].type;
    if (elements[i] == nullptr || type.id() == TypeId::Other || elements[i]->type != type) {
      elements[i] = nullptr;
    } else if (type.isNested()) {
      file.nests[i] = {*elements[i], parquet::LeafChoice(parquet::countLeaves(type), true)};
    }
  }
  for (const auto [field, first] : firstSpares_) {
    for (size_t i = first; elements[field] != nullptr && i < first + kSpares; ++i) {
      elements[i] = elements[field];
      file.nests[i] = {};
    }
  }
}

std::vector<const parquet::Leaf*> ParquetFiles::File::leaves(size_t field) const {
  if (elements[field] == nullptr) return {};
  return leaf(field) != nullptr ? std::vector{leaf(field)} : nests.at(field).leaves;
}

size_t ParquetFiles::fieldWith(size_t field, const parquet::LeafChoice& leaves) const {
  if (std::ranges::count(leaves, false) == 0) return field;
  const std::scoped_lock lock(sparesMutex_);
  std::vector<parquet::LeafChoice>& taken = takenSpares_[field];
  const auto found = std::ranges::find_if(taken, [&](const parquet::LeafChoice& held) {
    return std::ranges::equal(held, leaves, std::greater_equal<bool>());
  });
  const size_t spare = firstSpares_.at(field) + (found - taken.begin());
  if (found != taken.end()) return spare;
  if (taken.size() == kSpares) return field;
  taken.push_back(leaves);
  for (const File& file : files) {
    if (file.elements[spare] != nullptr) file.nests.at(spare) = {*file.elements[spare], leaves};
  }
  return spare;
}

bool ParquetFiles::dependsOnSettings() const {
  // Only a conversion to or from a zoned timestamp asks for the time zone and the calendar.
  return std::ranges::any_of(files, [this](const File& file) {
    const bool isZoned = std::ranges::any_of(file.footer().columns, &parquet::TopColumn::isZoned);
    for (size_t i = 0; i < table.schema.size(); ++i) {
      const TypeId type = table.schema[i].type.id();
      if (file.elements[i] == nullptr && (isZoned || type == TypeId::TimestampTz)) return true;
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
      file.leaf(field) != nullptr
          ? file.stored->kept.try_emplace(file.leaf(field), all.size()).first->second
          : file.converted.try_emplace(field, all.size()).first->second;
  return &column[group.rows - all.data()];
}

}  // namespace kiln
