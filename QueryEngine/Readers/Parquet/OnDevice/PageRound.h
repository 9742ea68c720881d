#pragma once

#include <map>

#include "QueryEngine/Readers/Parquet/OnDevice/LoadChunks.h"
#include "QueryEngine/Readers/Parquet/OnDevice/PageKernels.h"
#include "QueryEngine/Readers/Parquet/OnDevice/ValueKernels.h"
#include "QueryEngine/Readers/Parquet/Pages.h"

namespace kiln::parquet {

struct ListedChunk {
  const Location* file;
  const Leaf* leaf;
  const RowGroup* group;
  uint64_t firstRow;  ///< Among those that are staged.
  std::vector<PagePlace> pages;

  const Chunk& chunk() const { return group->chunks[leaf->chunk]; }
};

std::string_view parquetKernelImage();

template <typename Kernel>
void runParquetKernel(const ColumnStage& stage, const Kernel& kernel, size_t tasks) {
  runLanes(stage.work().device, *stage.work().queue, parquetKernelImage, kernel, tasks);
}

/// Whether it has bytes to decompress.
bool isCompressed(const PagePlace& page, const ListedChunk& chunk);
/// The strings that it stages, at most.
uint64_t entriesOf(const PagePlace& page, const Leaf& leaf);

/// The last file that was asked for, by the address of its location.
class OpenFile {
 public:
  const File& at(const Location& location) {
    if (&location != std::exchange(location_, &location)) file_.emplace(location);
    return *file_;
  }

 private:
  const Location* location_ = nullptr;
  std::optional<File> file_;
};

/// Chunks that go to the device in one piece, and are checked, decompressed and decoded together.
class PageRound {
 public:
  explicit PageRound(uint32_t firstEntry) : nextEntry_(firstEntry) {}

  void add(const ListedChunk& chunk);
  void add(const GroupToLoad& /*group*/, std::span<ListedChunk> chunks) { add(chunks[0]); }
  /// Of the device's memory.
  uint64_t bytes() const { return storedBytes_ + plainBytes_; }
  uint64_t pages() const { return pages_; }

  /// False if some kernel has failed.
  bool run(ColumnStage& stage);
  /// After that.
  uint32_t nextEntry() const { return nextEntry_; }

  /// The two halves of `run`, for rows that are staged elsewhere.
  bool send(ColumnStage& stage);
  /// Gives the pages on the device.
  /// @param isLasting  Whether what is staged must outlive the round.
  std::span<const kernels::PlainPage> decode(ColumnStage& stage, const staging::Staging& to,
                                             bool isLasting);

 private:
  struct Piece {
    const ListedChunk* chunk;
    uint64_t offset;
    uint64_t bytes;
  };

  void describe(const ListedChunk& chunk, const uint8_t* stored, uint8_t*& plain);
  /// Null if they are too long.
  const uint8_t* findRoomForPrefixed(const kernels::PlainPage* pages, ColumnStage& stage);

  std::vector<Piece> pieces_;
  uint64_t storedBytes_ = 0;
  uint64_t plainBytes_ = 0;
  uint64_t pages_ = 0;
  uint32_t nextEntry_;

  std::vector<kernels::StoredPage> checked_;
  std::map<Codec, std::vector<kernels::StoredPage>> compressed_;
  std::vector<kernels::PlainPage> decoded_;
  const uint8_t* stored_ = nullptr;
  bool hasValuesAsStored_ = false;
};

}  // namespace kiln::parquet
