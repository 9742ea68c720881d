#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Readers/Parquet/Format.h"
#include "QueryEngine/Readers/RemoteFile.h"
#include "QueryEngine/Storage/Column.h"
#include "Shared/Scalar.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// What a Parquet file says about itself.

namespace kiln::parquet {

/// A column that has chunks.
struct Leaf {
  std::string name;
  Physical physical = Physical::Boolean;
  uint64_t fixedBytes = 0;
  uint8_t definition = 0;  ///< The greatest levels, which NestedRow.h explains.
  uint8_t repetition = 0;
  Type type;  ///< What DuckDB reads it as, if Kiln can too. Otherwise `Other`.
  Unit unit = Unit::Same;
  size_t chunk = 0;  ///< Its position in each row group.
};

/// A column, or a part of one. Unless it is a leaf, it has only a name, a type, and the levels of a
/// `NestNode`.
struct Element : Leaf {
  std::vector<Element> parts;  ///< The members of a struct, or the element of a list or a map.
};

/// A column at the top level of the schema, nested or not.
struct TopColumn {
  std::string name;
  std::string layout;     ///< Columns of two files that have the same layout have the same type.
  size_t firstChunk = 0;  ///< Its positions in each row group.
  size_t endChunk = 0;
  uint64_t bytes = 0;
  bool isNested = false;
  bool isZoned = false;
  bool hadUnsoundBounds = false;  ///< Some chunk has bounds that the format says to ignore.
  bool hasLongBounds = false;     ///< Of more than eight bytes.
  bool summarisesFloats = false;  ///< By bounds, which leave out NaN, or a filter on their bits.
};

/// One leaf of one row group.
struct Chunk {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t plainBytes = 0;  ///< Decompressed.
  uint64_t slots = 0;       ///< Its values and NULLs.
  Codec codec = Codec::None;
  bool decodable = false;          ///< Whether `decodeChunk` knows its codec and encodings.
  std::optional<std::string> min;  ///< Bounds in the order of the type, as plain values.
  std::optional<std::string> max;
  bool boundsFollowFooter = true;  ///< They are in the order that the footer declares, if any.
  bool boundsAreSigned = true;     ///< They are in the order that writers used before that.
  bool hasBloomFilter = false;
};

struct RowGroup {
  uint64_t firstRow = 0;
  uint64_t rows = 0;
  std::vector<Chunk> chunks;
};

inline uint64_t slotsOf(const Leaf& leaf, const RowGroup& group) {
  return leaf.repetition > 0 ? group.chunks[leaf.chunk].slots : group.rows;
}

struct Footer {
  std::vector<TopColumn> columns;
  std::vector<Element> elements;  ///< Those columns, but for any that repeat without a LIST.
  std::vector<RowGroup> groups;
  /// Whether two columns have one name but for case. DuckDB then renames one, perhaps to the name
  /// of a third.
  bool namesRepeat = false;
};

/// An open file, local or remote, from which both decoders read. Thread-safe.
/// Its errors leave out the path.
class File {
 public:
  /// @throws InputError  Here and below.
  explicit File(const Location& file);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  void read(uint64_t offset, uint64_t bytes, char* to) const;
  /// Padded, as all host memory is.
  DeviceMemory read(uint64_t offset, uint64_t bytes) const;
  uint64_t size() const { return size_; }
  uint64_t footerBytes() const;
  Footer footer() const;

 private:
  int descriptor_ = -1;
  uint64_t size_;
  RemoteFilePtr remote_;
  mutable std::mutex opening_;
  mutable RemoteFile::Reader request_;  ///< For what no `Download` holds.
};

inline std::string_view bytesOf(const DeviceMemory& memory) {
  return {static_cast<const char*>(memory.owner.get()), memory.bytes};
}

/// A big-endian two's-complement number of 1 to 16 bytes, as decimals are stored.
Int128 bigEndianInteger(std::string_view bytes);

/// A chunk's bound as a value of the leaf's type; NULL where that tells nothing. Those of floats
/// leave out NaN.
Scalar boundOf(const Leaf& leaf, const std::optional<std::string>& bound);

/// Both bounds, if they are those of integers.
std::optional<Range> claimedRange(const Leaf& leaf, const Chunk& chunk);

}  // namespace kiln::parquet
