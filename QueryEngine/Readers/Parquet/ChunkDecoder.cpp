#include "QueryEngine/Readers/Parquet/ChunkDecoder.h"

#include <array>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Readers/Parquet/Pages.h"
#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Text.h"

namespace kiln::parquet {
namespace {

/// Of each decoded value; for a string, of its offset.
int widthOf(const Leaf& leaf) {
  if (leaf.physical == Physical::Boolean) return 1;
  if (leaf.physical == Physical::Int32 || leaf.physical == Physical::Float) return 4;
  return leaf.physical == Physical::FixedBytes && leaf.type.precision() > 18 ? 16 : 8;
}

template <typename Value>
std::span<Value> allocateArray(DeviceMemory& memory, size_t count) {
  if (!memory.owner || memory.bytes < count * sizeof(Value)) {
    memory = allocateHost(count * sizeof(Value));
  }
  return {static_cast<Value*>(memory.owner.get()), count};
}

std::string_view takeString(std::string_view& bytes) {
  const uint64_t length = bytes.size() < 4 ? 0 : loadAt<uint32_t>(bytes.data());
  if (length + 4 > bytes.size()) damaged("a string is cut off");
  const std::string_view text(bytes.data() + 4, length);
  bytes.remove_prefix(length + 4);
  return text;
}

/// Decodes numbers. This and `Strings` write only the values that are not NULL, side by side.
template <typename Number>
class Numbers {
 public:
  using Value = Number;

  explicit Numbers(const Leaf& leaf) : leaf_(leaf) {}

  void setDictionary(const Page& page) {
    entries_ = allocateArray<Value>(entryMemory_, page.count);
    readPlain(page.values, entries_);
  }
  size_t entries() const { return entries_.size(); }

  void readPlain(std::string_view bytes, std::span<Value> to) const {
    if (leaf_.physical == Physical::Boolean) {
      const char* bits = takeBytes(bytes, (to.size() + 7) / 8).data();
      for (size_t i = 0; i < to.size(); ++i) to[i] = testBit(bits, i) ? 1 : 0;
    } else if (leaf_.physical == Physical::FixedBytes) {
      readDecimals(takeBytes(bytes, to.size() * leaf_.fixedBytes).data(), to);
    } else {
      std::memcpy(to.data(), takeBytes(bytes, to.size_bytes()).data(), to.size_bytes());
    }
  }

  void lookUp(std::span<const uint32_t> codes, Value* __restrict to) const {
    const Value* __restrict entries = entries_.data();
    for (size_t i = 0; i < codes.size(); ++i) to[i] = entries[codes[i]];
  }

 private:
  void readDecimals(const char* bytes, std::span<Value> to) const {
    const size_t length = leaf_.fixedBytes;
    for (Value& value : to) {
      if (length <= 8) {
        const auto word = static_cast<int64_t>(__builtin_bswap64(loadAt<uint64_t>(bytes)));
        value = static_cast<Value>(word >> (64 - 8 * length));
      } else {
        const Int128 wide = bigEndianInteger({bytes, length});
        value = static_cast<Value>(wide);
        if (value != wide) damaged("a decimal has too many digits");
      }
      bytes += length;
    }
  }

  const Leaf& leaf_;
  DeviceMemory entryMemory_;
  std::span<Value> entries_;
};

/// A value is where a string ends in `text`.
class Strings {
 public:
  using Value = int64_t;

  explicit Strings(const Leaf& /*leaf*/) : text(allocateHost(0)) {}

  void setDictionary(const Page& page) {
    entryMemory_ = page.memory;
    entries_.clear();
    std::string_view bytes = page.values;
    while (entries_.size() < page.count) entries_.push_back(takeString(bytes));
  }
  size_t entries() const { return entries_.size(); }

  void readPlain(std::string_view bytes, std::span<Value> ends) {
    appendAll(bytes.size(), ends, [&](size_t) { return takeString(bytes); });
  }

  void lookUp(std::span<const uint32_t> codes, Value* ends) {
    size_t bytes = 0;
    for (const uint32_t code : codes) bytes += entries_[code].size();
    appendAll(bytes, {ends, codes.size()},
              [codes, entries = entries_.data()](size_t i) { return entries[codes[i]]; });
  }

  DeviceMemory text;

 private:
  template <typename StringAt>
  void appendAll(size_t mostBytes, std::span<Value> ends, const StringAt& stringAt) {
    if (used_ + mostBytes > text.bytes) {
      DeviceMemory larger = allocateHost(2 * (used_ + mostBytes));
      std::memcpy(larger.owner.get(), text.owner.get(), used_);
      text = std::move(larger);
    }
    // Both sides are padded, so a short string takes one move of a fixed size.
    constexpr size_t kShort = 32;
    char* to = static_cast<char*>(text.owner.get());
    size_t end = used_;
    for (size_t i = 0; i < ends.size(); ++i) {
      const std::string_view string = stringAt(i);
      std::memcpy(to + end, string.data(), kShort);
      if (string.size() > kShort) std::memcpy(to + end, string.data(), string.size());
      end += string.size();
      ends[i] = static_cast<Value>(end);
    }
    used_ = end;
  }

  DeviceMemory entryMemory_;
  std::vector<std::string_view> entries_;
  size_t used_ = 0;
};

template <typename Values>
class Decoder {
  using Value = Values::Value;
  static constexpr bool kIsText = std::is_same_v<Values, Strings>;

 public:
  Decoder(const Leaf& leaf, uint64_t rows)
      : leaf_(leaf), values_(leaf), rows_(allocateArray<Value>(rowMemory_, rows + 1)) {
    rows_[0] = 0;  // The first string starts there.
    rows_ = rows_.subspan(kIsText ? 1 : 0, rows);
  }

  Owned<ArrowArray> decode(std::string_view bytes, Codec codec, const StopToken& stop) {
    while (done_ < rows_.size()) {
      stop.check();
      const Page page = takePage(bytes, codec, leaf_.nullable);
      if (!page.isDictionary) {
        readRows(page);
      } else if (page.count <= 8 * page.values.size()) {
        values_.setDictionary(page);
      } else {
        damaged("a dictionary is cut off");
      }
    }
    const auto memory = std::make_shared<std::array<DeviceMemory, 3>>(
        std::array{validity_, rowMemory_, DeviceMemory()});
    std::vector<const void*> buffers{validity_.owner.get(), rowMemory_.owner.get()};
    if constexpr (kIsText) buffers.push_back((memory->back() = values_.text).owner.get());
    return arrowColumn(leaf_.type, std::ssize(rows_), static_cast<int64_t>(nulls_),
                       std::move(buffers), memory);
  }

 private:
  void readRows(const Page& page) {
    if (page.count > rows_.size() - done_) damaged("a column has more rows than its row group");
    if (page.count == 0) return;
    const std::span<Value> rows = rows_.subspan(done_, page.count);
    if (!leaf_.nullable || startsWithOnes(page.levels, page.count)) {
      readValues(page, rows);
    } else {
      const std::span<uint32_t> levels = allocateArray<uint32_t>(levelMemory_, page.count);
      decodeRuns(page.levels, 1, levels);
      const size_t present = rows.size() - std::ranges::count(levels, 0U);
      readValues(page, rows.first(present));
      if (present < rows.size()) spreadOverNulls(levels, present, rows.data());
    }
    done_ += page.count;
  }

  void readValues(const Page& page, std::span<Value> to) {
    if (to.empty()) return;
    std::string_view bytes = page.values;
    if (page.encoding == PageEncoding::Plain) return values_.readPlain(bytes, to);

    const std::span<uint32_t> codes = allocateArray<uint32_t>(codeMemory_, to.size());
    if (page.encoding == PageEncoding::Runs && leaf_.physical == Physical::Boolean) {
      takeBytes(bytes, 4);
      decodeRuns(bytes, 1, codes);
      std::ranges::transform(codes, to.begin(), [](uint32_t bit) { return bit != 0 ? 1 : 0; });
    } else if (page.encoding == PageEncoding::PlainDictionary ||
               page.encoding == PageEncoding::RunsDictionary) {
      const auto bits = static_cast<uint8_t>(takeBytes(bytes, 1)[0]);
      decodeRuns(bytes, bits, codes);
      if (rangeOf<uint32_t>(codes.data(), codes.size()).max >= values_.entries()) {
        damaged("a code lies outside its dictionary");
      }
      values_.lookUp(codes, to.data());
    } else {
      damaged("a page has an encoding that its footer does not list");
    }
  }

  /// Moves the first `present` values to their rows, from the last one back.
  void spreadOverNulls(std::span<const uint32_t> levels, size_t present, Value* rows) {
    if (!validity_.owner) {
      std::ranges::fill(allocateArray<uint64_t>(validity_, wordsForBits(rows_.size())),
                        ~uint64_t{0});
    }
    auto* validity = static_cast<uint64_t*>(validity_.owner.get());
    nulls_ += levels.size() - present;
    // A NULL repeats the value before it, which makes its string empty.
    const Value before = kIsText ? rows[-1] : 0;
    for (size_t row = levels.size(); row-- > 0;) {
      const uint64_t isNull = levels[row] == 0 ? 1 : 0;
      rows[row] = present > 0 ? rows[present - 1] : before;
      validity[(done_ + row) / 64] &= ~(isNull << ((done_ + row) % 64));
      present -= 1 - isNull;
    }
  }

  const Leaf& leaf_;
  Values values_;
  DeviceMemory rowMemory_;
  std::span<Value> rows_;
  DeviceMemory validity_;  ///< Empty until there is a NULL.
  DeviceMemory levelMemory_;
  DeviceMemory codeMemory_;
  size_t done_ = 0;
  size_t nulls_ = 0;
};

}  // namespace

std::string arrowFormatOf(const Leaf& leaf) {
  const Type& type = leaf.type;
  if (type.isString()) return "U";
  if (type.id() == TypeId::Decimal) {
    return concat("d:", type.precision(), ',', type.scale(), ',', 8 * widthOf(leaf));
  }
  if (type.id() == TypeId::Boolean) return "C";
  if (type.isInteger() && leaf.physical == Physical::Int32)
    return type.range().min == 0 ? "I" : "i";
  const Field field{leaf.name, type};
  return arrowSchema({&field, 1})->children[0]->format;
}

Owned<ArrowArray> decodeChunk(const File& file, const Leaf& leaf, const Chunk& chunk, uint64_t rows,
                              const StopToken& stop) {
  const DeviceMemory stored = file.read(chunk.offset, chunk.bytes);
  const auto decodeAs = [&]<typename Values>() {
    return Decoder<Values>(leaf, rows).decode(bytesOf(stored), chunk.codec, stop);
  };
  if (leaf.type.isString()) return decodeAs.operator()<Strings>();
  switch (widthOf(leaf)) {
    case 1:
      return decodeAs.operator()<Numbers<uint8_t>>();
    case 4:
      return decodeAs.operator()<Numbers<int32_t>>();
    case 8:
      return decodeAs.operator()<Numbers<int64_t>>();
    default:
      return decodeAs.operator()<Numbers<Int128>>();
  }
}

}  // namespace kiln::parquet
