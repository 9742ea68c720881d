#include "QueryEngine/Readers/Parquet/Pages.h"

#define ZLIB_CONST
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <utility>

#include "QueryEngine/Readers/Parquet/Snappy.h"
#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"

namespace kiln::parquet {
namespace {

constexpr uint64_t kShortHeaderBytes = 512;
constexpr uint64_t kLongHeaderBytes = 16384;

template <typename Enum>
Enum readEnum(Thrift& in) {
  return static_cast<Enum>(std::min<uint64_t>(in.count(), UINT8_MAX));
}

PageHeader takeHeader(std::string_view& bytes) {
  PageHeader header;
  Thrift in(bytes);
  in.fields([&](int part) {
    if (part == 1) header.kind = readEnum<PageKind>(in);
    if (part == 2) header.plainBytes = in.count();
    if (part == 3) header.storedBytes = in.count();
    if (part == 4) header.checksum = static_cast<uint32_t>(in.integer());
    if (part != 5 && part != 7 && part != 8) return;
    const bool isV2 = part == 8;
    in.fields([&](int id) {
      if (id == 1) header.count = in.count();
      if (id == (isV2 ? 4 : 2)) header.encoding = readEnum<PageEncoding>(in);
      if (part == 5 && id == 3) header.levelEncoding = readEnum<PageEncoding>(in);
      if (part == 5 && id == 4) header.repetitionEncoding = readEnum<PageEncoding>(in);
      if (isV2 && id == 5) header.levelBytes = in.count();
      if (isV2 && id == 6) header.repetitionBytes = in.count();
      if (isV2 && id == 7) header.compressed = in.flag();
    });
  });
  bytes = in.rest();
  if (header.plainBytes > INT32_MAX || header.storedBytes > INT32_MAX)
    damaged("a page is too long");
  return header;
}

std::string_view takeBody(std::string_view& chunk, const PageHeader& header) {
  const std::string_view body = takeBytes(chunk, header.storedBytes);
  if (header.checksum && *header.checksum != crc32(0, reinterpret_cast<const Bytef*>(body.data()),
                                                   static_cast<uInt>(body.size()))) {
    damaged("a page does not match its checksum, so the file is damaged; restore it from a copy");
  }
  return body;
}

/// A writer gives a checksum to all pages or to none, so the first header tells.
bool mayHaveChecksums(const File& file, const Chunk& chunk) {
  const DeviceMemory start = file.read(chunk.offset, std::min(chunk.bytes, kLongHeaderBytes));
  try {
    std::string_view bytes = bytesOf(start);
    return takeHeader(bytes).checksum.has_value();
  } catch (const InputError&) {
    return true;  // The header is longer.
  }
}

/// A page may be several gzip streams, one after another.
bool gunzip(std::string_view from, char* to, size_t bytes) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(from.data()),
                  .avail_in = static_cast<uInt>(from.size()),
                  .next_out = reinterpret_cast<Bytef*>(to),
                  .avail_out = static_cast<uInt>(bytes)};
  constexpr int kDetectHeader = 32;
  if (inflateInit2(&stream, MAX_WBITS + kDetectHeader) != Z_OK) return false;
  int status = inflate(&stream, Z_FINISH);
  while (status == Z_STREAM_END && stream.avail_out > 0 && inflateReset(&stream) == Z_OK) {
    status = inflate(&stream, Z_FINISH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END;
}

/// Eight values of up to 16 bits, each moved with its neighbouring bytes to a lane of its own.
template <unsigned Bits, unsigned... Byte>
void unpackInLanes(const char* from, uint32_t* to, std::integer_sequence<unsigned, Byte...>) {
  using Bytes [[gnu::vector_size(16)]] = char;
  using Lanes [[gnu::vector_size(32)]] = uint32_t;
  const auto packed = loadAt<Bytes>(from);
  const auto spread =
      __builtin_shufflevector(packed, packed, (Byte / 4 * Bits / 8 + Byte % 4) % 16 ...);
  Lanes lanes;
  std::memcpy(&lanes, &spread, sizeof lanes);
  lanes = lanes >> (Lanes{0, 1, 2, 3, 4, 5, 6, 7} * Bits % 8) & ((1U << Bits) - 1);
  std::memcpy(to, &lanes, sizeof lanes);
}

/// Unpacks `groups` times eight values. With `Bits` constant, so is each shift.
template <unsigned Bits>
void unpackGroups(const char* packed, size_t groups, uint32_t* values) {
  constexpr uint64_t kMask = (uint64_t{1} << Bits) - 1;
  vectorized([=] {
    for (size_t group = 0; group < groups; ++group) {
      const char* from = packed + group * Bits;
      uint32_t* to = values + group * 8;
      if constexpr (Bits <= 16) {
        unpackInLanes<Bits>(from, to, std::make_integer_sequence<unsigned, 32>());
      } else {
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; ++i) {
          to[i] = static_cast<uint32_t>(loadAt<uint64_t>(from + i * Bits / 8) >> (i * Bits % 8) &
                                        kMask);
        }
      }
    }
  });
}

constexpr auto kUnpackers = []<unsigned... Bits>(std::integer_sequence<unsigned, Bits...>) {
  return std::array{&unpackGroups<Bits>...};
}(std::make_integer_sequence<unsigned, 33>());

}  // namespace

DeviceMemory decompress(std::string_view from, Codec codec, size_t bytes) {
  DeviceMemory memory = allocateHost(bytes);
  auto* to = static_cast<char*>(memory.owner.get());
  bool isWhole = false;
  if (codec == Codec::Snappy) {
    isWhole = unsnappy(from, {to, bytes});
  } else if (codec == Codec::Zstd) {
    isWhole = ZSTD_decompress(to, bytes, from.data(), from.size()) == bytes;
  } else if (codec == Codec::Lz4) {
    isWhole = std::cmp_equal(LZ4_decompress_safe(from.data(), to, static_cast<int>(from.size()),
                                                 static_cast<int>(bytes)),
                             bytes);
  } else {
    isWhole = gunzip(from, to, bytes);
  }
  if (!isWhole) damaged("a page does not decompress");
  return memory;
}

Page takePage(std::string_view& chunk, Codec codec, const Leaf& leaf) {
  PageHeader header;
  Page page;
  while (!header.holdsValues()) {
    header = takeHeader(chunk);
    page.values = takeBody(chunk, header);
  }
  page.isDictionary = header.kind == PageKind::Dictionary;
  page.count = header.count;
  page.encoding = header.encoding;
  if (header.kind == PageKind::DataV2) {  // Its levels are not compressed.
    page.repetitions = takeBytes(page.values, header.repetitionBytes);
    page.levels = takeBytes(page.values, header.levelBytes);
    const uint64_t levelBytes = header.repetitionBytes + header.levelBytes;
    if (header.plainBytes < levelBytes) damaged("a page is shorter than its levels");
    header.plainBytes -= levelBytes;
  }
  if (codec != Codec::None && header.compressed && header.plainBytes > 0) {
    page.memory = decompress(page.values, codec, header.plainBytes);
    page.values = bytesOf(page.memory);
  }
  if (header.kind == PageKind::Data) {
    if (!header.hasKnownLevels(leaf)) damaged("a page has unknown levels");
    const auto takeLevels = [&] {
      return takeBytes(page.values, loadAt<uint32_t>(takeBytes(page.values, 4).data()));
    };
    if (leaf.repetition > 0) page.repetitions = takeLevels();
    if (leaf.definition > 0) page.levels = takeLevels();
  }
  return page;
}

std::vector<PagePlace> listPages(const File& file, const Chunk& chunk, uint64_t slots) {
  if (chunk.offset > file.size() || chunk.bytes > file.size() - chunk.offset)
    damaged("it is cut off");
  std::vector<PagePlace> pages;
  std::array<char, kLongHeaderBytes> buffer;
  for (uint64_t next = 0; slots > 0;) {
    const auto readHeader = [&](uint64_t most) {
      std::string_view bytes(buffer.data(), std::min(most, chunk.bytes - next));
      file.read(chunk.offset + next, bytes.size(), buffer.data());
      const PageHeader header = takeHeader(bytes);
      return PagePlace{header, next + (bytes.data() - buffer.data())};
    };
    PagePlace page;
    try {
      page = readHeader(kShortHeaderBytes);
    } catch (const InputError&) {
      page = readHeader(kLongHeaderBytes);
    }
    next = page.body + page.storedBytes;
    if (next > chunk.bytes) damaged("a page is cut off");
    if (!page.holdsValues()) continue;
    pages.push_back(page);
    if (page.kind == PageKind::Dictionary) continue;
    if (page.count > slots) damaged("a column has more rows than its row group");
    slots -= page.count;
  }
  return pages;
}

void checkChecksums(const File& file, const TopColumn& column, std::span<const RowGroup> groups,
                    const StopToken& stop) {
  for (const RowGroup& group : groups) {
    for (size_t i = column.firstChunk; i < column.endChunk; ++i) {
      stop.check();
      const Chunk& chunk = group.chunks[i];
      if (!mayHaveChecksums(file, chunk)) return;
      const DeviceMemory stored = file.read(chunk.offset, chunk.bytes);
      for (std::string_view pages = bytesOf(stored); !pages.empty();) {
        const PageHeader header = takeHeader(pages);
        takeBody(pages, header);
      }
    }
  }
}

void decodeRuns(std::string_view bytes, unsigned bits, std::span<uint32_t> values) {
  if (bits >= kUnpackers.size()) damaged("a page's codes are too wide");
  while (!values.empty()) {
    const uint64_t header = takeVarint(bytes);
    const uint64_t length = std::min<uint64_t>(header >> 1, values.size());
    if ((header & 1) == 0) {
      uint32_t value = 0;
      const std::string_view stored = takeBytes(bytes, (bits + 7) / 8);
      std::memcpy(&value, stored.data(), stored.size());
      std::fill_n(values.begin(), length, value);
      values = values.subspan(length);
      continue;
    }
    // The last run may be padded, or may end with its last value.
    const size_t count = std::min<size_t>(8 * length, values.size());
    const char* packed = takeBytes(bytes, (count * bits + 7) / 8).data();
    kUnpackers[bits](packed, count / 8, values.data());
    if (count % 8 != 0) {
      std::array<uint32_t, 8> last{};
      kUnpackers[bits](packed + count / 8 * bits, 1, last.data());
      std::copy_n(last.begin(), count % 8, values.data() + count / 8 * 8);
    }
    values = values.subspan(count);
  }
}

bool startsWithRun(std::string_view bytes, uint8_t level, uint64_t count) {
  const uint64_t header = takeVarint(bytes);
  return (header & 1) == 0 && header >> 1 >= count && bytes.starts_with(static_cast<char>(level));
}

}  // namespace kiln::parquet
