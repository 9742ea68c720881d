#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "QueryEngine/Readers/Parquet/Footer.h"
#include "Shared/StopToken.h"

// All bytes here lie in padded memory, so whole words may be read past their end. Damage is an
// `InputError`.

namespace kiln::parquet {

enum class PageKind : uint8_t { Data = 0, Index = 1, Dictionary = 2, DataV2 = 3 };

struct PageHeader {
  PageKind kind = PageKind::Index;
  uint64_t plainBytes = 0;
  uint64_t storedBytes = 0;
  std::optional<uint32_t> checksum;
  uint64_t count = 0;
  PageEncoding encoding = PageEncoding::Plain;
  PageEncoding levelEncoding = PageEncoding::Runs;
  PageEncoding repetitionEncoding = PageEncoding::Runs;
  uint64_t levelBytes = 0;  ///< This and the next two only in version 2.
  uint64_t repetitionBytes = 0;
  bool compressed = true;

  bool holdsValues() const { return kind != PageKind::Index && kind <= PageKind::DataV2; }
  bool hasKnownLevels(const Leaf& leaf) const {
    return (leaf.definition == 0 || levelEncoding == PageEncoding::Runs) &&
           (leaf.repetition == 0 || repetitionEncoding == PageEncoding::Runs);
  }
};

struct PagePlace : PageHeader {
  uint64_t body = 0;  ///< Within its chunk.
};

/// Reads only the headers of a chunk of so many slots.
std::vector<PagePlace> listPages(const File& file, const Chunk& chunk, uint64_t slots);

/// A page without its header, and decompressed.
struct Page {
  bool isDictionary = false;
  uint64_t count = 0;  ///< Of entries or slots.
  PageEncoding encoding = PageEncoding::Plain;
  std::string_view levels;  ///< Runs of definition levels.
  std::string_view repetitions;
  std::string_view values;
  DeviceMemory memory;  ///< Holds those three, unless the chunk does.
};

/// Gives exactly `bytes`.
DeviceMemory decompress(std::string_view from, Codec codec, size_t bytes);

/// Takes the next page from the front of a chunk's bytes.
Page takePage(std::string_view& chunk, Codec codec, const Leaf& leaf);

/// Holds a column's pages against their checksums, as `takePage` does, for a reader that does not.
void checkChecksums(const File& file, const TopColumn& column, std::span<const RowGroup> groups,
                    const StopToken& stop);

/// Fills `values` from Parquet's mix of repeated and bit-packed runs.
void decodeRuns(std::string_view bytes, unsigned bits, std::span<uint32_t> values);

/// Whether the runs begin with one that repeats `level` at least `count` times.
bool startsWithRun(std::string_view bytes, uint8_t level, uint64_t count);

}  // namespace kiln::parquet
