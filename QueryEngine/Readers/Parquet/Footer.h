#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Storage/Column.h"
#include "Shared/Scalar.h"

// What a Parquet file says about itself. The enumerations have the numbers that the format gives.

namespace kiln::parquet {

enum class Physical : uint8_t { Boolean, Int32, Int64, Int96, Float, Double, Bytes, FixedBytes };
enum class Codec : uint8_t { None = 0, Snappy = 1, Gzip = 2, Zstd = 6 };
enum class PageEncoding : uint8_t {
  Plain = 0,
  PlainDictionary = 2,
  Runs = 3,
  BitPacked = 4,
  RunsDictionary = 8
};

/// A column at the top level of the schema, with one value in each row.
struct Leaf {
  std::string name;
  Physical physical = Physical::Boolean;
  uint64_t fixedBytes = 0;
  bool nullable = false;
  Type type;         ///< What DuckDB reads it as, if that takes no conversion. Otherwise `Other`.
  size_t chunk = 0;  ///< Its position in each row group.
};

/// One column of one row group.
struct Chunk {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  Codec codec = Codec::None;
  bool decodable = false;          ///< Whether `decodeChunk` knows its codec and encodings.
  std::optional<std::string> min;  ///< Bounds in the order of the type, as plain values.
  std::optional<std::string> max;
};

struct RowGroup {
  uint64_t firstRow = 0;
  uint64_t rows = 0;
  std::vector<Chunk> chunks;
};

struct Footer {
  std::vector<Leaf> leaves;
  std::vector<RowGroup> groups;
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
  Footer footer() const;

 private:
  int descriptor_;
  uint64_t size_;
};

inline std::string_view bytesOf(const DeviceMemory& memory) {
  return {static_cast<const char*>(memory.owner.get()), memory.bytes};
}

/// A big-endian two's-complement number of 1 to 16 bytes, as decimals are stored.
Int128 bigEndianInteger(std::string_view bytes);

/// A chunk's bound as a value of the leaf's type; NULL where that tells nothing.
Scalar boundOf(const Leaf& leaf, const std::optional<std::string>& bound);

}  // namespace kiln::parquet
