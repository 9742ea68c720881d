#include "QueryEngine/Readers/Parquet/Footer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <set>
#include <span>
#include <system_error>

#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"

// The field ids are those of parquet.thrift.

namespace kiln::parquet {
namespace {

/// Larger chunks are left to DuckDB, which does not hold one whole.
constexpr uint64_t kMostChunkRows = uint64_t{1} << 24;
constexpr uint64_t kMostChunkBytes = uint64_t{1} << 28;

constexpr uint64_t kTailBytes = 8;
constexpr int64_t kAbsent = -1;

struct SchemaElement {
  Element leaf;
  uint64_t children = 0;
  bool hasValues = false;
  bool optional = false;
  bool hasRepeatedChild = false;
  bool repeated = false;
  int64_t converted = kAbsent;
  int64_t precision = 0;
  int64_t scale = 0;
  int64_t logical = kAbsent;
  int64_t timeUnit = kAbsent;
  bool inUtc = false;
  bool isUnsigned = false;
};

/// What decides whether the bounds of a leaf's chunks mean anything.
struct Ordering {
  bool isDefined = false;
  bool isSigned = false;
  bool isFloat = false;
  bool isDeclared = false;
};

void readLogicalType(Thrift& in, SchemaElement& element) {
  constexpr int kTime = 7;
  constexpr int kTimestamp = 8;
  constexpr int kInteger = 10;
  in.fields([&](int kind) {
    element.logical = kind;
    if (kind == kInteger) in.fields([&](int id) { element.isUnsigned |= id == 2 && !in.flag(); });
    if (kind != kTime && kind != kTimestamp) return;
    in.fields([&](int id) {
      if (id == 1) element.inUtc = in.flag();
      if (id == 2) in.fields([&](int unit) { element.timeUnit = unit; });
    });
  });
}

SchemaElement readSchemaElement(Thrift& in) {
  SchemaElement element;
  in.fields([&](int id) {
    if (id == 1) {
      element.leaf.physical = static_cast<Physical>(std::min<uint64_t>(in.count(), UINT8_MAX));
      element.hasValues = true;
    }
    if (id == 2) element.leaf.fixedBytes = static_cast<uint64_t>(in.integer());
    if (id == 3) {
      const int64_t repetition = in.integer();
      element.optional = repetition == 1;
      element.repeated = repetition > 1;
    }
    if (id == 4) element.leaf.name = in.binary();
    if (id == 5) element.children = in.count();
    if (id == 6) element.converted = in.integer();
    if (id == 7) element.scale = in.integer();
    if (id == 8) element.precision = in.integer();
    if (id == 10) readLogicalType(in, element);
  });
  return element;
}

Type decimalType(const SchemaElement& element) {
  const Leaf& leaf = element.leaf;
  const bool isStoredWell =
      leaf.physical == Physical::Int32 || leaf.physical == Physical::Int64 ||
      (leaf.physical == Physical::FixedBytes && leaf.fixedBytes >= 1 && leaf.fixedBytes <= 16);
  if (!isStoredWell || element.precision < 1 || element.precision > 38 || element.scale < 0 ||
      element.scale > element.precision) {
    return TypeId::Other;
  }
  return Type::decimal(static_cast<int>(element.precision), static_cast<int>(element.scale));
}

constexpr int64_t kMillisUnit = 1;
constexpr int64_t kNanosUnit = 3;

Type timeType(const SchemaElement& element) {
  constexpr int64_t kTimestamp = 8;
  const Physical physical = element.leaf.physical;
  if (element.timeUnit < kMillisUnit || element.timeUnit > kNanosUnit) return TypeId::Other;
  if (element.logical != kTimestamp) {
    const Physical usual = element.timeUnit == kMillisUnit ? Physical::Int32 : Physical::Int64;
    return element.inUtc || physical != usual ? TypeId::Other : TypeId::Time;
  }
  if (physical != Physical::Int64) return TypeId::Other;
  if (element.inUtc) return TypeId::TimestampTz;
  return element.timeUnit == kNanosUnit ? TypeId::TimestampNs : TypeId::Timestamp;
}

Unit unitOf(const SchemaElement& element) {
  constexpr int64_t kTimestampMillis = 9;
  if (element.timeUnit == kAbsent) {
    return element.converted == kTimestampMillis ? Unit::Millis : Unit::Same;
  }
  if (element.timeUnit == kMillisUnit) return Unit::Millis;
  const bool isCut = element.timeUnit == kNanosUnit && element.leaf.type != TypeId::TimestampNs;
  return isCut ? Unit::Nanos : Unit::Same;
}

Type typeOf(const SchemaElement& element) {
  constexpr int64_t kDecimal = 5;
  constexpr int64_t kUuid = 14;
  const Physical physical = element.leaf.physical;
  if (element.timeUnit != kAbsent) return timeType(element);
  if (element.converted == kDecimal) return decimalType(element);
  if (element.logical == kUuid && physical == Physical::FixedBytes && element.leaf.fixedBytes == 16)
    return TypeId::Uuid;
  if (element.converted == kAbsent && element.logical != kAbsent) return TypeId::Other;

  struct Annotated {
    Physical physical;
    int64_t converted;
    TypeId type;
  };
  static constexpr auto kTypes = std::to_array<Annotated>({
      {Physical::Boolean, kAbsent, TypeId::Boolean}, {Physical::Int32, kAbsent, TypeId::Int32},
      {Physical::Int64, kAbsent, TypeId::Int64},     {Physical::Int96, kAbsent, TypeId::Timestamp},
      {Physical::Float, kAbsent, TypeId::Float},     {Physical::Double, kAbsent, TypeId::Double},
      {Physical::Bytes, kAbsent, TypeId::Blob},      {Physical::Bytes, 0, TypeId::Varchar},
      {Physical::Bytes, 19, TypeId::Json},           {Physical::Int32, 6, TypeId::Date},
      {Physical::Int64, 9, TypeId::Timestamp},       {Physical::Int64, 10, TypeId::Timestamp},
      {Physical::Int32, 11, TypeId::UInt8},          {Physical::Int32, 12, TypeId::UInt16},
      {Physical::Int32, 13, TypeId::UInt32},         {Physical::Int64, 14, TypeId::UInt64},
      {Physical::Int32, 15, TypeId::Int8},           {Physical::Int32, 16, TypeId::Int16},
      {Physical::Int32, 17, TypeId::Int32},          {Physical::Int64, 18, TypeId::Int64},
  });
  for (const Annotated& known : kTypes) {
    if (known.physical == physical && known.converted == element.converted) return known.type;
  }
  return TypeId::Other;
}

Ordering orderingOf(const SchemaElement& element) {
  constexpr int64_t kFirstUnsigned = 11;
  constexpr int64_t kLastUnsigned = 14;
  constexpr int64_t kInterval = 21;
  constexpr int64_t kHalfFloat = 15;  // The last of the logical types that have an order.
  const Physical physical = element.leaf.physical;
  const bool isUnsigned = element.isUnsigned || (element.converted >= kFirstUnsigned &&
                                                 element.converted <= kLastUnsigned);
  return {.isDefined = physical != Physical::Int96 && element.converted < kInterval &&
                       element.logical <= kHalfFloat,
          .isSigned = physical < Physical::Bytes && !isUnsigned,
          .isFloat = physical == Physical::Float || physical == Physical::Double ||
                     element.logical == kHalfFloat};
}

/// Types a group whose parts are known. Of lists and maps, only those of three levels get one.
void finishGroup(SchemaElement& group) {
  constexpr int64_t kMap = 1;
  constexpr int64_t kMapEntry = 2;
  constexpr int64_t kList = 3;
  std::vector<Element>& parts = group.leaf.parts;
  const bool isPlain =
      group.logical == kAbsent &&
      (group.converted == kAbsent || (group.repeated && group.converted == kMapEntry));
  if (isPlain && !group.hasRepeatedChild) {
    std::vector<Field> members;
    for (const Element& part : parts) members.push_back({part.name, part.type});
    group.leaf.type = Type::structure(std::move(members));
    return;
  }
  Element middle = std::exchange(parts, {}).at(0);
  if (group.children != 1 || !group.hasRepeatedChild || middle.type.id() != TypeId::Struct) return;
  group.leaf.repetition = middle.repetition;
  const Element& first = middle.parts[0];
  // By these names, older writers meant a list of structs with one member.
  const bool isElement = middle.name == "array" || middle.name.ends_with("_tuple");
  if (group.converted == kList && middle.parts.size() == 1 && !isElement) {
    group.leaf.type = Type::list(first.type);
    parts = std::move(middle.parts);
  } else if (group.converted == kMap && middle.parts.size() == 2 &&
             first.definition == middle.definition) {
    group.leaf.type = Type::map(first.type, middle.parts[1].type);
    parts.push_back(std::move(middle));
  }
}

/// The schema is a tree in preorder. Returns an entry for each chunk that a row group must have.
std::vector<Ordering> readSchema(Thrift& in, Footer& footer) {
  footer.columns.clear();
  footer.elements.clear();
  std::vector<SchemaElement> open;
  std::vector<Ordering> chunks;
  in.elements([&] {
    const size_t depth = open.size();
    SchemaElement& element = open.emplace_back(readSchemaElement(in));
    Leaf& leaf = element.leaf;
    if (depth == 0) return open.resize(element.children > 0 ? 1 : 0);
    const Leaf& parent = open[depth - 1].leaf;
    leaf.definition = parent.definition + (element.optional || element.repeated ? 1 : 0);
    leaf.repetition = parent.repetition + (element.repeated ? 1 : 0);

    if (depth == 1) footer.columns.push_back({.name = leaf.name, .firstChunk = chunks.size()});
    TopColumn& column = footer.columns.back();
    column.isNested |= depth > 1 || element.repeated;
    column.isZoned |= element.inUtc;
    const auto facts = std::to_array<int64_t>(
        {static_cast<int64_t>(leaf.physical), static_cast<int64_t>(element.children),
         element.converted, element.precision, element.scale, element.logical, element.timeUnit});
    column.layout += concat(depth == 1 ? "" : quoteName(leaf.name), element.repeated ? 'r' : ' ',
                            element.inUtc ? 'z' : ' ', element.isUnsigned ? 'u' : ' ',
                            join(facts, ",", [](int64_t fact) { return std::to_string(fact); }));
    if (element.children == 0 && element.hasValues) {
      leaf.chunk = chunks.size();
      leaf.type = typeOf(element);
      leaf.unit = unitOf(element);
      chunks.push_back(orderingOf(element));
    }
    column.endChunk = chunks.size();
    while (!open.empty() && open.back().leaf.parts.size() == open.back().children) {
      SchemaElement done = std::move(open.back());
      open.pop_back();
      if (open.empty()) break;
      if (done.children > 0) finishGroup(done);
      if (open.size() > kMostDepth) done.leaf = {};
      if (open.size() == 1 && !done.repeated) footer.elements.push_back(done.leaf);
      open.back().hasRepeatedChild |= done.repeated;
      open.back().leaf.parts.push_back(std::move(done.leaf));
    }
  });
  return chunks;
}

/// For each leaf, whether its bounds are declared to be in the order of its type.
std::vector<bool> readColumnOrders(Thrift& in) {
  std::vector<bool> declared;
  in.elements([&] {
    declared.push_back(false);
    in.fields([&](int order) { declared.back() = order == 1; });
  });
  return declared;
}

/// `min_value` and `max_value` take the place of the older `min` and `max`.
void readStatistics(Thrift& in, Chunk& chunk) {
  std::array<std::optional<std::string_view>, 7> fields;
  in.fields([&](int id) {
    if (id == 1 || id == 2 || id == 5 || id == 6) fields[id] = in.binary();
  });
  const auto choose = [&](const auto& older, const auto& newer) {
    chunk.boundsFollowFooter &= newer || !older;
    chunk.boundsAreSigned &= !newer || newer == older;
    return std::optional<std::string>(newer ? newer : older);
  };
  chunk.max = choose(fields[1], fields[5]);
  chunk.min = choose(fields[2], fields[6]);
}

/// Drops the bounds that prove nothing, and sums up the chunks of each column.
void weighChunks(RowGroup& group, std::span<const Ordering> orderings,
                 std::vector<TopColumn>& columns) {
  const auto isLong = [](const auto& bound) { return bound && bound->size() > 8; };
  for (TopColumn& column : columns) {
    for (size_t i = column.firstChunk; i < column.endChunk; ++i) {
      Chunk& chunk = group.chunks[i];
      const Ordering& order = orderings[i];
      const bool hasBounds = chunk.min || chunk.max;
      const bool isSound = order.isDefined && ((chunk.boundsFollowFooter && order.isDeclared) ||
                                               (chunk.boundsAreSigned && order.isSigned));
      column.bytes += chunk.bytes;
      column.summarisesFloats |= order.isFloat && (hasBounds || chunk.hasBloomFilter);
      column.hadUnsoundBounds |= hasBounds && !isSound;
      column.hasLongBounds |= isLong(chunk.min) || isLong(chunk.max);
      if (!isSound) chunk.min = chunk.max = std::nullopt;
    }
  }
}

template <typename Enum, typename... Enums>
bool isAmong(int64_t number, Enum first, Enums... others) {
  return number == static_cast<int64_t>(first) || ((number == static_cast<int64_t>(others)) || ...);
}

void readChunkMetadata(Thrift& in, Chunk& chunk) {
  bool known = true;
  bool hasRuns = false;
  bool hasBitPacked = false;
  int64_t dictionaryOffset = 0;
  in.fields([&](int id) {
    if (id == 2) {
      in.elements([&] {
        using enum PageEncoding;
        const int64_t encoding = in.integer();
        known &= isAmong(encoding, Plain, PlainDictionary, Runs, BitPacked, Deltas, DeltaLengths,
                         DeltaStrings, RunsDictionary, SplitBytes);
        hasRuns |= isAmong(encoding, Runs);
        hasBitPacked |= isAmong(encoding, BitPacked);
      });
    }
    if (id == 4) {
      const int64_t codec = in.integer();
      known &= isAmong(codec, Codec::None, Codec::Snappy, Codec::Gzip, Codec::Zstd, Codec::Lz4);
      chunk.codec = static_cast<Codec>(codec);
    }
    if (id == 5) chunk.slots = in.count();
    if (id == 6) chunk.plainBytes = in.count();
    if (id == 7) chunk.bytes = in.count();
    if (id == 9) chunk.offset = in.count();
    if (id == 11) dictionaryOffset = in.integer();
    if (id == 12) readStatistics(in, chunk);
    if (id == 14) chunk.hasBloomFilter = true;
  });
  // Some writers put 0 for a dictionary that does not exist.
  if (dictionaryOffset >= 4) chunk.offset = std::min<uint64_t>(chunk.offset, dictionaryOffset);
  // Bit packing is still listed for levels that take no bits; without runs, it holds real ones.
  chunk.decodable = known && chunk.slots <= kMostChunkRows && chunk.plainBytes <= kMostChunkBytes &&
                    (hasRuns || !hasBitPacked);
}

RowGroup readRowGroup(Thrift& in) {
  RowGroup group;
  in.fields([&](int groupField) {
    if (groupField == 3) group.rows = in.count();
    if (groupField != 1) return;
    in.elements([&] {
      Chunk& chunk = group.chunks.emplace_back();
      bool isElsewhere = false;
      in.fields([&](int id) {
        isElsewhere |= id == 8 || (id == 1 && !in.binary().empty());  // Encrypted; another file's.
        if (id == 3) readChunkMetadata(in, chunk);
      });
      if (isElsewhere) chunk = {};
    });
  });
  for (Chunk& chunk : group.chunks) chunk.decodable &= group.rows <= kMostChunkRows;
  return group;
}

[[noreturn]] void failSystemCall() { throw InputError(std::generic_category().message(errno)); }

}  // namespace

File::File(const Location& file) : remote_(file.remote) {
  if (remote_) {
    size_ = remote_->bytes();
    return;
  }
  descriptor_ = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) failSystemCall();
  size_ = static_cast<uint64_t>(std::max<off_t>(lseek(descriptor_, 0, SEEK_END), 0));
}

File::~File() {
  if (!remote_) close(descriptor_);
}

DeviceMemory File::read(uint64_t offset, uint64_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) damaged("it is cut off");
  DeviceMemory memory = allocateHost(bytes);
  read(offset, bytes, static_cast<char*>(memory.owner.get()));
  return memory;
}

void File::read(uint64_t offset, uint64_t bytes, char* to) const {
  if (remote_) {
    if (bytes == 0 || remote_->copyHeld(offset, bytes, to)) return;
    if (const std::scoped_lock lock(opening_); !request_) request_ = remote_->open();
    return request_(offset, bytes, to);
  }
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, to + done, bytes - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno != EINTR) failSystemCall();
    if (got == 0) damaged("it is cut off");
    done += std::max<ssize_t>(got, 0);
  }
}

uint64_t File::footerBytes() const {
  const DeviceMemory tail = read(size_ - kTailBytes, kTailBytes);
  if (!bytesOf(tail).ends_with("PAR1")) damaged("it is encrypted, or no Parquet file");
  return loadAt<uint32_t>(tail.owner.get());
}

Footer File::footer() const {
  const uint64_t length = footerBytes();
  const DeviceMemory metadata = read(size_ - kTailBytes - length, length);

  Footer footer;
  std::vector<Ordering> chunks;
  std::vector<bool> declared;
  Thrift in(bytesOf(metadata));
  in.fields([&](int id) {
    if (id == 2) chunks = readSchema(in, footer);
    if (id == 4) in.elements([&] { footer.groups.push_back(readRowGroup(in)); });
    if (id == 7) declared = readColumnOrders(in);
  });
  if (declared.size() == chunks.size()) {
    for (size_t i = 0; i < chunks.size(); ++i) chunks[i].isDeclared = declared[i];
  }
  uint64_t rows = 0;
  for (RowGroup& group : footer.groups) {
    if (group.chunks.size() != chunks.size()) {
      damaged("a row group does not have the schema's columns");
    }
    weighChunks(group, chunks, footer.columns);
    group.firstRow = rows;
    if (__builtin_add_overflow(rows, group.rows, &rows)) damaged("it claims too many rows");
  }
  std::erase_if(footer.groups, [](const RowGroup& group) { return group.rows == 0; });
  std::set<std::string> names;
  for (const TopColumn& column : footer.columns) names.insert(lowerCase(column.name));
  footer.namesRepeat = names.size() < footer.columns.size();
  return footer;
}

Int128 bigEndianInteger(std::string_view bytes) {
  UInt128 value = static_cast<int8_t>(bytes[0]) < 0 ? ~UInt128{0} : 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<Int128>(value);
}

Scalar boundOf(const Leaf& leaf, const std::optional<std::string>& bound) {
  if (!bound || leaf.type == TypeId::Uuid) return {};
  if (leaf.type.isString()) return *bound;
  const char* bytes = bound->data();
  if (leaf.type.isFloating()) {
    const size_t width = leaf.physical == Physical::Float ? 4 : 8;
    if (bound->size() != width) return {};
    const double value = width == 4 ? loadAt<float>(bytes) : loadAt<double>(bytes);
    return std::isnan(value) ? Scalar() : Scalar(value);
  }
  if (leaf.physical == Physical::Boolean && bound->size() == 1)
    return Int128{bytes[0] != 0 ? 1 : 0};
  const bool isShort = leaf.physical == Physical::Int32 && bound->size() == 4;
  if (isShort || (leaf.physical == Physical::Int64 && bound->size() == 8)) {
    if (leaf.type.isInteger() && leaf.type.range().min == 0) {
      return isShort ? Int128{loadAt<uint32_t>(bytes)} : Int128{loadAt<uint64_t>(bytes)};
    }
    int64_t value = isShort ? loadAt<int32_t>(bytes) : loadAt<int64_t>(bytes);
    return toMicros(value, leaf.unit) ? Scalar(Int128{value}) : Scalar();
  }
  if (leaf.physical == Physical::FixedBytes && bound->size() == leaf.fixedBytes) {
    return bigEndianInteger(*bound);
  }
  return {};
}

std::optional<Range> claimedRange(const Leaf& leaf, const Chunk& chunk) {
  const Scalar min = boundOf(leaf, chunk.min);
  const Scalar max = boundOf(leaf, chunk.max);
  if (!std::holds_alternative<Int128>(min) || !std::holds_alternative<Int128>(max)) return {};
  return Range{std::get<Int128>(min), std::get<Int128>(max)};
}

}  // namespace kiln::parquet
