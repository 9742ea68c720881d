#include "QueryEngine/Readers/Parquet/Thrift.h"

#include <algorithm>
#include <utility>

#include "QueryEngine/Readers/Parquet/Format.h"
#include "kiln/Error.h"

// NOLINTBEGIN(misc-no-recursion): the depth is limited.

namespace kiln::parquet {
namespace {

constexpr int kMaxDepth = 64;

uint8_t takeByte(std::string_view& bytes) { return static_cast<uint8_t>(takeBytes(bytes, 1)[0]); }

}  // namespace

void damaged(const char* what) { throw InputError(what); }

std::string_view takeBytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) damaged("something in it is cut off");
  const std::string_view front(bytes.data(), count);
  bytes.remove_prefix(count);
  return front;
}

uint64_t takeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = takeByte(bytes);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  damaged("a number is too long");
}

int64_t takeZigzag(std::string_view& bytes) { return fromZigzag(takeVarint(bytes)); }

Thrift::Wire Thrift::take(Wire first, Wire last) {
  if (next_ < first || next_ > last) damaged("a field has the wrong type");
  return std::exchange(next_, Wire::None);
}

void Thrift::element(int type, FunctionRef<void()> onElement) {
  if (++depth_ > kMaxDepth) damaged("its metadata nests too deeply");
  next_ = static_cast<Wire>(type);
  if (next_ == Wire::None || next_ > Wire::Uuid) damaged("a field has an unknown type");
  onElement();
  skip();
  --depth_;
}

void Thrift::fields(FunctionRef<void(int)> onField) {
  take(Wire::Struct, Wire::Struct);
  int16_t id = 0;
  while (const uint8_t header = takeByte(bytes_)) {
    id = static_cast<int16_t>(header >> 4 == 0 ? takeZigzag(bytes_) : id + (header >> 4));
    element(header & 0xF, [&] { onField(id); });
  }
}

void Thrift::elements(FunctionRef<void()> onElement) {
  take(Wire::List, Wire::Set);
  const uint8_t header = takeByte(bytes_);
  // Unlike in a field, a boolean takes a byte here.
  const int type = std::max(header & 0xF, static_cast<int>(Wire::Byte));
  for (uint64_t left = header >> 4 == 0xF ? takeVarint(bytes_) : header >> 4; left > 0; --left) {
    element(type, onElement);
  }
}

int64_t Thrift::integer() {
  if (take(Wire::Byte, Wire::I64) == Wire::Byte) return static_cast<int8_t>(takeByte(bytes_));
  return takeZigzag(bytes_);
}

uint64_t Thrift::count() {
  const int64_t value = integer();
  if (value < 0) damaged("a size is negative");
  return static_cast<uint64_t>(value);
}

bool Thrift::flag() { return take(Wire::True, Wire::False) == Wire::True; }

std::string_view Thrift::binary() {
  take(Wire::Binary, Wire::Binary);
  return takeBytes(bytes_, takeVarint(bytes_));
}

void Thrift::skip() {
  if (next_ >= Wire::Byte && next_ <= Wire::I64) integer();
  if (next_ == Wire::Double) takeBytes(bytes_, 8);
  if (next_ == Wire::Uuid) takeBytes(bytes_, 16);
  if (next_ == Wire::Binary) binary();
  if (next_ == Wire::List || next_ == Wire::Set) elements([] {});
  if (next_ == Wire::Struct) fields([](int) {});
  if (next_ == Wire::Map) damaged("its metadata holds a map, which Parquet never uses");
  next_ = Wire::None;
}

}  // namespace kiln::parquet

// NOLINTEND(misc-no-recursion)
