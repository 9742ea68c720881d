#include <algorithm>
#include <array>
#include <cstring>

#include "QueryEngine/Arrow/Unpack.h"
#include "QueryEngine/Execution/Results/NarrowResult.h"
#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

template <typename Visit>
void visitAnyWidth(int width, const Visit& visit) {
  if (width == 16) {
    visit(UInt128{});
  } else {
    visitWidth(width, visit);
  }
}

struct PlainStrings {
  const std::byte* addresses;
  const std::byte* lengths;
  uint64_t shift;  ///< From the device's heap to its copy.

  std::string_view operator()(uint64_t row) const {
    const auto length = loadAt<uint32_t>(lengths, row);
    if (length == 0) return {};
    return {reinterpret_cast<const char*>(loadAt<uint64_t>(addresses, row) + shift), length};
  }
};

/// One instruction copies so many bytes.
constexpr int32_t kShort = 16;

struct ShortText {
  std::array<char, kShort> bytes{};
  size_t size = 0;
};

class ArrayBuilder {
 public:
  ArrayBuilder(const NarrowColumn& column, uint64_t first, uint64_t rows, SegmentArena* arena)
      : column_(column),
        arena_(arena),
        source_(*column.source),
        first_(first),
        rows_(rows),
        values_(column.values + first * source_.width),
        nulls_(source_.nulls ? column.nulls + first : nullptr) {}

  Owned<ArrowArray> build() {
    const Type& type = source_.facts.type;
    if (type.isString() && !type.isText()) return unpack();
    uint64_t valid = rows_;
    if (nulls_ == nullptr) {
      parts_.add(nullptr);
    } else {
      valid = addBits([this](uint64_t row) { return !isNull(row); });
    }
    if (column_.gift && arena_ == nullptr) {
      takeGift();
    } else if (type.isFloating()) {
      std::copy_n(values_, rows_ * source_.width, add<std::byte>(rows_ * source_.width));
    } else if (source_.facts.isPlainString()) {
      addStrings(plainStrings());
    } else {
      visitAnyWidth(source_.width, [&]<typename Stored>(Stored) { addFrom<Stored>(type); });
    }
    return arrowColumn(type, static_cast<int64_t>(rows_), static_cast<int64_t>(rows_ - valid),
                       std::move(parts_));
  }

 private:
  bool isNull(uint64_t row) const { return nulls_ != nullptr && nulls_[row] != std::byte{0}; }

  void takeGift() {
    void* const values = parts_.add({column_.gift, const_cast<std::byte*>(values_)});
    if (source_.base == 0) return;
    visitAnyWidth(source_.width, [&]<typename Item>(Item) {
      const auto base = static_cast<Item>(source_.base);
      for (Item& item : std::span(static_cast<Item*>(values), rows_)) item += base;
    });
  }

  Owned<ArrowArray> unpack() const {
    const auto* entries = dynamic_cast<const EncodedColumn*>(source_.facts.dictionary.get());
    std::vector<Payload> values(rows_);
    for (uint64_t row = 0; row < rows_; ++row) {
      if (isNull(row)) continue;
      const auto code = [&]<typename Stored>(Stored) -> uint64_t {
        return loadAt<Stored>(values_, row);
      };
      values[row] = entries == nullptr
                        ? plainStrings()(row)
                        : entries->whole().stringAt(static_cast<uint64_t>(source_.base) +
                                                    visitWidth(source_.width, code));
      if (values[row].empty()) values[row] = "";
    }
    return unpackToArrow(source_.facts.type, values);
  }

  /// Large buffers come from the pool, since fresh pages cost more than filling them.
  template <typename Item>
  Item* add(size_t count) {
    constexpr size_t kPooledBytes = size_t{16} << 10;
    const size_t bytes = count * sizeof(Item);
    if (bytes < kPooledBytes) {
      return static_cast<Item*>(
          parts_.add(std::make_unique_for_overwrite<UInt128[]>(bytes / 16 + 1)));
    }
    return static_cast<Item*>(
        parts_.add(arena_ != nullptr ? arena_->allocate(bytes) : allocateHost(bytes).owner));
  }

  /// Returns how many are set.
  template <typename Test>
  uint64_t addBits(Test test) {
    auto* words = add<uint64_t>(wordsForBits(rows_));
    uint64_t set = 0;
    for (uint64_t start = 0; start < rows_; start += 64) {
      uint64_t word = 0;
      const uint64_t count = std::min<uint64_t>(64, rows_ - start);
      for (uint64_t bit = 0; bit < count; ++bit) word |= uint64_t{test(start + bit)} << bit;
      words[start / 64] = word;
      set += std::popcount(word);
    }
    return set;
  }

  template <typename Stored>
  void addFrom(const Type& type) {
    const auto integer = [values = values_, base = static_cast<UInt128>(source_.base)](
                             uint64_t row) { return base + loadAt<Stored>(values, row); };
    if (type.isString()) {
      const Segment& entries =
          dynamic_cast<const EncodedColumn&>(*source_.facts.dictionary).whole();
      visitWidth(entries.encoding.width,
                 [&]<typename Offset>(Offset) { addCodedStrings<Offset>(entries, integer); });
    } else if (type == TypeId::Boolean) {
      addBits([&](uint64_t row) { return integer(row) != 0; });
    } else if (type == TypeId::Uuid) {
      addEach<UInt128>([&](uint64_t row) { return toArrowUuid(integer(row)); });
    } else if (type == TypeId::Interval) {
      addEach<UInt128>([&](uint64_t row) {
        UInt128 value = integer(row);
        if (toArrowInterval(value) || isNull(row)) return value;
        throw notSupported("an INTERVAL of over 292 years in hours, in the column ",
                           quoteName(source_.name));
      });
    } else {
      visitAnyWidth(arrowWidth(type), [&]<typename Wide>(Wide) { addEach<Wide>(integer); });
    }
  }

  template <typename Item, typename Value>
  void addEach(Value value) {
    Item* __restrict items = add<Item>(rows_);
    for (uint64_t row = 0, rows = rows_; row < rows; ++row)
      items[row] = static_cast<Item>(value(row));
  }

  template <typename Offset, typename Code>
  void addCodedStrings(const Segment& entries, Code code) {
    const void* const starts = entries.values.get();
    const char* const text = static_cast<const char*>(entries.bytes.get());
    const auto entryOf = [=](uint64_t row) {
      const auto entry = static_cast<uint64_t>(code(row));
      const Offset start = loadAt<Offset>(starts, entry);
      return std::string_view(text + start, loadAt<Offset>(starts, entry + 1) - start);
    };
    if (entries.statistics.maxBytes <= kShort && entries.rows <= rows_ / 16) {
      std::vector<ShortText> table(entries.rows + 1);
      for (uint64_t i = 0; i < entries.rows; ++i)
        table[i].size = entries.stringAt(i).copy(table[i].bytes.data(), kShort);
      return addShortStrings(
          [code, nulls = nulls_, table = table.data(), none = entries.rows](uint64_t row) {
            const bool isNull = nulls != nullptr && nulls[row] != std::byte{0};
            return table + (isNull ? none : static_cast<uint64_t>(code(row)));
          });
    }
    addStrings(entryOf, entries.rows == 0 ? nullptr : text + entries.storedAt(entries.rows));
  }

  template <typename Text>
  void addShortStrings(Text text) {
    const uint64_t rows = rows_;
    auto* __restrict offsets = add<int32_t>(rows + 1);
    uint64_t end = 0;
    offsets[0] = 0;
    for (uint64_t row = 0; row < rows; ++row)
      offsets[row + 1] = static_cast<int32_t>(end += text(row)->size);
    char* __restrict bytes = addText(end);
    for (uint64_t row = 0; row < rows; ++row)
      std::memcpy(bytes + offsets[row], text(row)->bytes.data(), kShort);
  }

  char* addText(uint64_t bytes) {
    if (bytes > INT32_MAX) {
      throw ExecutionError(
          concat("The column \"", source_.name, "\" has over 2 GiB of text in ", rows_, " rows"));
    }
    return add<char>(bytes + kShort);
  }

  PlainStrings plainStrings() const {
    return {values_, column_.lengths + first_ * sizeof(uint32_t),
            reinterpret_cast<uint64_t>(column_.heap) - column_.heapAddress};
  }

  /// @param readable  If given, all from any text up to here may be read.
  template <typename Text>
  void addStrings(Text text, const char* readable = nullptr) {
    constexpr uint64_t kRowsAhead = 24;
    const uint64_t rows = rows_;
    auto* __restrict offsets = add<int32_t>(rows + 1);
    uint64_t end = 0;
    offsets[0] = 0;
    for (uint64_t row = 0; row < rows; ++row) {
      if (!isNull(row)) end += text(row).size();
      offsets[row + 1] = static_cast<int32_t>(end);
    }
    char* __restrict bytes = addText(end);
    for (uint64_t row = 0; row < rows; ++row) {
      if (readable == nullptr && row + kRowsAhead < rows && !isNull(row + kRowsAhead))
        __builtin_prefetch(text(row + kRowsAhead).data());
      const int32_t length = offsets[row + 1] - offsets[row];
      if (length == 0) continue;
      const char* const from = text(row).data();
      if (length <= kShort && readable != nullptr && readable - from >= kShort) {
        std::memcpy(bytes + offsets[row], from, kShort);
      } else {
        std::memcpy(bytes + offsets[row], from, length);
      }
    }
  }

  const NarrowColumn& column_;
  SegmentArena* arena_;
  const ResultColumn& source_;
  uint64_t first_;
  uint64_t rows_;
  const std::byte* values_;
  const std::byte* nulls_;
  ArrayParts parts_;
};

}  // namespace

Owned<ArrowArray> NarrowColumn::widen(uint64_t first, uint64_t rows, SegmentArena* arena) const {
  return ArrayBuilder(*this, first, rows, arena).build();
}

}  // namespace kiln
