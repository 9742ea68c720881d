#include "QueryEngine/Storage/SourceScan.h"

#include <atomic>
#include <deque>
#include <utility>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// The rows of one segment, as pieces of the batches that hold them.
struct Chunk {
  struct Piece {
    std::shared_ptr<const Owned<ArrowArray>> batch;
    uint64_t first;
    size_t rows;
  };
  std::vector<Piece> pieces;
  size_t rows = 0;

  std::vector<ArrowSlice> column(size_t index) const {
    std::vector<ArrowSlice> slices;
    slices.reserve(pieces.size());
    for (const Piece& piece : pieces) {
      const ArrowArray& batch = **piece.batch;
      slices.push_back({batch.children[index], batch.offset + piece.first, piece.rows});
    }
    return slices;
  }
};

/// Joins small batches and cuts large ones.
class ChunkReader {
 public:
  ChunkReader(ArrowArrayStream& stream, size_t columns) : stream_(stream), columns_(columns) {}

  /// Has no rows at the end of the stream.
  Chunk next(uint64_t mostRows, const StopToken& stop) {
    Chunk chunk;
    while (chunk.rows < mostRows && !ended_) {
      stop.check();
      if (left_ == 0) {
        fetch();
        continue;
      }
      const size_t rows = std::min(left_, mostRows - chunk.rows);
      chunk.pieces.push_back({batch_, (*batch_)->length - left_, rows});
      chunk.rows += rows;
      left_ -= rows;
    }
    return chunk;
  }

 private:
  void fetch() {
    ended_ = true;  // A stream that failed must not be asked again.
    batch_ = std::make_shared<const Owned<ArrowArray>>(nextBatch(stream_, columns_));
    ended_ = !*batch_;
    left_ = ended_ ? 0 : (*batch_)->length;
  }

  ArrowArrayStream& stream_;
  size_t columns_;
  std::shared_ptr<const Owned<ArrowArray>> batch_;
  uint64_t left_ = 0;
  bool ended_ = false;
};

class SourceScan {
 public:
  SourceScan(const std::string& table, ColumnSource& source, std::span<const size_t> fields,
             const LoadContext& workers, FunctionRef<void(uint64_t)> onRows, SegmentArena* arena)
      : table_(table),
        source_(source),
        fields_(fields),
        workers_(workers),
        onRows_(onRows),
        sharedArena_(arena),
        parts_(source.parts()) {
    for (size_t i = 0; i < fields.size(); ++i) {
      arenas_.emplace_back([&workers](size_t bytes) { return workers.allocate(bytes); });
    }
  }

  ScannedColumns run() {
    const size_t threads = workers_.pool.threads();
    if (source_.concurrent()) {
      workers_.forEach(parts_.size(),
                       [&](size_t part) { scanPart(part, (threads - 1) / parts_.size() + 1); });
    } else {
      for (size_t part = 0; part < parts_.size(); ++part) scanPart(part, threads);
    }
    // A stream that was stopped may simply have ended early.
    workers_.stop.check();

    ScannedColumns result{rows_, std::vector<std::vector<Segment>>(fields_.size())};
    for (auto& part : parts_) {
      for (std::vector<Segment>& chunk : part) {
        for (size_t i = 0; i < chunk.size(); ++i) result.segments[i].push_back(std::move(chunk[i]));
      }
    }
    return result;
  }

 private:
  /// The threads take turns to read a chunk, and each encodes its own while the next one reads.
  void scanPart(size_t part, size_t threads) {
    static constexpr size_t kFirstField = 0;
    const std::span fields = fields_.empty() ? std::span(&kFirstField, 1) : fields_;
    Owned<ArrowArrayStream> stream = source_.read(part, fields, workers_.stop);
    const Owned<ArrowSchema> schema = schemaOf(*stream.get());
    const std::vector<ArrowReader> readers = makeReaders(*schema);
    ChunkReader chunks(*stream.get(), fields.size());
    std::mutex reading;
    uint64_t row = 0;
    const auto encodeNext = [&] {
      std::unique_lock lock(reading);
      const Chunk chunk =
          chunks.next(std::min(kSegmentRows, source_.nextBoundary(part, row) - row), workers_.stop);
      if (chunk.rows == 0) return false;
      row += chunk.rows;
      std::vector<Segment>& segments = parts_[part].emplace_back();
      lock.unlock();
      segments = encode(chunk, *schema, readers);
      return true;
    };
    workers_.forEach(threads, [&](size_t) {
      try {
        while (!failed_ && encodeNext()) {
        }
      } catch (...) {
        failed_ = true;
        throw;
      }
    });
  }

  std::vector<ArrowReader> makeReaders(const ArrowSchema& schema) const {
    std::vector<ArrowReader> readers;
    if (fields_.empty()) return readers;
    if (arrowFields(schema).size() != fields_.size()) {
      throw InputError(
          concat("The source of table \"", table_, "\" gave other columns than asked"));
    }
    for (size_t i = 0; i < fields_.size(); ++i) {
      namingColumn(i,
                   [&] { readers.emplace_back(field(i).type, arrowFormat(*schema.children[i])); });
    }
    return readers;
  }

  std::vector<Segment> encode(const Chunk& chunk, const ArrowSchema& schema,
                              const std::vector<ArrowReader>& readers) {
    HostArray::dropPagesIfDue();
    StagedRows staged = takeScratch();
    std::vector<Segment> segments;
    for (size_t i = 0; i < readers.size(); ++i) {
      namingColumn(i, [&] {
        const std::vector<ArrowSlice> slices = chunk.column(i);
        for (const ArrowSlice& slice : slices) {
          checkArray(*schema.children[i], slice.array, slice.first + slice.rows);
        }
        if (auto view = source_.keepsBatches()
                            ? viewSegment(readers[i].type(), readers[i].plainValues(slices),
                                          chunk.rows, chunk.pieces[0].batch)
                            : std::nullopt) {
          segments.push_back(std::move(*view));
          return;
        }
        readers[i].read(slices, staged);
        segments.push_back(encodeSegment(readers[i].type(), staged,
                                         {sharedArena_ != nullptr ? *sharedArena_ : arenas_[i]}));
      });
    }
    const std::scoped_lock lock(mutex_);
    scratch_.push_back(std::move(staged));
    rows_ += chunk.rows;
    onRows_(chunk.rows);
    return segments;
  }

  StagedRows takeScratch() {
    const std::scoped_lock lock(mutex_);
    if (scratch_.empty()) return {};
    StagedRows staged = std::move(scratch_.back());
    scratch_.pop_back();
    return staged;
  }

  const Field& field(size_t i) const { return source_.schema()[fields_[i]]; }

  void namingColumn(size_t i, FunctionRef<void()> work) const {
    const auto describe = [&](const Error& error) {
      return concat("Cannot load column \"", field(i).name, "\" of table \"", table_,
                    "\": ", error.what());
    };
    try {
      work();
    } catch (const InputError& error) {
      throw InputError(describe(error));
    } catch (const UnsupportedError& error) {
      throw UnsupportedError(describe(error));
    }
  }

  const std::string& table_;
  ColumnSource& source_;
  std::span<const size_t> fields_;
  const LoadContext& workers_;
  FunctionRef<void(uint64_t)> onRows_;
  SegmentArena* sharedArena_;
  std::deque<SegmentArena> arenas_;
  /// By part, chunk and field. A deque keeps a chunk's place while more are added.
  std::vector<std::deque<std::vector<Segment>>> parts_;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::vector<StagedRows> scratch_;
  uint64_t rows_ = 0;
};

}  // namespace

ScannedColumns scanSource(const std::string& table, ColumnSource& source,
                          std::span<const size_t> fields, const LoadContext& workers,
                          FunctionRef<void(uint64_t)> onRows, SegmentArena* arena) {
  if (fields.empty()) {
    const std::optional<uint64_t> rows = source.rows();
    if (rows || source.schema().empty()) return {.rows = rows.value_or(0)};
  }
  try {
    return SourceScan(table, source, fields, workers, onRows, arena).run();
  } catch (const InputError&) {
    workers.stop.check();  // A stream can report a stop only as a failure.
    throw;
  }
}

}  // namespace kiln
