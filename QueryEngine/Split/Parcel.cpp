#include "QueryEngine/Split/Parcel.h"

#include <cstring>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

/// Calls `visit` with a signed integer of `width` bytes. Any value is packed as if it were one.
template <typename Visit>
void visitSigned(int width, const Visit& visit) {
  if (width == sizeof(Int128)) {
    visit(Int128{});
  } else {
    visitWidth(width, [&]<typename Bits>(Bits) { visit(std::make_signed_t<Bits>{}); });
  }
}

/// Sets each of `to` to the same one of `from` plus `addend`, modulo its width.
template <typename From, typename To>
void convert(const void* from, size_t count, UInt128 addend, char* to) {
  vectorized([=] {
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<To>(static_cast<UInt128>(loadAt<From>(from, i)) + addend);
      std::memcpy(to + i * sizeof(To), &value, sizeof(To));
    }
  });
}

size_t bitmapBytes(size_t rows) { return (rows + 7) / 8; }

bool hasOffsets(const Type& type) {
  if (!type.isNested()) return arrowWidth(type) == 0;
  return type.id() == TypeId::List || type.id() == TypeId::Map;
}

// NOLINTBEGIN(misc-no-recursion): types nest.

class Writer {
 public:
  void column(const Type& type, const ArrowArray& array) {
    KILN_CHECK(array.offset == 0);
    const auto rows = static_cast<size_t>(array.length);
    const int64_t nulls = array.buffers[0] == nullptr ? 0 : array.null_count;
    one(array.length);
    one(nulls);
    if (nulls != 0) bytes(array.buffers[0], bitmapBytes(rows));
    if (hasOffsets(type)) numbers(array.buffers[1], rows + 1, sizeof(int32_t));
    if (type.isNested()) {
      for (int64_t i = 0; i < array.n_children; ++i) column(type.itemType(i), *array.children[i]);
    } else if (hasOffsets(type)) {
      bytes(array.buffers[2], loadAt<uint32_t>(array.buffers[1], rows));
    } else if (type == TypeId::Boolean) {
      bytes(array.buffers[1], bitmapBytes(rows));
    } else {
      numbers(array.buffers[1], rows, arrowWidth(type));
    }
  }

  template <typename Value>
  void one(Value value) {
    bytes(&value, sizeof(Value));
  }

  std::string parcel() && { return std::move(parcel_); }

 private:
  void bytes(const void* from, size_t count) {
    if (count > 0) parcel_.append(static_cast<const char*>(from), count);
  }

  void numbers(const void* values, size_t count, int width) {
    visitSigned(width, [&]<typename Value>(Value) {
      const Range range = count == 0 ? Range{} : rangeOf<Value>(values, count);
      const auto base = static_cast<UInt128>(range.min);
      const int packed = widthFor(static_cast<UInt128>(range.max) - base);
      one(static_cast<uint8_t>(packed));
      if (packed == width) {
        bytes(values, count * sizeof(Value));
        return;
      }
      one(static_cast<Value>(base));
      const size_t start = parcel_.size();
      parcel_.resize(start + count * static_cast<size_t>(packed));
      visitWidth(packed, [&]<typename Packed>(Packed) {
        convert<Value, Packed>(values, count, -base, &parcel_[start]);
      });
    });
  }

  std::string parcel_;
};

class Reader {
 public:
  explicit Reader(std::string_view parcel) : rest_(parcel) {}

  Owned<ArrowArray> column(const Type& type) {
    const auto length = one<int64_t>();
    const auto nulls = one<int64_t>();
    const auto rows = static_cast<size_t>(length);
    ArrayParts parts;
    parts.add(nulls == 0 ? nullptr : bytes(bitmapBytes(rows)));
    if (hasOffsets(type)) parts.add(numbers(rows + 1, sizeof(int32_t)));
    if (type.isNested()) {
      for (size_t i = 0; i < type.members().size(); ++i)
        parts.children.push_back(column(type.itemType(i)));
    } else if (hasOffsets(type)) {
      parts.add(bytes(loadAt<uint32_t>(parts.buffers[1], rows)));
    } else {
      parts.add(type == TypeId::Boolean ? bytes(bitmapBytes(rows))
                                        : numbers(rows, arrowWidth(type)));
    }
    return arrowColumn(type, length, nulls, std::move(parts));
  }

  template <typename Value>
  Value one() {
    return loadAt<Value>(take(sizeof(Value)));
  }

 private:
  using Buffer = std::shared_ptr<char[]>;

  /// With room for a reader of whole words.
  static Buffer allocate(size_t bytes) {
    return std::make_unique_for_overwrite<char[]>(bytes + sizeof(uint64_t));
  }

  const char* take(size_t count) {
    KILN_CHECK(count <= rest_.size());
    return std::exchange(rest_, rest_.substr(count)).data();
  }

  Buffer bytes(size_t count) {
    const char* from = take(count);
    Buffer copy = allocate(count);
    std::memcpy(copy.get(), from, count);
    return copy;
  }

  Buffer numbers(size_t count, int width) {
    const int packed = one<uint8_t>();
    if (packed == width) return bytes(count * static_cast<size_t>(width));
    Buffer values = allocate(count * static_cast<size_t>(width));
    visitSigned(width, [&]<typename Value>(Value) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number.
      const auto base = static_cast<UInt128>(one<Value>());
      visitWidth(packed, [&]<typename Packed>(Packed) {
        convert<Packed, Value>(take(count * sizeof(Packed)), count, base, values.get());
      });
    });
    return values;
  }

  std::string_view rest_;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

std::string toParcel(std::span<const Field> fields, const ArrowArray& batch) {
  KILN_CHECK(batch.offset == 0);
  Writer writer;
  writer.one(batch.length);
  for (size_t i = 0; i < fields.size(); ++i) writer.column(fields[i].type, *batch.children[i]);
  return std::move(writer).parcel();
}

Owned<ArrowArray> fromParcel(std::span<const Field> fields, std::string_view parcel) {
  Reader reader(parcel);
  const auto rows = reader.one<int64_t>();
  std::vector<Owned<ArrowArray>> columns;
  for (const Field& field : fields) columns.push_back(reader.column(field.type));
  return arrowBatch(rows, std::move(columns));
}

}  // namespace kiln
