#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Storage/Column.h"
#include "Shared/Scalar.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// What a Parquet file says about itself. The enumerations have the numbers that the format gives.

namespace kiln::parquet {

enum class Physical : uint8_t { Boolean, Int32, Int64, Int96, Float, Double, Bytes, FixedBytes };
enum class Codec : uint8_t { None = 0, Snappy = 1, Gzip = 2, Zstd = 6, Lz4 = 7 };
enum class PageEncoding : uint8_t {
  Plain = 0,
  PlainDictionary = 2,
  Runs = 3,
  BitPacked = 4,
  Deltas = 5,
  DeltaLengths = 6,
  DeltaStrings = 7,
  RunsDictionary = 8,
  SplitBytes = 9
};

/// Of the stored values, where the type counts microseconds and they do not.
enum class Unit : uint8_t { Same, Millis, Nanos };

/// A column at the top level of the schema, with one value in each row.
struct Leaf {
  std::string name;
  Physical physical = Physical::Boolean;
  uint64_t fixedBytes = 0;
  bool nullable = false;
  Type type;  ///< What DuckDB reads it as, if Kiln can too. Otherwise `Other`.
  Unit unit = Unit::Same;
  size_t chunk = 0;  ///< Its position in each row group.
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

struct Footer {
  std::vector<TopColumn> columns;
  std::vector<Leaf> leaves;
  std::vector<RowGroup> groups;
  /// Whether two columns have one name but for case. DuckDB then renames one, perhaps to the name
  /// of a third.
  bool namesRepeat = false;
};

/// An open file. Thread-safe. Its errors leave out the path.
class File {
 public:
  /// @throws InputError  Here and below.
  explicit File(const std::string& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Padded, as all host memory is.
  DeviceMemory read(uint64_t offset, uint64_t bytes) const;
  uint64_t footerBytes() const;
  Footer footer() const;

 private:
  int descriptor_;
  uint64_t size_;
};

/// Puts the path in the errors of `work`.
template <typename Work>
auto namingFile(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(concat("Cannot read ", path, ": ", error.what()));
  }
}

inline std::string_view bytesOf(const DeviceMemory& memory) {
  return {static_cast<const char*>(memory.owner.get()), memory.bytes};
}

/// A big-endian two's-complement number of 1 to 16 bytes, as decimals are stored.
Int128 bigEndianInteger(std::string_view bytes);

/// A stored time as DuckDB converts it, which keeps the order. Nothing if it overflows.
inline std::optional<int64_t> toMicros(int64_t ticks, Unit unit) {
  if (unit == Unit::Same || ticks == INT64_MAX || ticks == -INT64_MAX) return ticks;
  if (unit == Unit::Nanos) return ticks / 1000;
  return __builtin_mul_overflow(ticks, 1000, &ticks) ? std::nullopt : std::optional(ticks);
}

/// A chunk's bound as a value of the leaf's type; NULL where that tells nothing. Those of floats
/// leave out NaN.
Scalar boundOf(const Leaf& leaf, const std::optional<std::string>& bound);

/// Both bounds, if they are those of integers.
std::optional<Range> claimedRange(const Leaf& leaf, const Chunk& chunk);

}  // namespace kiln::parquet
