#include "QueryEngine/Readers/Parquet/ParquetSource.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "QueryEngine/Readers/Parquet/NestDecoder.h"
#include "QueryEngine/Readers/Parquet/OnDevice/LoadChunks.h"
#include "QueryEngine/Readers/Parquet/Pages.h"
#include "QueryEngine/Storage/SegmentSource.h"
#include "QueryEngine/Storage/SourceScan.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// DuckDB takes longer to start on a part than Kiln, and either wants enough to keep cores busy.
constexpr uint64_t kPartsPerThread = 4;
constexpr uint64_t kFewestPartRows = uint64_t{1} << 16;

struct ParquetPiece : parquet::GroupRows {
  const ParquetFiles::File* file;

  uint64_t rows() const { return end - begin; }
  uint64_t beginInFile() const { return group->firstRow + begin; }
  uint64_t endInFile() const { return group->firstRow + end; }
  bool isDecodable(size_t field) const {
    const std::vector leaves = file->leaves(field);
    return !leaves.empty() && std::ranges::all_of(leaves, [this](const parquet::Leaf* leaf) {
      return group->chunks[leaf->chunk].decodable;
    });
  }
  /// The sum over the chunks of a field that is decodable.
  uint64_t total(size_t field, uint64_t parquet::Chunk::* amount) const {
    uint64_t sum = 0;
    for (const parquet::Leaf* leaf : file->leaves(field)) sum += group->chunks[leaf->chunk].*amount;
    return sum;
  }
  /// Decompressed, and about what packing adds.
  uint64_t plainBytes(size_t field) const {
    const bool isNested = file->leaf(field) == nullptr;
    return total(field, &parquet::Chunk::plainBytes) +
           (isNested ? 10 * total(field, &parquet::Chunk::slots) : 0);
  }
  std::optional<Range> claimedRange(size_t field) const {
    const parquet::Leaf* leaf = file->leaf(field);
    return leaf != nullptr ? parquet::claimedRange(*leaf, group->chunks[leaf->chunk])
                           : std::nullopt;
  }
};

using ParquetPieces = std::vector<ParquetPiece>;

ParquetPieces chosenPieces(const ParquetFiles& files, const RowGroupChoice& choice) {
  ParquetPieces pieces;
  for (size_t i = 0; i < choice.size(); ++i) {
    const auto [file, group] = files.groups[i];
    if (choice[i]) pieces.push_back({{group, 0, group->rows}, file});
  }
  return pieces;
}

ParquetPieces piecesWithin(const ParquetPieces& pieces, uint64_t begin, uint64_t end) {
  ParquetPieces within;
  uint64_t first = 0;
  for (ParquetPiece piece : pieces) {
    const uint64_t next = first + piece.rows();
    piece.end = piece.begin + (std::clamp(end, first, next) - first);
    piece.begin += std::clamp(begin, first, next) - first;
    if (piece.begin < piece.end) within.push_back(piece);
    first = next;
  }
  return within;
}

/// `load` gives Kiln's own decoding, and `read` DuckDB's, whose parts are pieces that follow one
/// another in one file.
class ParquetSource final : public SegmentSource {
 public:
  ParquetSource(std::shared_ptr<const ParquetFiles> files, ParquetPieces pieces, unsigned threads,
                ForeignParquetReader foreign)
      : files_(std::move(files)),
        pieces_(std::move(pieces)),
        threads_(threads),
        foreign_(std::move(foreign)) {
    for (const ParquetPiece& piece : pieces_) {
      firstRows_.push_back(rows_);
      rows_ += piece.rows();
    }
    const uint64_t partRows = std::max(rows_ / (kPartsPerThread * threads), kFewestPartRows);
    for (const ParquetPiece& piece : pieces_) {
      const std::span part = parts_.empty() ? std::span<const ParquetPiece>() : parts_.back();
      const bool follows = !part.empty() && part.back().file == piece.file &&
                           part.back().endInFile() == piece.beginInFile();
      if (follows && piece.beginInFile() - part.front().beginInFile() < partRows) {
        parts_.back() = {part.data(), part.size() + 1};
      } else {
        parts_.emplace_back(&piece, 1);
      }
    }
  }

  const std::vector<Field>& schema() const override { return files_->schema; }
  size_t parts() const override { return parts_.size(); }
  std::optional<uint64_t> rows() const override { return rows_; }
  bool concurrent() const override { return true; }

  double coreMsThatAGpuSaves(size_t field) const override {
    constexpr double kRowNs = 5;  // These two from TPC-H.
    constexpr double kByteNs = 1;
    double ns = 0;
    for (const ParquetPiece& piece : pieces_) {
      if (!piece.isDecodable(field) || piece.rows() < piece.group->rows) continue;
      ns += kRowNs * static_cast<double>(piece.total(field, &parquet::Chunk::slots)) +
            kByteNs * static_cast<double>(piece.plainBytes(field));
    }
    return ns / 1e6;
  }

  uint64_t nextBoundary(size_t index, uint64_t row) const override {
    const std::span part = parts_[index];
    const uint64_t first = part.front().beginInFile();
    const auto piece = std::ranges::upper_bound(part, first + row, {}, &ParquetPiece::endInFile);
    return piece == part.end() ? UINT64_MAX : piece->endInFile() - first;
  }

  Owned<ArrowArrayStream> read(size_t index, std::span<const size_t> fields,
                               const StopToken& stop) override {
    const std::span part = parts_[index];
    return namingFile(part[0].file->path, [&] {
      checkPages(part, fields, stop);
      return foreign_(*files_, *part[0].file, part.front().beginInFile(), part.back().endInFile(),
                      fields, stop);
    });
  }

  std::shared_ptr<SegmentSource> head(uint64_t rows) const override {
    return std::make_shared<ParquetSource>(files_, piecesWithin(pieces_, 0, rows), threads_,
                                           foreign_);
  }

  Waves waves() const override {
    return files_->dependsOnSettings() ? Waves::WhileLocked : Waves::Always;
  }

  std::shared_ptr<ColumnSource> wave(uint64_t& row, std::span<const size_t> fields,
                                     uint64_t bytes) override {
    ParquetPieces pieces;
    for (uint64_t taken = 0; taken < bytes && row < rows_; row += pieces.back().rows()) {
      const size_t i = pieceOf(row);
      ParquetPiece& piece = pieces.emplace_back(pieces_[i]);
      piece.begin += row - firstRows_[i];
      uint64_t rowBytes = 1;
      for (const size_t field : fields) {
        const uint64_t stored = piece.isDecodable(field) ? piece.plainBytes(field) : 0;
        rowBytes += std::max<uint64_t>(stored / piece.group->rows, 8);
      }
      // Only a very large group is cut, since each cut decodes some pages twice.
      const uint64_t mostRows = std::max(4 * bytes, uint64_t{64} << 20) / rowBytes + 1;
      piece.end = std::min(piece.end, piece.begin + mostRows);
      taken += piece.rows() * rowBytes;
    }
    return pieces.empty() ? nullptr : briefly(std::move(pieces));
  }

  std::shared_ptr<ColumnSource> around(std::span<const uint64_t> rows) const override {
    ParquetPieces pieces;
    size_t last = SIZE_MAX;
    for (const uint64_t row : rows) {
      const size_t i = pieceOf(row);
      const uint64_t inGroup = pieces_[i].begin + (row - firstRows_[i]);
      if (std::exchange(last, i) != i) pieces.emplace_back(pieces_[i]).begin = inGroup;
      pieces.back().end = inGroup + 1;
    }
    return briefly(std::move(pieces));
  }

  std::vector<ColumnPtr> load(const std::string& table, std::span<const size_t> fields,
                              const LoadContext& workers,
                              FunctionRef<void(uint64_t)> onRows) override {
    Loading loading{.fields = fields, .workers = workers, .onRows = onRows};
    for (const size_t field : fields) {
      loading.parts.push_back(keptParts(field));
      loading.drafts.emplace_back(std::in_place, pieces_.size(), rows_, claimsOf(field), workers);
    }
    onRows(0);
    readForeign(table, loading);
    const Download download(lackingChunks(loading), workers);

    std::vector<ColumnPtr> columns(fields.size());
    if (workers.prefersDevice(rows_)) {
      columns =
          loadDeviceColumns(fields.size(), [&](size_t i) { return loadOnDevice(i, loading); });
    }
    std::vector<size_t> left;
    for (size_t i = 0; i < fields.size(); ++i) {
      if (!columns[i]) left.push_back(i);
    }

    // The memory of one column's segments serves the next, which spares the system clearing more.
    // So only as many are decoded and built at once as it takes to keep the cores busy.
    const size_t atOnce = kPartsPerThread * threads_ / (pieces_.size() + 1) + 1;
    for (size_t first = 0; first < left.size(); first += atOnce) {
      const auto some = std::span(left).subspan(first, std::min(atOnce, left.size() - first));
      decode(some, loading);
      workers.forEach(some.size(), [&](size_t task) {
        const size_t i = some[task];
        columns[i] = assemble(schema()[fields[i]].type, std::move(loading.parts[i]), workers,
                              *loading.drafts[i]);
        loading.drafts[i].reset();
      });
    }
    onRows(rows_ - loading.rowsReported);
    return columns;
  }

 private:
  size_t pieceOf(uint64_t row) const {
    return std::ranges::upper_bound(firstRows_, row) - firstRows_.begin() - 1;
  }

  std::shared_ptr<ColumnSource> briefly(ParquetPieces pieces) const {
    auto part = std::make_shared<ParquetSource>(files_, std::move(pieces), threads_, foreign_);
    part->keepsSegments_ = false;
    return part;
  }

  struct Loading {
    std::span<const size_t> fields;
    const LoadContext& workers;
    FunctionRef<void(uint64_t)> onRows;
    std::vector<std::vector<ColumnPart>> parts;  ///< By position in `fields`, and piece.
    std::deque<std::optional<ColumnDraft>> drafts;

    std::mutex mutex;
    std::vector<parquet::DecoderScratch> scratch;
    uint64_t valuesDone = 0;
    uint64_t rowsReported = 0;

    bool lacks(size_t column, size_t piece) const { return parts[column][piece].segments.empty(); }
    void report(uint64_t values) {
      valuesDone += values;
      const uint64_t before = std::exchange(rowsReported, valuesDone / fields.size());
      onRows(rowsReported - before);
    }
  };

  std::vector<ColumnPart> keptParts(size_t field) const {
    std::vector<ColumnPart> parts;
    for (const ParquetPiece& piece : pieces_) {
      ColumnPart& part = parts.emplace_back();
      if (!keepsSegments_ || piece.rows() < piece.group->rows) continue;
      part.kept = files_->segmentsOf({piece.file, piece.group}, field);
      if (part.kept != nullptr) part.segments = part.kept->get();
    }
    return parts;
  }

  ColumnDraft::Claims claimsOf(size_t field) const {
    ColumnDraft::Claims claims;
    for (const ParquetPiece& piece : pieces_) {
      if (!piece.isDecodable(field)) continue;
      claims.stringBytes += piece.plainBytes(field);
      if (const auto range = piece.claimedRange(field)) {
        claims.range = claims.range.value_or(*range).unite(*range);
      }
    }
    return claims;
  }

  /// Has DuckDB read what Kiln cannot decode, in one pass for the columns that lack the same
  /// pieces.
  void readForeign(const std::string& table, Loading& loading) const {
    std::map<std::vector<size_t>, std::vector<size_t>> columnsByPieces;
    for (size_t column = 0; column < loading.fields.size(); ++column) {
      std::vector<size_t> lacking;
      for (size_t i = 0; i < pieces_.size(); ++i) {
        if (loading.lacks(column, i) && !pieces_[i].isDecodable(loading.fields[column])) {
          lacking.push_back(i);
        }
      }
      if (!lacking.empty()) columnsByPieces[lacking].push_back(column);
    }
    for (const auto& [lacking, columns] : columnsByPieces) {
      ParquetPieces pieces;
      std::vector<size_t> fields;
      for (const size_t i : lacking) pieces.push_back(pieces_[i]);
      for (const size_t column : columns) fields.push_back(loading.fields[column]);
      ParquetSource source(files_, std::move(pieces), threads_, foreign_);
      ScannedColumns scanned = scanSource(table, source, fields, loading.workers,
                                          [&](uint64_t n) { loading.report(n * fields.size()); });
      if (scanned.rows != source.rows_) {
        throw InputError(concat("The pages of \"", table, "\" have more rows than their footers"));
      }
      for (size_t c = 0; c < columns.size(); ++c) {
        auto next = scanned.segments[c].begin();
        for (const size_t i : lacking) {
          std::vector<Segment>& segments = loading.parts[columns[c]][i].segments;
          for (uint64_t rows = 0; rows < pieces_[i].rows(); rows += segments.back().rows) {
            segments.push_back(std::move(*next++));
          }
        }
      }
    }
  }

  /// Those of remote files that a decoder is going to read.
  std::vector<Download::Range> lackingChunks(const Loading& loading) const {
    std::vector<Download::Range> ranges;
    const bool takesFromDevice = loading.workers.prefersDevice(rows_);
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const ParquetPiece& piece = pieces_[i];
      for (size_t column = 0; piece.file->remote && column < loading.fields.size(); ++column) {
        KeptSegments* const kept = loading.parts[column][i].kept;
        const bool isOnDevice = takesFromDevice && kept != nullptr && kept->onDevice().column;
        if (!loading.lacks(column, i) || isOnDevice) continue;
        for (const parquet::Leaf* leaf : piece.file->leaves(loading.fields[column])) {
          const parquet::Chunk& chunk = piece.group->chunks[leaf->chunk];
          ranges.push_back({piece.file, chunk.offset, chunk.bytes});
        }
      }
    }
    return ranges;
  }

  /// Null if the host must decode it.
  ColumnPtr loadOnDevice(size_t column, Loading& loading) const {
    const size_t field = loading.fields[column];
    std::vector<ColumnPart>& parts = loading.parts[column];
    SliceList known;
    std::vector<parquet::GroupToLoad> chunks;
    std::set<const ParquetFiles::File*> files;
    std::optional<Range> claimed;
    bool allClaim = true;
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const ParquetPiece& piece = pieces_[i];
      const std::optional<Range> range = piece.claimedRange(field);
      allClaim &= range.has_value();
      if (range) claimed = claimed.value_or(*range).unite(*range);

      const auto [built, first] =
          parts[i].kept != nullptr ? parts[i].kept->onDevice() : KeptSegments::DeviceRows();
      if (built && known.add(*built, first, piece.rows(), firstRows_[i], loading.workers)) continue;
      uint64_t row = firstRows_[i];
      for (const Segment& segment : parts[i].segments) {
        if (!known.add(segment, std::exchange(row, row + segment.rows))) return nullptr;
      }
      if (!loading.lacks(column, i)) continue;
      if (piece.rows() < piece.group->rows) return nullptr;
      const parquet::Leaf* leaf = piece.file->leaf(field);
      chunks.push_back({piece.file, leaf, leaf != nullptr ? nullptr : &piece.file->nests.at(field),
                        piece.group, firstRows_[i]});
      files.insert(piece.file);
    }
    const auto built = parquet::loadChunks(
        {.type = schema()[field].type, .rows = rows_, .claimed = allClaim ? claimed : std::nullopt},
        known, chunks, loading.workers);
    if (!built) return nullptr;
    requireUnchanged(files);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].kept == nullptr) continue;
      // Only DuckDB could decode these again.
      parts[i].kept->set(pieces_[i].isDecodable(field) ? std::vector<Segment>()
                                                       : std::move(parts[i].segments));
      parts[i].kept->setOnDevice({built, firstRows_[i]});
    }
    const std::scoped_lock lock(loading.mutex);
    for (const parquet::GroupToLoad& chunk : chunks) loading.valuesDone += chunk.group->rows;
    loading.report(0);
    return built;
  }

  /// Decodes what these columns still lack.
  void decode(std::span<const size_t> columns, Loading& loading) const {
    std::vector<std::pair<size_t, size_t>> tasks;
    std::set<const ParquetFiles::File*> files;
    std::map<size_t, SegmentArena> arenas;
    for (const size_t column : columns) {
      arenas.try_emplace(column, [&](size_t bytes) { return loading.workers.allocate(bytes); });
      for (size_t i = 0; i < pieces_.size(); ++i) {
        if (!loading.lacks(column, i)) continue;
        tasks.emplace_back(column, i);
        files.insert(pieces_[i].file);
      }
    }
    const auto isText = [&](size_t column) {
      return schema()[loading.fields[column]].type.isString();
    };
    const auto decodeTask = [&](size_t task) {
      const auto [column, i] = tasks[task];
      const ParquetPiece& piece = pieces_[i];
      parquet::DecoderScratch scratch;
      std::unique_lock lock(loading.mutex);
      if (!loading.scratch.empty()) {
        scratch = std::move(loading.scratch.back());
        loading.scratch.pop_back();
      }
      lock.unlock();
      loading.parts[column][i].segments = namingFile(piece.file->path, [&] {
        const size_t field = loading.fields[column];
        const parquet::File file(*piece.file);
        const SegmentRoom room{arenas.at(column), &*loading.drafts[column], firstRows_[i], i};
        const StopToken& stop = loading.workers.stop;
        if (const parquet::Leaf* leaf = piece.file->leaf(field))
          return decodeChunk(file, *leaf, piece, scratch, room, stop);
        return decodeNest(file, schema()[field].type, piece.file->nests.at(field), piece, scratch,
                          room, stop);
      });
      if (isText(column)) loading.drafts[column]->strings.add(i, loading.parts[column][i].segments);
      lock.lock();
      loading.scratch.push_back(std::move(scratch));
      loading.report(piece.rows());
    };
    // Strings can move to their draft only in order.
    if (std::ranges::any_of(columns, isText)) {
      loading.workers.forEach(tasks.size(), decodeTask);
    } else {
      loading.workers.forEachApart(tasks.size(), decodeTask);
    }
    requireUnchanged(files);
  }

  void requireUnchanged(const std::set<const ParquetFiles::File*>& files) const {
    for (const ParquetFiles::File* file : files) {
      if (files_->stamps.only(file->path).localAreUnchanged()) continue;
      cannotRead(file->path, "it changed meanwhile");
    }
  }

  void checkPages(std::span<const ParquetPiece> part, std::span<const size_t> fields,
                  const StopToken& stop) const {
    const parquet::File file(*part[0].file);
    const parquet::Footer& footer = part[0].file->footer();
    for (const parquet::TopColumn& column : footer.columns) {
      const auto isColumn = [&, name = lowerCase(column.name)](size_t field) {
        return lowerCase(schema()[files_->origins[field].column].name) == name;
      };
      if (footer.namesRepeat || std::ranges::any_of(fields, isColumn)) {
        checkChecksums(file, column, {part.front().group, part.back().group + 1}, stop);
      }
    }
  }

  std::shared_ptr<const ParquetFiles> files_;
  ParquetPieces pieces_;
  unsigned threads_;
  ForeignParquetReader foreign_;
  std::vector<uint64_t> firstRows_;
  uint64_t rows_ = 0;
  bool keepsSegments_ = true;
  std::vector<std::span<const ParquetPiece>> parts_;
};

}  // namespace

std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files,
                                          const RowGroupChoice& choice, unsigned threads,
                                          ForeignParquetReader foreign) {
  ParquetPieces pieces = chosenPieces(*files, choice);
  return std::make_shared<ParquetSource>(std::move(files), std::move(pieces), threads,
                                         std::move(foreign));
}

std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files, uint64_t begin,
                                          uint64_t end, unsigned threads,
                                          ForeignParquetReader foreign) {
  ParquetPieces pieces =
      piecesWithin(chosenPieces(*files, RowGroupChoice(files->groups.size(), true)), begin, end);
  return std::make_shared<ParquetSource>(std::move(files), std::move(pieces), threads,
                                         std::move(foreign));
}

}  // namespace kiln
