#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "Shared/Int128.h"

namespace kiln {

/// Every type but Float, Double, Varchar and Other is an integer underneath, as noted.
enum class TypeId : uint8_t {
  Boolean,  ///< 0 or 1.
  Int8,
  Int16,
  Int32,
  Int64,
  Int128,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float,
  Double,
  Decimal,      ///< The value times 10^scale.
  Date,         ///< Days since 1970-01-01; ±INT32_MAX are the infinities.
  Time,         ///< Microseconds since midnight.
  TimestampS,   ///< Seconds since 1970; in every timestamp ±INT64_MAX are the infinities.
  TimestampMs,  ///< Milliseconds since 1970.
  Timestamp,    ///< Microseconds since 1970.
  TimestampNs,  ///< Nanoseconds since 1970.
  TimestampTz,  ///< Microseconds since 1970 in UTC.
  Interval,     ///< Bits 0-31 months, 32-63 days, 64-127 microseconds; the integer has no order.
  Enum,         ///< The position of a label.
  Varchar,      ///< UTF-8.
  Other,        ///< A type that Kiln can name but not compute with.
};

/// A SQL type, with DuckDB's meaning. Cheap to copy.
class Type {
 public:
  Type(TypeId id = TypeId::Other) : id_(id) {}
  static Type decimal(int precision, int scale);
  static Type enumeration(std::vector<std::string> labels);
  static Type other(std::string sqlName);

  TypeId id() const { return id_; }
  int precision() const { return precision_; }
  /// 0 unless a DECIMAL.
  int scale() const { return scale_; }
  /// An ENUM's labels.
  const std::vector<std::string>& labels() const { return *names_; }

  bool isInteger() const { return id_ >= TypeId::Int8 && id_ <= TypeId::UInt64; }
  bool isFloating() const { return id_ == TypeId::Float || id_ == TypeId::Double; }
  bool isNumeric() const { return id_ >= TypeId::Int8 && id_ <= TypeId::Decimal; }
  bool isTimestamp() const { return id_ >= TypeId::TimestampS && id_ <= TypeId::TimestampTz; }
  bool isString() const { return id_ == TypeId::Varchar; }
  /// Whether values are integers underneath.
  bool isIntegral() const { return !isFloating() && id_ < TypeId::Varchar; }

  /// Every value that an integral type can take.
  Range range() const;

  /// As SQL spells it, such as "DECIMAL(15,2)".
  std::string name() const;

  bool operator==(const Type& other) const;

 private:
  TypeId id_;
  uint8_t precision_ = 0;
  uint8_t scale_ = 0;
  std::shared_ptr<const std::vector<std::string>> names_;
};

/// A named column of a table or a result.
struct Field {
  std::string name;
  Type type;
};

}  // namespace kiln
