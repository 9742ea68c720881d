#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "Shared/FunctionRef.h"
#include "Shared/Int128.h"

namespace kiln {

/// The types before Varchar, but for Float and Double, are integers underneath, as noted. Those
/// from Varchar to Opaque are strings of bytes; Shared/Packed.h gives the form of the nested ones.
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
  Uuid,         ///< Its 128 bits with the first flipped, so that it orders as its text.
  Varchar,      ///< UTF-8.
  Json,         ///< UTF-8, which a file need not have checked to be JSON.
  Blob,
  List,
  Array,
  Struct,
  Map,
  Opaque,  ///< The bytes that Arrow has for it. It can be carried, but not compared.
  Other,   ///< A type that Kiln can name but not compute with.
};

struct Field;

/// A SQL type, with DuckDB's meaning. Cheap to copy.
class Type {
 public:
  Type(TypeId id = TypeId::Other) : id_(id) {}
  static Type decimal(int precision, int scale);
  static Type enumeration(std::vector<std::string> labels);
  /// These five give `other` for what holds a type that Kiln lacks, or is none that it can carry.
  static Type list(const Type& element);
  static Type array(const Type& element, uint32_t size);
  static Type structure(std::vector<Field> members);
  static Type map(const Type& key, const Type& value);
  static Type opaque(std::string sqlName);
  static Type other(std::string sqlName);

  TypeId id() const { return id_; }
  int precision() const { return precision_; }
  /// 0 unless a DECIMAL.
  int scale() const { return scale_; }
  /// An ENUM's labels.
  const std::vector<std::string>& labels() const { return *names_; }

  /// Of a STRUCT. Those of `row(...)` have no names.
  const std::vector<Field>& members() const { return *members_; }
  /// Of a LIST or an ARRAY; of a MAP, the STRUCT of a key and a value.
  const Type& element() const { return itemType(0); }
  const Type& itemType(size_t position) const;
  /// 0 unless an ARRAY.
  uint32_t arraySize() const { return size_; }
  /// Whether `test` holds for this type, or one inside it.
  bool contains(FunctionRef<bool(const Type&)> test) const;

  bool isInteger() const { return id_ >= TypeId::Int8 && id_ <= TypeId::UInt64; }
  bool isFloating() const { return id_ == TypeId::Float || id_ == TypeId::Double; }
  bool isNumeric() const { return id_ >= TypeId::Int8 && id_ <= TypeId::Decimal; }
  bool isTimestamp() const { return id_ >= TypeId::TimestampS && id_ <= TypeId::TimestampTz; }
  bool isString() const { return id_ >= TypeId::Varchar && id_ <= TypeId::Opaque; }
  bool isText() const { return id_ == TypeId::Varchar || id_ == TypeId::Json; }
  bool isNested() const { return id_ >= TypeId::List && id_ <= TypeId::Map; }
  /// Whether values that compare equal are interchangeable, unlike 0.0 and -0.0, or a month and 30
  /// days.
  bool equalMeansSame() const;
  /// Whether values are integers underneath.
  bool isIntegral() const { return !isFloating() && id_ < TypeId::Varchar; }

  /// Every value that an integral type can take.
  Range range() const;

  /// As SQL spells it, such as "DECIMAL(15,2)".
  std::string name() const { return spell(true); }
  /// For people, who read the members of a struct better without quotes.
  std::string shownName() const { return spell(false); }

  bool operator==(const Type& other) const;

 private:
  std::string spell(bool quotesMembers) const;

  static Type nested(TypeId id, std::vector<Field> members, uint32_t size = 0);

  TypeId id_;
  uint8_t precision_ = 0;
  uint8_t scale_ = 0;
  uint32_t size_ = 0;
  std::shared_ptr<const std::vector<std::string>> names_;
  std::shared_ptr<const std::vector<Field>> members_;
};

/// A named column of a table or a result.
struct Field {
  std::string name;
  Type type;

  bool operator==(const Field&) const = default;
};

}  // namespace kiln
