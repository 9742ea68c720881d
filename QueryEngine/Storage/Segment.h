#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/Packing.h"

namespace kiln {

/// The most rows that loading puts in a segment: as 64-bit integers they fit a core's own cache.
inline constexpr size_t kSegmentRows = 65536;

/// Consecutive rows of one column in host memory, with an encoding and statistics of their own. A
/// whole column and a dictionary take this form too. Unlike in a `Column`, what is stored for a
/// NULL number or code is arbitrary, a dictionary need not be sorted, and rows that are all NULL
/// need have no values.
struct Segment {
  uint64_t rows = 0;
  Encoding encoding;
  /// Only a whole column has `distinct`, `sorted` and `sequential`.
  ColumnStatistics statistics;
  /// Of integers: divides every value - range.min, and is 0 if they are all equal.
  uint64_t divisor = 0;

  std::shared_ptr<void> values;
  std::shared_ptr<void> bytes;     ///< Eight bytes past the last string may be read.
  std::shared_ptr<void> validity;  ///< Null when no row is NULL.
  uint64_t validityOffset = 0;     ///< The bit of row 0.
  std::shared_ptr<const Segment> dictionary;
  bool usesAllEntries = false;  ///< Known of the dictionary, which may else have spare ones.

  uint64_t validRows() const { return rows - statistics.nulls; }
  bool isValid(uint64_t row) const {
    return !validity || testBit(validity.get(), validityOffset + row);
  }

  char* addressOf(uint64_t row) const {
    return static_cast<char*>(values.get()) + encoding.offsetOf(row);
  }
  /// For widths up to 8.
  uint64_t storedAt(uint64_t row) const {
    if (encoding.packing) return encoding.packing.at(values.get(), row);
    return visitWidth(encoding.width, [&]<typename Stored>(Stored) -> uint64_t {
      return loadAt<Stored>(values.get(), row);
    });
  }
  Int128 integerAt(uint64_t row) const {
    const UInt128 stored =
        encoding.width == 16 ? loadAt<UInt128>(values.get(), row) : storedAt(row);
    return static_cast<Int128>(static_cast<UInt128>(encoding.base) +
                               static_cast<UInt128>(encoding.step) * stored);
  }
  double floatingAt(uint64_t row) const {
    return encoding.width == 4 ? loadAt<float>(values.get(), row)
                               : loadAt<double>(values.get(), row);
  }
  /// Of a flat segment.
  std::string_view stringAt(uint64_t row) const {
    const uint64_t start = storedAt(row);
    return {static_cast<const char*>(bytes.get()) + start, storedAt(row + 1) - start};
  }
  Scalar valueAt(uint64_t row) const {
    if (!isValid(row)) return {};
    if (encoding.kind == Encoding::Kind::Integer) return integerAt(row);
    if (encoding.kind == Encoding::Kind::Floating) return floatingAt(row);
    return std::string(dictionary ? dictionary->stringAt(storedAt(row)) : stringAt(row));
  }

  /// Makes it a view of its rows in a whole column.
  void pointInto(const Segment& whole, uint64_t firstRow) {
    validity = statistics.nulls > 0 ? whole.validity : nullptr;
    validityOffset = firstRow;
    encoding = whole.encoding;
    values = {whole.values, whole.addressOf(firstRow)};
    bytes = whole.bytes;
    dictionary = whole.dictionary;
    usesAllEntries = false;
  }
};

/// Of the offsets of a flat column.
inline int offsetWidthFor(uint64_t totalBytes) { return std::max(4, widthFor(totalBytes)); }

/// The rows [begin, end) of a whole column, as a whole column. It shares what arrays it can, and
/// its statistics may be mere bounds.
Segment sliceOf(const Segment& whole, uint64_t begin, uint64_t end);

/// A whole column with a copy of its values that is not packed to bits; itself if they are not.
Segment unpacked(Segment whole);

}  // namespace kiln
