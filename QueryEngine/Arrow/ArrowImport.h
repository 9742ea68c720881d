#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// Makes names that are neither empty nor repeated, as DuckDB does.
class UniqueNames {
 public:
  std::string add(const std::string& name);

 private:
  std::set<std::string> taken_;
};

/// What an Arrow schema says about one column: its SQL type, and how its values lie in memory.
struct ArrowFormat {
  enum class Layout : uint8_t {
    Null,            ///< No buffers: every row is NULL.
    Bits,            ///< A bit for each value.
    Signed,          ///< Integers of `width` bytes.
    Unsigned,        ///< Likewise.
    Floating,        ///< IEEE 754 of `width` bytes.
    Offsets,         ///< Strings, with offsets of `width` bytes.
    Views,           ///< String views.
    Months,          ///< An interval of 32-bit months.
    DayMillis,       ///< An interval of 32-bit days and milliseconds.
    MonthDayNanos,   ///< An interval of 32-bit months and days, and 64-bit nanoseconds.
    MonthDayMicros,  ///< Likewise with microseconds: DuckDB's own interval, and Kiln's.
    FixedBytes,      ///< Strings of `width` bytes.
    Uuid,
    List,       ///< With offsets of `width` bytes. A map is one too.
    ListView,   ///< With offsets and sizes of `width` bytes.
    FixedList,  ///< Of `width` elements.
    Struct,
    Other,  ///< One that Kiln cannot read.
  };

  /// The type that DuckDB reads it as; `Type::other`, with DuckDB's name, if Kiln lacks that. A
  /// dictionary array has the type of its entries, since a schema holds no ENUM's labels.
  Type type;
  Layout layout = Layout::Other;
  int width = 0;
  /// Of a date, time, timestamp or duration: the nanoseconds in one unit. Otherwise 0.
  int64_t unitNanos = 0;
  /// Of a dictionary array: its entries. `layout` and `width` then describe the indices.
  std::shared_ptr<const ArrowFormat> entries;
  std::vector<ArrowFormat> children;
};

/// DuckDB reads a list of a fixed size as an ARRAY, within its limits for one.
inline bool isArraySize(int64_t size) { return size > 0 && size < 100'000; }

/// The same as `ArrowFormat::unitNanos`, for the values of a SQL type.
int64_t unitNanosOf(const Type& type);

/// @throws InputError  The schema is malformed.
ArrowFormat arrowFormat(const ArrowSchema& column);

/// Short for `arrowFormat(column).type`.
Type arrowType(const ArrowSchema& column);

/// The columns of a struct schema.
/// @throws InputError  It is no struct, or is malformed; the message names the column.
std::vector<Field> arrowFields(const ArrowSchema& schema);

/// The type of a column whose arrays are all at hand. An ordered dictionary of strings is an ENUM.
/// @throws InputError  Its dictionaries are malformed, or disagree on the order of their labels.
Type arrowType(const ArrowSchema& column, std::span<const ArrowArray* const> arrays);

/// Whether that reads any array of a column of this struct schema.
bool typesDependOnValues(const ArrowSchema& schema);

/// Checks all that can be checked without reading each value.
/// @throws InputError  It is malformed, or has fewer rows. The message leaves out its name.
void checkArray(const ArrowSchema& column, const ArrowArray* array, uint64_t rows);

}  // namespace kiln
