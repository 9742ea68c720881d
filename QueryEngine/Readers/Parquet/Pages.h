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
  uint64_t levelBytes = 0;  ///< This and the next two only in version 2.
  uint64_t repetitionBytes = 0;
  bool compressed = true;

  bool holdsValues() const { return kind != PageKind::Index && kind <= PageKind::DataV2; }
};

struct PagePlace : PageHeader {
  uint64_t body = 0;  ///< Within its chunk.
};

/// Reads only the headers of a chunk of so many rows.
std::vector<PagePlace> listPages(const File& file, const Chunk& chunk, uint64_t rows);

/// A page without its header, and decompressed.
struct Page {
  bool isDictionary = false;
  uint64_t count = 0;  ///< Of entries or rows.
  PageEncoding encoding = PageEncoding::Plain;
  std::string_view levels;  ///< Runs of one bit that tell which rows have a value, if any may not.
  std::string_view values;
  DeviceMemory memory;  ///< Holds those two, unless the chunk does.
};

/// Gives exactly `bytes`.
DeviceMemory decompress(std::string_view from, Codec codec, size_t bytes);

/// Takes the next page from the front of a chunk's bytes.
Page takePage(std::string_view& chunk, Codec codec, bool nullable);

/// Holds a column's pages against their checksums, as `takePage` does, for a reader that does not.
void checkChecksums(const File& file, const TopColumn& column, std::span<const RowGroup> groups,
                    const StopToken& stop);

/// Fills `values` from Parquet's mix of repeated and bit-packed runs.
void decodeRuns(std::string_view bytes, unsigned bits, std::span<uint32_t> values);

/// Whether the runs of one bit begin with one that repeats 1 at least `count` times.
bool startsWithOnes(std::string_view bytes, uint64_t count);

}  // namespace kiln::parquet
