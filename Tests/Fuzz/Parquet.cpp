#include "QueryEngine/Readers/Parquet/NestDecoder.h"
#include "QueryEngine/Readers/Parquet/OnDevice/PageRound.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "Shared/Forced.h"
#include "Shared/Log.h"
#include "Tests/Fuzz/Parsers.h"
#include "Tools/Results/Strings.h"

namespace kiln::fuzz {
namespace {

using namespace parquet;

/// Writes a small file with each of these options in turn.
void forEachExample(const std::string& path, std::initializer_list<const char*> options,
                    FunctionRef<void()> visit) {
  Frontend writer("", 1);
  for (const char* each : options) {
    writer.run(
        Statement(concat(
            "COPY (SELECT nullif(i * i, 9) AS i, i % 3 * 100 AS few, i / 3 AS x, "
            "'é' || i * 7919 AS s, 'a' || i % 2 AS kind, i % 5 = 0 AS b, "
            "i::DECIMAL(30, 2) AS d, md5(s)::UUID AS u, MAP {kind: few} AS m, "
            "[{'n': nullif(n, 1), 't': [s]} FOR n IN range(i % 3)] AS l FROM range(70) r(i)) TO ",
            quoteString(path), " (COMPRESSION ", each, ')')),
        StopToken());
    visit();
  }
}

/// Whatever a footer claims, a chunk that decodes has its group's rows. Kernels give the same, or
/// none.
void decodeChunks(const Location& path) {
  static const auto kCpu = openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1), 1 << 28);
  const File file(path);
  const Footer footer = file.footer();
  const StopToken never;
  const LoadContext workers{kCpu->threadPool(), never, nullptr, kCpu.get()};
  for (const RowGroup& group : footer.groups) {
    for (const Element& leaf : footer.elements) {
      if (leaf.type.id() == TypeId::Other || group.rows - 1 >= 100'000) continue;
      const bool isNested = leaf.type.isNested();
      const Nest nest(leaf, LeafChoice(countLeaves(leaf.type), true));
      // Runs can truly make millions of rows from a few bytes, which only takes long.
      const auto isQuick = [&](const Leaf* each) {
        return group.chunks[each->chunk].decodable && slotsOf(*each, group) < 100'000;
      };
      if (nest.leaves.empty() || !std::ranges::all_of(nest.leaves, isQuick)) continue;
      const Chunk& chunk = group.chunks[nest.leaves[0]->chunk];
      const std::optional<Range> claimed = isNested ? std::nullopt : claimedRange(leaf, chunk);
      force("device_loads");
      const GroupToLoad all{&path, &leaf, isNested ? &nest : nullptr, &group, 0};
      const ColumnPtr built = loadChunks(
          {.type = leaf.type, .rows = group.rows, .claimed = claimed}, {}, {&all, 1}, workers);
      force("");

      DecoderScratch scratch;
      SegmentArena arena;
      ColumnDraft draft(1, group.rows, {claimed, chunk.plainBytes}, workers);
      const GroupRows rows{&group, 0, group.rows};
      auto segments =
          isNested ? decodeNest(file, leaf.type, nest, rows, scratch, {arena, &draft, 0}, never)
                   : decodeChunk(file, leaf, rows, scratch, {arena, &draft, 0}, never);
      if (leaf.type.isString()) draft.strings.add(0, segments);
      const ColumnPtr decoded = buildColumn(leaf.type, std::move(segments), workers, &draft);
      KILN_CHECK(decoded->rows() == group.rows);
      if (!built) continue;
      built->evict(*kCpu);
      for (uint64_t row = 0; row < group.rows; ++row) {
        KILN_CHECK(toString(built->at(row), leaf.type) == toString(decoded->at(row), leaf.type));
      }
    }
  }
}

template <typename Kernel>
void runOnPage(const kernels::StoredPages& page) {
  if constexpr (lanes::HasShared<Kernel>) {
    typename Kernel::Shared shared;
    Kernel{page}(0, shared);
  } else {
    Kernel{page}(0);
  }
}

/// The input is a codec, two bytes of size, and a page. Its buffers have little padding, so that a
/// sanitizer sees a kernel leave them.
void decompressPage(const std::string& input) {
  constexpr size_t kPaddingBytes = 64;
  if (input.size() < 3) return;
  const auto codec = static_cast<Codec>(input[0]);
  const size_t size = loadAt<uint16_t>(input.data() + 1);
  const std::string_view body = std::string_view(input).substr(3);
  std::vector<uint8_t> stored(body.begin(), body.end());
  stored.resize(body.size() + kPaddingBytes);
  std::vector<uint8_t> plain(size + 8, 0xA5);
  const kernels::StoredPage page{{stored.data(), static_cast<uint32_t>(body.size())},
                                 plain.data(),
                                 static_cast<uint32_t>(size)};
  uint32_t failed = 0;
  const std::map<Codec, void (*)(const kernels::StoredPages&)> all{
      {Codec::Snappy, runOnPage<kernels::SnappyPages>},
      {Codec::Gzip, runOnPage<kernels::GzipPages>},
      {Codec::Zstd, runOnPage<kernels::ZstdPages>},
      {Codec::Lz4, runOnPage<kernels::Lz4Pages>}};
  if (!all.contains(codec)) return;
  all.at(codec)({&page, &failed});
  KILN_CHECK(loadAt<uint64_t>(&plain[size]) == 0xA5A5A5A5A5A5A5A5);
  if (failed != 0) return;
  const DeviceMemory expected =
      decompress({reinterpret_cast<const char*>(stored.data()), body.size()}, codec, size);
  KILN_CHECK(std::memcmp(plain.data(), expected.owner.get(), size) == 0);
}

}  // namespace

Parser parquetFiles(const ScratchFolder& folder) {
  const std::string path = folder / "file.parquet";
  Parser parser{"parquet", {}, [path](const std::string& bytes) {
                  save(path, bytes);
                  decodeChunks(path);
                }};
  forEachExample(path, {"uncompressed", "uncompressed, PARQUET_VERSION v2", "snappy", "lz4_raw"},
                 [&] { parser.examples.push_back(tools::readFile(path)); });
  return parser;
}

Parser compressedPages(const ScratchFolder& folder) {
  const std::string path = folder / "pages.parquet";
  Parser parser{"pages", {}, decompressPage};
  forEachExample(path, {"snappy", "gzip", "zstd", "zstd, COMPRESSION_LEVEL 19", "lz4_raw"}, [&] {
    const File file(path);
    const RowGroup group = file.footer().groups.at(0);
    for (const Chunk& chunk : group.chunks) {
      const PagePlace page = listPages(file, chunk, chunk.slots).at(0);
      const std::string head{static_cast<char>(chunk.codec), static_cast<char>(page.plainBytes),
                             static_cast<char>(page.plainBytes >> 8)};
      parser.examples.push_back(
          concat(head, bytesOf(file.read(chunk.offset + page.body, page.storedBytes))));
    }
  });
  return parser;
}

}  // namespace kiln::fuzz
