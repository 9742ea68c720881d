#pragma once

#include <cstdint>
#include <string_view>

#include "Shared/FunctionRef.h"

namespace kiln::parquet {

/// @throws InputError  Always, with `what` as its message.
[[noreturn]] void damaged(const char* what);

/// Each of these removes what it returns from the front of `bytes`.
/// @throws InputError  There are too few.
std::string_view takeBytes(std::string_view& bytes, uint64_t count);
uint64_t takeVarint(std::string_view& bytes);
int64_t takeZigzag(std::string_view& bytes);

/// Reads Thrift's compact protocol, in which Parquet writes its footer and page headers. It stands
/// before one value, at first a struct, and each method reads that value.
/// @throws InputError  The value is of another type, or cut off.
class Thrift {
 public:
  explicit Thrift(std::string_view bytes) : bytes_(bytes) {}

  /// Calls `onField` with each field's id, and skips the value unless it was read.
  void fields(FunctionRef<void(int id)> onField);
  /// Likewise for a list.
  void elements(FunctionRef<void()> onElement);

  int64_t integer();
  /// An integer that is not negative.
  uint64_t count();
  bool flag();
  std::string_view binary();

  std::string_view rest() const { return bytes_; }

 private:
  enum class Wire : uint8_t {
    None,
    True,
    False,
    Byte,
    I16,
    I32,
    I64,
    Double,
    Binary,
    List,
    Set,
    Map,
    Struct,
    Uuid
  };

  /// Returns the value's type, which must be in this range, and marks the value as read.
  Wire take(Wire first, Wire last);
  void element(int type, FunctionRef<void()> onElement);
  void skip();

  std::string_view bytes_;
  Wire next_ = Wire::Struct;
  int depth_ = 0;
};

}  // namespace kiln::parquet
