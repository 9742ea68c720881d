#include "QueryEngine/Storage/ArrowReader.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// A "position" is an index into an array's buffers, and so includes the array's offset.

namespace kiln {
namespace {

using Layout = ArrowFormat::Layout;

template <typename Value>
void growTo(std::vector<Value>& values, size_t size) {
  if (values.size() < size) values.resize(std::max(size, values.size() + values.size() / 2));
}

bool isText(const ArrowFormat& format) { return format.type.isText(); }

bool isPlainInteger(const ArrowFormat& format) {
  return format.layout == Layout::Signed || format.layout == Layout::Unsigned;
}

bool canHold(const ArrowFormat& format, const Type& type) {
  const Type& given = format.type;
  if (format.layout == Layout::Null) return true;
  if (format.layout == Layout::Other) return false;
  if (type.isInteger()) return given.isNumeric() && !given.isFloating() && given.scale() == 0;
  if (type.isText()) return given.isText();
  if (type.isNested()) {
    return given.id() == type.id() && given.members().size() == type.members().size() &&
           given.arraySize() == type.arraySize();
  }
  if (type.isTimestamp()) return given.isTimestamp();
  if (type.id() == TypeId::Enum && (given.isInteger() || isText(format))) return true;
  if (type.id() == TypeId::Boolean && given.isInteger()) return format.width == 1;
  return given.id() == type.id() && given.scale() == type.scale();
}

/// Null if every row is valid.
const void* validityOf(const ArrowArray& array) {
  return array.null_count == 0 ? nullptr : array.buffers[0];
}

/// Calls `visit` with an integer of the format's type.
template <typename Visit>
auto visitInteger(const ArrowFormat& format, const Visit& visit) {
  if (format.width == 16) return visit(Int128{});
  return visitWidth(format.width, [&]<typename Unsigned>(Unsigned) {
    return format.layout == Layout::Unsigned ? visit(Unsigned{})
                                             : visit(std::make_signed_t<Unsigned>{});
  });
}

Int128 plainAt(const ArrowArray& array, const ArrowFormat& format, uint64_t position) {
  return visitInteger(format, [&]<typename Integer>(Integer) -> Int128 {
    return loadAt<Integer>(array.buffers[1], position);
  });
}

/// The position in its dictionary of the entry that a valid row refers to.
uint64_t entryAt(const ArrowArray& array, const ArrowFormat& format, uint64_t position) {
  const Int128 index = plainAt(array, format, position);
  if (index < 0 || index >= array.dictionary->length) {
    throw InputError(concat("the index ", toString(index), " is outside its dictionary"));
  }
  return static_cast<uint64_t>(index) + array.dictionary->offset;
}

std::string_view viewAt(const ArrowArray& array, uint64_t position) {
  constexpr int32_t kInlineBytes = 12;
  const char* view = static_cast<const char*>(array.buffers[1]) + 16 * position;
  const auto size = loadAt<int32_t>(view);
  if (size >= 0 && size <= kInlineBytes) return {view + 4, static_cast<size_t>(size)};
  const auto buffer = loadAt<int32_t>(view, 2);
  const int64_t start = loadAt<int32_t>(view, 3);
  if (size < 0 || buffer < 0 || buffer >= array.n_buffers - 3 || start < 0 ||
      start + size > loadAt<int64_t>(array.buffers[array.n_buffers - 1], buffer) ||
      array.buffers[2 + buffer] == nullptr) {
    throw InputError("a string view points outside its buffers");
  }
  return {static_cast<const char*>(array.buffers[2 + buffer]) + start, static_cast<size_t>(size)};
}

[[noreturn]] void failOffsets() {
  throw InputError("its string offsets are out of order or range");
}

/// The bytes of `count` strings. The last offset is all that tells how long their buffer is.
std::string_view stringsAt(const ArrowArray& array, int width, uint64_t position, size_t count) {
  const auto offsetAt = [&](uint64_t i) -> int64_t {
    return width == 4 ? loadAt<int32_t>(array.buffers[1], i) : loadAt<int64_t>(array.buffers[1], i);
  };
  const int64_t start = offsetAt(position);
  const int64_t end = offsetAt(position + count);
  if (start < 0 || end < start || end > offsetAt(array.offset + array.length)) failOffsets();
  if (start == end) return "";
  return {static_cast<const char*>(array.buffers[2]) + start, static_cast<size_t>(end - start)};
}

std::string_view stringAt(const ArrowArray& array, const ArrowFormat& format, uint64_t position) {
  if (format.layout == Layout::FixedBytes) {
    return {static_cast<const char*>(array.buffers[1]) + position * format.width,
            static_cast<size_t>(format.width)};
  }
  return format.layout == Layout::Views ? viewAt(array, position)
                                        : stringsAt(array, format.width, position, 1);
}

/// Returns whether every value fitted.
template <typename Integer>
bool copyIntegers(const void* __restrict from, uint64_t first, size_t count,
                  uint64_t* __restrict to) {
  uint64_t lost = 0;
  for (size_t i = 0; i < count; ++i) {
    if constexpr (sizeof(Integer) == 16) {
      to[i] = loadAt<uint64_t>(from, 2 * (first + i));
      lost |= loadAt<uint64_t>(from, 2 * (first + i) + 1) + (to[i] >> 63);
    } else {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t is a number, and keeps its sign.
      to[i] = static_cast<uint64_t>(loadAt<Integer>(from, first + i));
      if constexpr (std::is_same_v<Integer, uint64_t>) lost |= to[i] >> 63;
    }
  }
  return lost == 0;
}

/// Writes where each of `count` strings ends, moved so that the first starts at `start`. Returns
/// whether they are in order.
template <typename Offset>
bool copyOffsets(const void* __restrict from, uint64_t first, size_t count, uint64_t start,
                 uint64_t* __restrict ends) {
  const uint64_t shift = start - loadAt<Offset>(from, first);
  unsigned backwards = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto end = loadAt<Offset>(from, first + i + 1);
    backwards |= end < loadAt<Offset>(from, first + i) ? 1 : 0;
    ends[i] = end + shift;
  }
  return backwards == 0;
}

/// Copies the strings in one piece, and returns whether that left every NULL empty.
bool copyStrings(const ArrowSlice& slice, int width, size_t row, StagedRows& staged) {
  const uint64_t first = slice.first + slice.array->offset;
  const void* from = slice.array->buffers[1];
  uint64_t* offsets = staged.words.data() + row;
  const std::string_view text = stringsAt(*slice.array, width, first, slice.rows);
  const bool ordered = vectorized([&] {
    return width == 4 ? copyOffsets<int32_t>(from, first, slice.rows, offsets[0], offsets + 1)
                      : copyOffsets<int64_t>(from, first, slice.rows, offsets[0], offsets + 1);
  });
  if (!ordered) failOffsets();
  bool clean = true;
  if (staged.nulls > 0) {
    forEachClearBit(staged.validity.data(), row, slice.rows,
                    [&](size_t i) { clean &= offsets[i] == offsets[i + 1]; });
  }
  if (clean) staged.putBytes(text, offsets[0]);
  return clean;
}

Int128 packInterval(int32_t months, int32_t days, Int128 micros) {
  if (micros != static_cast<int64_t>(micros)) throw InputError("a duration is too long");
  return static_cast<Int128>(static_cast<UInt128>(micros) << 64 |
                             UInt128{static_cast<uint32_t>(days)} << 32 |
                             static_cast<uint32_t>(months));
}

}  // namespace

void StagedRows::putBytes(std::string_view text, uint64_t at) {
  growTo(bytes, at + text.size() + 8);
  text.copy(bytes.data() + at, text.size());
}

// NOLINTBEGIN(misc-no-recursion): types nest.

ArrowReader::ArrowReader(Type type, ArrowFormat format)
    : type_(std::move(type)), format_(std::move(format)), unitNanos_(unitNanosOf(type_)) {
  if (!canHold(valueFormat(), type_)) {
    throw InputError(concat("it is ", type_.name(), ", but its array holds ", format_.type.name()));
  }
  for (const ArrowFormat& child : format_.children) {
    children_.emplace_back(type_.itemType(children_.size()), child);
  }
  if (type_.id() != TypeId::Enum) return;
  for (uint32_t i = 0; i < type_.labels().size(); ++i) positions_.emplace(type_.labels()[i], i);
}

void ArrowReader::read(std::span<const ArrowSlice> slices, StagedRows& staged) const {
  staged.rows = 0;
  for (const ArrowSlice& slice : slices) staged.rows += slice.rows;
  readValidity(slices, staged);
  growTo(staged.words, staged.rows + 1);
  staged.isWide = false;
  if (staged.nulls == staged.rows) return;

  const auto forEachSlice = [slices](const auto& readSlice) {
    size_t row = 0;
    for (const ArrowSlice& slice : slices) {
      readSlice(slice, row);
      row += slice.rows;
    }
  };
  if (type_.isString()) {
    staged.words[0] = 0;
    forEachSlice([&](const ArrowSlice& slice, size_t row) {
      type_.isNested() ? readNested(slice, row, staged) : readStrings(slice, row, staged);
    });
  } else if (type_.isFloating()) {
    forEachSlice([&](const ArrowSlice& slice, size_t row) { readFloating(slice, row, staged); });
  } else {
    forEachSlice([&](const ArrowSlice& slice, size_t row) {
      staged.isWide = staged.isWide || !readNarrow(slice, row, staged);
    });
    if (!staged.isWide) return;
    growTo(staged.wide, staged.rows);
    forEachSlice([&](const ArrowSlice& slice, size_t row) { readWide(slice, row, staged); });
  }
}

// NOLINTEND(misc-no-recursion)

std::span<const std::byte> ArrowReader::plainValues(std::span<const ArrowSlice> slices) const {
  const size_t width = format_.width;
  const bool isInteger = format_.layout == Layout::Signed && (width == 4 || width == 8) &&
                         format_.type == type_ && format_.unitNanos == unitNanos_ &&
                         type_ != TypeId::Interval;
  if (slices.size() != 1 || format_.entries || (!isInteger && format_.layout != Layout::Floating)) {
    return {};
  }
  const auto& [array, first, rows] = slices[0];
  const auto* values = static_cast<const std::byte*>(array->buffers[1]);
  if (validityOf(*array) != nullptr || reinterpret_cast<uintptr_t>(values) % width != 0) return {};
  return {values + (array->offset + first) * width, rows * width};
}

void ArrowReader::readValidity(std::span<const ArrowSlice> slices, StagedRows& staged) const {
  staged.validity.assign(wordsForBits(staged.rows), 0);
  staged.nulls = staged.rows;
  if (valueFormat().layout == Layout::Null) return;
  size_t row = 0;
  for (const ArrowSlice& slice : slices) {
    const ArrowArray& array = *slice.array;
    orBits(staged.validity.data(), row, validityOf(array), slice.first + array.offset, slice.rows);
    if (const void* entries = format_.entries ? validityOf(*array.dictionary) : nullptr) {
      forEachValue(slice, row, staged, [&](size_t at, const ArrowArray&, uint64_t entry) {
        if (!testBit(entries, entry)) staged.validity[at / 64] &= ~(uint64_t{1} << (at % 64));
      });
    }
    row += slice.rows;
  }
  for (const uint64_t word : staged.validity) staged.nulls -= std::popcount(word);
}

/// Calls `visit(row, values, position)` for each valid row, looking through a dictionary.
template <typename Visit>
void ArrowReader::forEachValue(const ArrowSlice& slice, size_t row, const StagedRows& staged,
                               const Visit& visit) const {
  const ArrowArray& array = *slice.array;
  const ArrowArray& values = format_.entries ? *array.dictionary : array;
  for (size_t i = 0; i < slice.rows; ++i) {
    if (!testBit(staged.validity.data(), row + i)) continue;
    const uint64_t position = slice.first + array.offset + i;
    visit(row + i, values, format_.entries ? entryAt(array, format_, position) : position);
  }
}

/// Returns whether every value fitted 64 bits.
bool ArrowReader::readNarrow(const ArrowSlice& slice, size_t row, StagedRows& staged) const {
  const uint64_t first = slice.first + slice.array->offset;
  const void* from = slice.array->buffers[1];
  uint64_t* to = staged.words.data() + row;
  if (format_.layout == Layout::Bits) {
    for (size_t i = 0; i < slice.rows; ++i) to[i] = testBit(from, first + i) ? 1 : 0;
    return true;
  }
  if (isPlainInteger(format_) && !format_.entries && format_.unitNanos == unitNanos_ &&
      type_.id() != TypeId::Boolean && type_.id() != TypeId::Interval) {
    return visitInteger(format_, [&]<typename Integer>(Integer) {
      return vectorized([&] { return copyIntegers<Integer>(from, first, slice.rows, to); });
    });
  }

  // Each entry of a short dictionary is converted once.
  constexpr Int128 kUnknown = kInt128Min;
  const ArrowArray* entries = format_.entries ? slice.array->dictionary : nullptr;
  const bool remember = entries != nullptr && std::cmp_less(entries->length, slice.rows);
  std::vector<Int128> known(remember ? entries->length : 0, kUnknown);
  bool fits = true;
  forEachValue(slice, row, staged, [&](size_t at, const ArrowArray& values, uint64_t position) {
    Int128 scratch = kUnknown;
    Int128& value = remember ? known[position - values.offset] : scratch;
    if (value == kUnknown) value = integerAt(values, position);
    staged.words[at] = static_cast<uint64_t>(value);
    fits &= value == static_cast<int64_t>(value);
  });
  return fits;
}

void ArrowReader::readWide(const ArrowSlice& slice, size_t row, StagedRows& staged) const {
  forEachValue(slice, row, staged, [&](size_t at, const ArrowArray& values, uint64_t position) {
    staged.wide[at] = integerAt(values, position);
  });
}

void ArrowReader::readFloating(const ArrowSlice& slice, size_t row, StagedRows& staged) const {
  const size_t width = valueFormat().width;
  const auto copy = [&](size_t at, const ArrowArray& values, uint64_t position, size_t count = 1) {
    std::memcpy(reinterpret_cast<char*>(staged.words.data()) + at * width,
                static_cast<const char*>(values.buffers[1]) + position * width, count * width);
  };
  if (format_.entries) {
    forEachValue(slice, row, staged, copy);
  } else {
    copy(row, *slice.array, slice.first + slice.array->offset, slice.rows);
  }
}

void ArrowReader::readStrings(const ArrowSlice& slice, size_t row, StagedRows& staged) const {
  if (format_.layout == Layout::Offsets && copyStrings(slice, format_.width, row, staged)) return;
  uint64_t* offsets = staged.words.data();
  std::fill_n(offsets + row + 1, slice.rows, 0);
  uint64_t end = offsets[row];
  forEachValue(slice, row, staged, [&](size_t at, const ArrowArray& values, uint64_t position) {
    const std::string_view text = stringAt(values, valueFormat(), position);
    staged.putBytes(text, end);
    end += text.size();
    offsets[at + 1] = end;
  });
  if (staged.nulls == 0) return;
  forEachClearBit(staged.validity.data(), row, slice.rows,
                  [&](size_t i) { offsets[row + i + 1] = offsets[row + i]; });
}

Int128 ArrowReader::integerAt(const ArrowArray& values, uint64_t position) const {
  const ArrowFormat& format = valueFormat();
  const void* data = values.buffers[1];
  switch (format.layout) {
    case Layout::Bits:
      return testBit(data, position) ? 1 : 0;
    case Layout::Months:
      return packInterval(loadAt<int32_t>(data, position), 0, 0);
    case Layout::DayMillis:
      return packInterval(0, loadAt<int32_t>(data, 2 * position),
                          Int128{loadAt<int32_t>(data, 2 * position + 1)} * 1000);
    case Layout::MonthDayNanos:
      return packInterval(loadAt<int32_t>(data, 4 * position),
                          loadAt<int32_t>(data, 4 * position + 1),
                          convertUnit(loadAt<int64_t>(data, 2 * position + 1), 1));
    case Layout::MonthDayMicros:
      return loadAt<Int128>(data, position);
    case Layout::Uuid:
      return static_cast<Int128>(fromArrowUuid(loadAt<UInt128>(data, position)));
    case Layout::Offsets:
    case Layout::Views: {
      const std::string_view label = stringAt(values, format, position);
      const auto found = positions_.find(label);
      if (found == positions_.end()) throw InputError(concat("its ENUM lacks '", label, "'"));
      return found->second;
    }
    default:
      break;
  }
  const Int128 value = plainAt(values, format, position);
  if (type_.id() == TypeId::Boolean) return value != 0 ? 1 : 0;
  if (format.unitNanos == 0) return value;
  const Int128 ticks = convertUnit(static_cast<int64_t>(value), format.unitNanos);
  return type_.id() == TypeId::Interval ? packInterval(0, 0, ticks) : ticks;
}

Int128 ArrowReader::convertUnit(int64_t ticks, int64_t tickNanos) const {
  if (tickNanos >= unitNanos_) return Int128{ticks} * (tickNanos / unitNanos_);
  const int64_t divisor = unitNanos_ / tickNanos;
  if (ticks % divisor != 0) {
    throw InputError(concat("a value is finer than ", type_.name(), " can hold. Round it first"));
  }
  return ticks / divisor;
}

}  // namespace kiln
