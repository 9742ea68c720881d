// The part of `ArrowReader` that reads nested arrays. It reads each child as a column, and packs
// their values into each row's string.

#include <cstring>

#include "QueryEngine/Storage/ArrowReader.h"
#include "QueryEngine/Storage/Packing.h"
#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

// NOLINTBEGIN(misc-no-recursion): types nest.

using Layout = ArrowFormat::Layout;

/// Some rows of a child array.
struct Span {
  uint64_t first = 0;
  uint64_t count = 0;
};

Span elementsAt(const ArrowArray& array, const ArrowFormat& format, uint64_t position) {
  if (format.layout == Layout::Struct) return {position, 1};
  const auto numberAt = [&](int buffer, uint64_t i) -> Int128 {
    const void* numbers = array.buffers[buffer];
    return format.width == 4 ? loadAt<int32_t>(numbers, i) : loadAt<int64_t>(numbers, i);
  };
  const bool isFixed = format.layout == Layout::FixedList;
  const Int128 first = isFixed ? Int128{position} * format.width : numberAt(1, position);
  Int128 count = format.width;
  if (format.layout == Layout::List) count = numberAt(1, position + 1) - first;
  if (format.layout == Layout::ListView) count = numberAt(2, position);
  if (count == 0) return {};
  if (first < 0 || count < 0 || first + count > array.children[0]->length) {
    throw InputError("a list lies outside its elements");
  }
  return {static_cast<uint64_t>(first), static_cast<uint64_t>(count)};
}

}  // namespace

StagedItems::StagedItems(const Type& type, const StagedRows& rows)
    : rows_(rows),
      width_(packedWidth(type)),
      isText_(type.isText()),
      isIntegral_(type.isIntegral()) {
  if (isIntegral_) range_ = type.range();
}

void StagedItems::append(size_t row, std::string& packed) const {
  if (!testBit(rows_.validity.data(), row)) return appendItem(packed, {}, width_);
  const auto size = static_cast<size_t>(width_);
  if (isIntegral_) {
    const Int128 value = rows_.isWide ? rows_.wide[row] : static_cast<int64_t>(rows_.words[row]);
    if (!range_.contains(value)) throw InputError("a value is out of the range of its type");
    return appendItem(packed, {reinterpret_cast<const char*>(&value), size}, width_);
  }
  if (width_ != 0) {
    return appendItem(
        packed, {reinterpret_cast<const char*>(rows_.words.data()) + row * size, size}, width_);
  }
  const Payload bytes(rows_.bytes.data() + rows_.words[row],
                      rows_.words[row + 1] - rows_.words[row]);
  if (isText_) checkUtf8(bytes);
  appendItem(packed, bytes, 0);
}

void ArrowReader::readNested(const ArrowSlice& slice, size_t row, StagedRows& staged) const {
  const ArrowArray& array = *slice.array;
  std::vector<Span> spans(slice.rows);
  uint64_t begin = UINT64_MAX;
  uint64_t end = 0;
  for (size_t i = 0; i < slice.rows; ++i) {
    if (!testBit(staged.validity.data(), row + i)) continue;
    spans[i] = elementsAt(array, format_, slice.first + array.offset + i);
    if (spans[i].count == 0) continue;
    begin = std::min(begin, spans[i].first);
    end = std::max(end, spans[i].first + spans[i].count);
  }
  std::vector<StagedRows> columns(children_.size());
  std::vector<StagedItems> items;
  for (size_t i = 0; i < children_.size() && begin < end; ++i) {
    const ArrowSlice used{array.children[i], begin, end - begin};
    children_[i].read({&used, 1}, columns[i]);
    items.emplace_back(children_[i].type(), columns[i]);
  }
  std::string packed;
  const uint64_t start = staged.words[row];
  for (size_t i = 0; i < slice.rows; ++i) {
    for (uint64_t at = spans[i].first - begin, left = spans[i].count; left > 0; ++at, --left) {
      if (type_.id() == TypeId::Map) requireKey(columns[0], at);
      for (const StagedItems& column : items) column.append(at, packed);
    }
    staged.words[row + i + 1] = start + packed.size();
  }
  staged.putBytes(packed, start);
}

void ArrowReader::requireKey(const StagedRows& entries, size_t row) {
  if (!testBit(entries.validity.data(), row) || entries.bytes[entries.words[row]] == 0) {
    throw InputError("a map has a NULL as a key");
  }
}

// NOLINTEND(misc-no-recursion)

}  // namespace kiln
