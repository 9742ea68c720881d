#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "QueryEngine/Device/BitPacking.h"
#include "QueryEngine/Device/Device.h"
#include "Shared/Scalar.h"

namespace kiln {

/// How a whole column lies in memory. What is stored for a NULL row is 0, or the empty string.
struct Encoding {
  enum class Kind : uint8_t {
    Integer,     ///< value = base + step * stored, with `stored` unsigned (modulo 2^128).
    Floating,    ///< IEEE 754, as they are.
    Dictionary,  ///< Unsigned positions in `Column::dictionary()`.
    Flat,        ///< rows + 1 unsigned offsets into the bytes of the strings.
  };
  Kind kind = Kind::Integer;
  int width = 1;    ///< Bytes of each stored value: 1, 2, 4, 8 or 16.
  Int128 base = 0;  ///< 0 wherever that costs no width, which saves kernels an addition.
  Int128 step = 1;  ///< 1 unless a common divisor saves width.
  /// Only a column that a device has built has one, and its slices. `width` is then that of a value
  /// once it is read.
  BitPacking packing;

  bool operator==(const Encoding&) const = default;

  uint64_t valuesFor(uint64_t rows) const { return rows + (kind == Kind::Flat ? 1 : 0); }
  uint64_t bytesFor(uint64_t rows) const {
    return packing ? packing.bytesFor(valuesFor(rows)) : valuesFor(rows) * width;
  }
  /// Where a row's value lies. If they are packed, the row is the first of a block.
  uint64_t offsetOf(uint64_t row) const { return packing ? packing.blockOffset(row) : row * width; }
};

/// Everything here is exact, and so may serve as a proof, except `distinct`.
struct ColumnStatistics {
  uint64_t nulls = 0;
  /// Of the values that are not NULL ({0, 0} if there are none); of the codes for a dictionary.
  Range range;
  /// Of the finite values of a floating column.
  double floatMin = 0;
  double floatMax = 0;
  /// Values other than NULL, estimated to a few percent.
  double distinct = 0;
  /// Integers or codes that never decrease, with no NULL.
  bool sorted = false;
  /// No NULL, and the value in row i is range.min + i.
  bool sequential = false;
  /// Of strings: the longest, and the sum over all rows.
  uint64_t maxBytes = 0;
  uint64_t totalBytes = 0;
  /// Of strings: no byte is above 127.
  bool ascii = false;
};

/// What is known about one segment of a column, so that a scan can skip it.
struct Zone {
  uint64_t firstRow = 0;
  uint64_t rows = 0;
  uint64_t nulls = 0;
  Range range;  ///< Of its integers or codes, as in `ColumnStatistics`.
};

/// A column's arrays on one device.
struct ColumnArrays {
  DeviceMemory values;
  DeviceMemory validity;  ///< Bit i is set unless row i is NULL. Empty when no row is.
  DeviceMemory bytes;     ///< Of a flat column.
};

/// One version of a column: immutable, thread-safe, and derived from a table's segments.
class Column {
 public:
  virtual ~Column() = default;

  virtual const Type& type() const = 0;
  virtual uint64_t rows() const = 0;
  virtual const Encoding& encoding() const = 0;
  virtual const ColumnStatistics& statistics() const = 0;

  /// Of a dictionary column: a flat column of its distinct strings, sorted as unsigned bytes. It
  /// has at least one entry, and no NULL.
  virtual std::shared_ptr<const Column> dictionary() const = 0;

  /// Decodes one row on the host.
  virtual Scalar at(uint64_t row) const = 0;
  /// The same for many, which is far quicker for a column that is only on a GPU.
  virtual std::vector<Scalar> valuesAt(std::span<const uint64_t> rows) const {
    std::vector<Scalar> values;
    for (const uint64_t row : rows) values.push_back(at(row));
    return values;
  }

  /// Those of two columns need not start at the same rows.
  virtual std::vector<Zone> zones() const {
    return {{0, rows(), statistics().nulls, statistics().range}};
  }

  /// Whether it is worth asking `isUnique`, which may read the whole column.
  bool looksUnique() const {
    constexpr uint64_t kMostTextBytes = uint64_t{1} << 26;
    const ColumnStatistics& own = statistics();
    return (encoding().kind != Encoding::Kind::Flat || own.totalBytes <= kMostTextBytes) &&
           type().equalMeansSame() && own.distinct >= 0.8 * static_cast<double>(rows() - own.nulls);
  }
  /// Whether it is proved that no value but NULL repeats. Worked out when first asked.
  virtual bool isUnique() const = 0;
  /// No value, nor NULL, is in more rows than this. Where that is quick, it is counted when first
  /// asked.
  virtual uint64_t mostRepeats() const { return rows(); }

  /// The arrays, copied to the device unless they are there. They may be evicted once dropped.
  virtual ColumnArrays arraysOn(ComputeDevice& device, const StopToken& stop) const = 0;
  /// The same, but nothing if that would take a copy.
  virtual std::optional<ColumnArrays> findOn(const ComputeDevice&) const { return std::nullopt; }
  /// The arrays on the host, from which a column that does not fit a device is read; if it has any.
  virtual ColumnArrays hostArrays() const { return {}; }
  /// Forgets its copies on `device`, the dictionary's too.
  virtual void evict(const ComputeDevice&) const {}

  /// Whether this is a sorted, unique Integer column of under 2^32 rows, not sequential, whose
  /// range spans at most 64 times its rows.
  virtual bool hasRankIndex() const = 0;

  /// Finds a value's row without a search. With k = value - range.min, bit k % 32 of the 64-bit
  /// word k / 32 says whether it occurs, and the high half counts the rows of all earlier words.
  virtual DeviceMemory rankIndexOn(ComputeDevice& device, const StopToken& stop) const = 0;
};

/// The bytes of a column's arrays; nothing for one that it lacks.
struct ColumnSizes {
  explicit ColumnSizes(const Column& column);

  std::optional<size_t> values;
  std::optional<size_t> validity;
  std::optional<size_t> bytes;
};

using ColumnPtr = std::shared_ptr<const Column>;

/// Encodes a few values, as loading them would.
ColumnPtr makeColumn(const Type& type, const std::vector<Scalar>& values);

}  // namespace kiln
