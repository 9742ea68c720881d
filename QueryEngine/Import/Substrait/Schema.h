#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// What Substrait's .proto files define, read from their descriptors.

namespace kiln::substrait {

struct TypeSchema;

struct FieldSchema {
  /// As descriptors number them. Substrait uses no others.
  enum class Kind : uint8_t {
    Double = 1,
    Float = 2,
    Int64 = 3,
    UInt64 = 4,
    Int32 = 5,
    Bool = 8,
    String = 9,
    Message = 11,
    Bytes = 12,
    UInt32 = 13,
    Enum = 14
  };

  std::string name;
  uint64_t number = 0;
  Kind kind = Kind::Message;
  const TypeSchema* type = nullptr;  ///< Of a Message or an Enum.
  bool repeats = false;
  int oneof = -1;  ///< Fields that have the same number here exclude each other.
  std::string jsonName;
};

/// A message or an enum.
struct TypeSchema {
  std::string name;
  bool isSkipped = true;  ///< What it holds does not bear on a result, or is not Substrait's.
  std::vector<FieldSchema> fields;
  std::map<int64_t, std::string> enumerators;
};

/// A field that holds a whole plan.
const FieldSchema& planSchema();

}  // namespace kiln::substrait
