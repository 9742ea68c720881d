#include "QueryEngine/Readers/Parquet/OnDevice/PageRound.h"

#include <numeric>

#include "QueryEngine/Readers/Parquet/PlainValues.h"

namespace kiln {

std::string_view parquetKernelsFatbin();
std::string_view parquetKernelsPtx();

}  // namespace kiln

namespace kiln::parquet {
namespace {

using kernels::PlainPage;

/// Of a page that is decompressed. The levels of version 2 lie before that part.
uint64_t decompressedBytes(const PagePlace& page) {
  return page.plainBytes - page.repetitionBytes - page.levelBytes;
}

uint64_t roomOf(const PagePlace& page) { return (decompressedBytes(page) + 31) / 32 * 32; }

template <typename Kernel>
void runOnStored(ColumnStage& stage, const std::vector<kernels::StoredPage>& pages) {
  if (pages.empty()) return;
  runParquetKernel(stage, Kernel{{stage.upload(pages), stage.staging().failed}}, pages.size());
}

}  // namespace

std::string_view parquetKernelImage() {
  return imageForDriver(parquetKernelsFatbin, parquetKernelsPtx);
}

bool isCompressed(const PagePlace& page, const ListedChunk& chunk) {
  return chunk.chunk().codec != Codec::None && page.compressed && roomOf(page) > 0;
}

uint64_t entriesOf(const PagePlace& page, const Leaf& leaf) {
  const bool hasValues = page.kind == PageKind::Dictionary || !isCoded(page.encoding);
  return leaf.physical == Physical::Bytes && hasValues ? page.count : 0;
}

void PageRound::add(const ListedChunk& chunk) {
  if (chunk.pages.empty()) return;
  pieces_.push_back(
      {&chunk, storedBytes_, chunk.pages.back().body + chunk.pages.back().storedBytes});
  storedBytes_ += pieces_.back().bytes;
  pages_ += chunk.pages.size();
  for (const PagePlace& page : chunk.pages)
    plainBytes_ += isCompressed(page, chunk) ? roomOf(page) : 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): kernels write there.
void PageRound::describe(const ListedChunk& chunk, const uint8_t* stored, uint8_t*& plain) {
  const Leaf& leaf = *chunk.leaf;
  const Range range = leaf.type.isIntegral() ? leaf.type.range() : Range{INT64_MIN, INT64_MAX};
  uint64_t row = chunk.firstRow;
  PlainPage dictionary;
  for (const PagePlace& place : chunk.pages) {
    const bool isDictionary = place.kind == PageKind::Dictionary;
    PlainPage page{
        .values = {stored + place.body, static_cast<uint32_t>(place.storedBytes)},
        .firstRow = row,
        .count = static_cast<uint32_t>(place.count),
        .firstEntry = isDictionary || !isCoded(place.encoding) ? nextEntry_ : dictionary.firstEntry,
        .dictionary = dictionary.values.at,
        .dictionaryCount = dictionary.count,
        .width = static_cast<uint8_t>(plainBytesOf(leaf)),
        .physical = leaf.physical,
        .unit = leaf.unit,
        .isUnsigned = leaf.physical == Physical::Float || leaf.type == TypeId::UInt32 ||
                      leaf.type == TypeId::UInt64,
        .encoding = isDictionary ? PageEncoding::Plain : place.encoding,
        .definition = isDictionary ? uint8_t{0} : leaf.definition,
        .repetition = leaf.repetition,
        .hasLevelsInValues = place.kind == PageKind::Data,
        .isDictionary = isDictionary,
        .isUuid = leaf.type == TypeId::Uuid,
        .isText = leaf.type.isText(),
        .min = static_cast<int64_t>(std::max<Int128>(range.min, INT64_MIN)),
        .max = static_cast<int64_t>(std::min<Int128>(range.max, INT64_MAX))};
    nextEntry_ += static_cast<uint32_t>(entriesOf(place, leaf));
    if (place.checksum) checked_.push_back({.stored = page.values, .checksum = *place.checksum});
    page.repetitions = page.values.take(place.repetitionBytes);
    page.levels = page.values.take(place.levelBytes);
    if (isCompressed(place, chunk)) {
      const auto bytes = static_cast<uint32_t>(decompressedBytes(place));
      compressed_[chunk.chunk().codec].push_back({page.values, plain, bytes});
      page.values = {std::exchange(plain, plain + roomOf(place)), bytes};
    } else {
      hasValuesAsStored_ |= entriesOf(place, leaf) > 0 || page.isUuid;
    }
    if (isDictionary) dictionary = page;
    if (!isDictionary) row += place.count;
    if (!isDictionary || leaf.physical == Physical::Bytes) decoded_.push_back(page);
  }
}

const uint8_t* PageRound::findRoomForPrefixed(const PlainPage* pages, ColumnStage& stage) {
  Queue& queue = *stage.work().queue;
  const DeviceMemory found = queue.allocate(decoded_.size() * sizeof(uint64_t));
  runParquetKernel(stage, kernels::MeasurePages{pages, pointerTo<uint64_t>(found)},
                   decoded_.size());
  const std::vector<uint64_t> sizes = downloadAll<uint64_t>(queue, found);
  if (std::ranges::max(sizes) > kernels::kMostPageBytes) {
    stage.fail();
    return nullptr;
  }
  uint8_t* const room = stage.allocate(std::reduce(sizes.begin(), sizes.end()));
  for (size_t i = 0, start = 0; i < sizes.size(); start += sizes[i++]) {
    decoded_[i].room = room + start;
    decoded_[i].roomBytes = static_cast<uint32_t>(sizes[i]);
  }
  return room;
}

bool PageRound::run(ColumnStage& stage) {
  return send(stage) &&
         decode(stage, stage.staging(), stage.pointsAtInput()).size() == decoded_.size();
}

bool PageRound::send(ColumnStage& stage) {
  stored_ = stage.send(storedBytes_, [&](char* to, size_t offset, size_t bytes) {
    OpenFile file;
    forEachOverlap(
        pieces_, offset, bytes, [&](const Piece& piece, size_t skipped, size_t done, size_t count) {
          file.at(*piece.chunk->file).read(piece.chunk->chunk().offset + skipped, count, to + done);
        });
  });
  return stored_ != nullptr;
}

std::span<const PlainPage> PageRound::decode(ColumnStage& stage, const staging::Staging& to,
                                             bool isLasting) {
  uint8_t* plain = stage.allocate(plainBytes_);
  if (isLasting) stage.keep(plain);
  for (const Piece& piece : pieces_) describe(*piece.chunk, stored_ + piece.offset, plain);
  if (isLasting && hasValuesAsStored_) stage.keep(stored_);

  const PlainPage* pages = stage.upload(decoded_);
  runOnStored<kernels::CheckPages>(stage, checked_);
  runOnStored<kernels::SnappyPages>(stage, compressed_[Codec::Snappy]);
  runOnStored<kernels::ZstdPages>(stage, compressed_[Codec::Zstd]);
  runOnStored<kernels::GzipPages>(stage, compressed_[Codec::Gzip]);
  runOnStored<kernels::Lz4Pages>(stage, compressed_[Codec::Lz4]);
  if (std::ranges::count(decoded_, PageEncoding::DeltaStrings, &PlainPage::encoding) > 0) {
    const uint8_t* const room = findRoomForPrefixed(pages, stage);
    if (room == nullptr) return {};
    if (isLasting) stage.keep(room);
    pages = stage.upload(decoded_);
  }
  const kernels::DecodePages usual{pages, to};
  runParquetKernel(stage, usual, decoded_.size());
  if (std::ranges::any_of(decoded_, &PlainPage::hasDeltas))
    runParquetKernel(stage, kernels::DecodeDeltaPages{usual}, decoded_.size());
  return {pages, decoded_.size()};
}

}  // namespace kiln::parquet
