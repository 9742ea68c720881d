#pragma once

#include <map>

#include "QueryEngine/Readers/Parquet/OnDevice/LoadChunks.h"
#include "QueryEngine/Readers/Parquet/OnDevice/PageKernels.h"
#include "QueryEngine/Readers/Parquet/OnDevice/ValueKernels.h"
#include "QueryEngine/Readers/Parquet/Pages.h"

namespace kiln::parquet {

struct ListedChunk : ChunkToLoad {
  std::vector<PagePlace> pages;
};

/// Whether it has bytes to decompress.
bool isCompressed(const PagePlace& page, const ChunkToLoad& chunk);
/// The strings that it stages, at most.
uint64_t entriesOf(const PagePlace& page, const Leaf& leaf);

/// The last file that was asked for, by the address of its path.
class OpenFile {
 public:
  const File& at(const std::string& path) {
    if (&path != std::exchange(path_, &path)) file_.emplace(path);
    return *file_;
  }

 private:
  const std::string* path_ = nullptr;
  std::optional<File> file_;
};

/// Chunks that go to the device in one piece, and are checked, decompressed and decoded together.
class PageRound {
 public:
  explicit PageRound(uint32_t firstEntry) : nextEntry_(firstEntry) {}

  void add(const ListedChunk& chunk);
  /// Of the device's memory.
  uint64_t bytes() const { return storedBytes_ + plainBytes_; }
  uint64_t pages() const { return pages_; }

  /// False if some kernel has failed.
  bool run(ColumnStage& stage);
  /// After that.
  uint32_t nextEntry() const { return nextEntry_; }

 private:
  struct Piece {
    const ListedChunk* chunk;
    uint64_t offset;
    uint64_t bytes;
  };

  void describe(const ListedChunk& chunk, const uint8_t* stored, uint8_t*& plain);
  bool findRoomForPrefixed(const kernels::PlainPage* pages, ColumnStage& stage);

  std::vector<Piece> pieces_;
  uint64_t storedBytes_ = 0;
  uint64_t plainBytes_ = 0;
  uint64_t pages_ = 0;
  uint32_t nextEntry_;

  std::vector<kernels::StoredPage> checked_;
  std::map<Codec, std::vector<kernels::StoredPage>> compressed_;
  std::vector<kernels::PlainPage> decoded_;
  bool hasStringsAsStored_ = false;
};

}  // namespace kiln::parquet
