#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/Parquet/ChunkDecoder.h"
#include "QueryEngine/Readers/Parquet/Pages.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// DuckDB takes longer to start on a part than Kiln, and either wants enough to keep cores busy.
constexpr uint64_t kPartsPerThread = 4;
constexpr uint64_t kFewestPartRows = uint64_t{1} << 16;

using parquet::namingFile;

std::vector<const parquet::Leaf*> matchLeaves(const TableReference& table,
                                              const ParquetFiles::File& file) {
  std::map<std::string, const parquet::Leaf*> byName;
  for (const parquet::Leaf& leaf : file.footer.leaves) byName.emplace(lowerCase(leaf.name), &leaf);
  const std::string path = lowerCase(file.path);
  std::vector<const parquet::Leaf*> leaves;
  for (const Field& field : table.schema) {
    const std::string name = lowerCase(field.name);
    const auto found = byName.find(name);
    // A folder such as year=2024 overrides the file's own column.
    const bool mayBeInPath = path.find(name + '=') != std::string::npos;
    const bool matches = found != byName.end() && !file.footer.namesRepeat && !mayBeInPath &&
                         field.type.id() != TypeId::Other && found->second->type == field.type;
    leaves.push_back(matches ? found->second : nullptr);
  }
  return leaves;
}

/// Row groups that follow one another in one file.
struct ParquetPart {
  const ParquetFiles::File* file;
  std::span<const parquet::RowGroup> groups;

  uint64_t begin() const { return groups.front().firstRow; }
  uint64_t end() const { return groups.back().firstRow + groups.back().rows; }

  bool isDecodable(size_t field) const {
    const parquet::Leaf* leaf = file->leaves[field];
    return leaf != nullptr && std::ranges::all_of(groups, [leaf](const parquet::RowGroup& group) {
             return group.chunks[leaf->chunk].decodable;
           });
  }
};

/// Gives a batch for each row group.
class RowGroupReader {
 public:
  RowGroupReader(std::shared_ptr<const ParquetFiles> files, const ParquetPart& part,
                 std::span<const size_t> fields, const StopToken& stop)
      : files_(std::move(files)), part_(part), file_(part.file->path), stop_(stop) {
    for (const size_t field : fields) {
      leaves_.push_back(part.file->leaves[field]);
      formats_.push_back(parquet::arrowFormatOf(*leaves_.back()));
    }
  }

  /// Its formats last as long as this reader.
  Owned<ArrowSchema> schema() const {
    Owned<ArrowSchema> schema = arrowSchema(std::vector(leaves_.size(), Field{"", TypeId::Int32}));
    for (size_t i = 0; i < leaves_.size(); ++i) schema->children[i]->format = formats_[i].c_str();
    return schema;
  }

  Owned<ArrowArray> next() {
    return namingFile(part_.file->path, [this] {
      if (part_.groups.empty()) {
        if (!files_->stamps.only(part_.file->path).unchanged())
          throw InputError("it changed meanwhile");
        return Owned<ArrowArray>();
      }
      const parquet::RowGroup& group = part_.groups.front();
      part_.groups = part_.groups.subspan(1);
      std::vector<Owned<ArrowArray>> columns;
      for (const parquet::Leaf* leaf : leaves_) {
        columns.push_back(decodeChunk(file_, *leaf, group.chunks[leaf->chunk], group.rows, stop_));
      }
      return arrowBatch(static_cast<int64_t>(group.rows), std::move(columns));
    });
  }

 private:
  std::shared_ptr<const ParquetFiles> files_;
  ParquetPart part_;
  parquet::File file_;
  const StopToken& stop_;
  std::vector<const parquet::Leaf*> leaves_;
  std::vector<std::string> formats_;
};

class ParquetSource final : public ColumnSource {
 public:
  ParquetSource(std::shared_ptr<const ParquetFiles> files, const RowGroupChoice& choice,
                unsigned threads, ForeignParquetReader foreign)
      : files_(std::move(files)), rows_(rowsIn(*files_, choice)), foreign_(std::move(foreign)) {
    const uint64_t partRows = std::max(rows_ / (kPartsPerThread * threads), kFewestPartRows);
    uint64_t rows = 0;
    uint64_t partStart = 0;
    for (size_t i = 0; i < choice.size(); ++i) {
      if (!choice[i]) continue;
      const auto [file, group] = files_->groups[i];
      const bool follows = i > 0 && choice[i - 1] && parts_.back().file == file;
      if (follows && rows / partRows == partStart / partRows) {
        parts_.back().groups = {parts_.back().groups.data(), group + 1};
      } else {
        parts_.push_back({file, {group, 1}});
        partStart = rows;
      }
      rows += group->rows;
    }
  }

  const std::vector<Field>& schema() const override { return files_->table.schema; }
  size_t parts() const override { return parts_.size(); }
  std::optional<uint64_t> rows() const override { return rows_; }
  bool concurrent() const override { return true; }

  Owned<ArrowArrayStream> read(size_t index, std::span<const size_t> fields,
                               const StopToken& stop) override {
    const ParquetPart& part = parts_[index];
    if (!std::ranges::all_of(fields, [&](size_t field) { return part.isDecodable(field); })) {
      return namingFile(part.file->path, [&] {
        checkPages(part, fields, stop);
        return foreign_(*files_, *part.file, part.begin(), part.end(), fields, stop);
      });
    }
    const auto reader = namingFile(part.file->path, [&] {
      return std::make_shared<RowGroupReader>(files_, part, fields, stop);
    });
    return functionStream([reader] { return reader->schema(); },
                          [reader] { return reader->next(); });
  }

 private:
  void checkPages(const ParquetPart& part, std::span<const size_t> fields,
                  const StopToken& stop) const {
    const parquet::File file(part.file->path);
    for (const parquet::TopColumn& column : part.file->footer.columns) {
      const auto isColumn = [&, name = lowerCase(column.name)](size_t field) {
        return lowerCase(schema()[field].name) == name;
      };
      if (part.file->footer.namesRepeat || std::ranges::any_of(fields, isColumn)) {
        checkChecksums(file, column, part.groups, stop);
      }
    }
  }

  std::shared_ptr<const ParquetFiles> files_;
  uint64_t rows_;
  ForeignParquetReader foreign_;
  std::vector<ParquetPart> parts_;
};

}  // namespace

ParquetFiles::ParquetFiles(TableReference reference, FileWatch watch, const StopToken& stop)
    : table(std::move(reference)), stamps(std::move(watch)), files(table.files.size()) {
  for (size_t i = 0; i < files.size(); ++i) {
    stop.check();
    File& file = files[i];
    file.path = table.files[i];
    file.footer = namingFile(file.path, [&] { return parquet::File(file.path).footer(); });
    file.leaves = matchLeaves(table, file);
    for (const parquet::RowGroup& group : file.footer.groups) groups.push_back({&file, &group});
  }
}

uint64_t rowsIn(const ParquetFiles& files, const RowGroupChoice& choice) {
  uint64_t rows = 0;
  for (size_t i = 0; i < choice.size(); ++i) rows += choice[i] ? files.groups[i].rows->rows : 0;
  return rows;
}

std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files,
                                          const RowGroupChoice& choice, unsigned threads,
                                          ForeignParquetReader foreign) {
  return std::make_shared<ParquetSource>(std::move(files), choice, threads, std::move(foreign));
}

}  // namespace kiln
