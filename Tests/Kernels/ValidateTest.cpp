#include <sys/mman.h>

#include <thread>

#include "Tests/Device/Fixtures.h"
#include "kiln/kernels/Touch.h"
#include "kiln/kernels/Validate.h"

namespace kiln::device {
namespace {

using namespace std::chrono_literals;
using Kind = DataPattern::Kind;

template <typename Condition>
bool eventually(Condition condition) {
  const auto end = std::chrono::steady_clock::now() + 60s;
  while (!condition() && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(1ms);
  return condition();
}

void spoil(const Buffer& data, size_t offset, const DataPattern& pattern, uint64_t generation) {
  const uint8_t wrong = pattern.byteAt(offset, generation) ^ 0x80;
  data.write(offset, &wrong, 1);
}

class Validating : public TargetFixture {
 protected:
  static constexpr size_t kChunk = 4096;

  static Buffer zeroMarkers(size_t chunks) {
    Buffer markers = Buffer::allocate(target(), chunks * sizeof(uint64_t));
    markers.write(std::vector<uint64_t>(chunks));
    return markers;
  }
  static void mark(const Stream& stream, const Buffer& markers, size_t chunk, uint64_t generation) {
    stream.upload(markers.slice(chunk * sizeof(uint64_t), sizeof(uint64_t)), &generation);
  }
};

TEST(DataPatterns, AreWhatTheHeaderSays) {
  EXPECT_EQ((DataPattern{Kind::Constant, 7}.wordAt(100, 2)), 9U);
  EXPECT_EQ((DataPattern{Kind::Counting, 7}.wordAt(100, 2)), 109U);
  EXPECT_EQ((DataPattern{Kind::Constant, 0x0302}.byteAt(9)), 3);
  EXPECT_NE(DataPattern{}.wordAt(1, 0), DataPattern{}.wordAt(0, 1));
}

TEST_P(Validating, FillWritesThePatternAtAnyAlignment) {
  const Stream stream = target().defaultStream();
  for (const Kind kind : {Kind::Constant, Kind::Counting, Kind::Random}) {
    const DataPattern pattern{kind, 0x1122334455667788};
    Validator validator(target(), pattern);
    for (const auto& [shift, offset] : {std::pair(0, 0), {5, 21}, {3, 0}}) {
      const Buffer memory = Buffer::allocate(target(), 10'100);
      stream.fill(memory, 0);
      validator.fill(stream, memory.slice(shift, 10'007), offset, 3);
      std::vector<uint8_t> expected(memory.size());
      for (size_t i = 0; i < 10'007; ++i) expected[shift + i] = pattern.byteAt(offset + i, 3);
      EXPECT_TRUE(memory.read<uint8_t>() == expected) << shift;
    }
  }
}

TEST_P(Validating, CountsWrongBytesAndNamesTheFirst) {
  const Stream stream = target().defaultStream();
  const DataPattern pattern{Kind::Random, 5};
  Validator validator(target(), pattern);
  for (const size_t shift : {0, 1}) {
    const Buffer data = Buffer::allocate(target(), 3'000'011 + shift).slice(shift);
    validator.fill(stream, data);
    ValidationReport report = validator.check(stream, data);
    EXPECT_EQ(report.chunks, 3U);
    EXPECT_EQ(report.bytes, data.size());
    EXPECT_EQ(report.errors, 0U);
    EXPECT_FALSE(report.firstMismatch);

    for (const size_t offset : {3'000'010, 2'999'999, 1'234'571, 1'234'572}) {
      spoil(data, offset, pattern, 0);
    }
    report = validator.check(stream, data);
    EXPECT_EQ(report.errors, 4U);
    ASSERT_TRUE(report.firstMismatch);
    EXPECT_EQ(report.firstMismatch->offset, 1'234'571U);
    EXPECT_EQ(report.firstMismatch->expected, pattern.byteAt(1'234'571));
    EXPECT_EQ(report.firstMismatch->actual, pattern.byteAt(1'234'571) ^ 0x80);
  }
}

TEST_P(Validating, ChecksOnlyReadyChunksOnceForEachGeneration) {
  const DataPattern pattern{Kind::Counting, 1};
  Validator validator(target(), pattern, {.chunkBytes = kChunk});
  const Stream stream = target().defaultStream();
  const Buffer data = Buffer::allocate(target(), 3 * kChunk + 100);
  const Buffer markers = zeroMarkers(4);
  validator.fill(stream, data, 0, 1);
  spoil(data, 10, pattern, 1);
  spoil(data, 2 * kChunk + 9, pattern, 1);
  validator.start(data, markers);
  EXPECT_ERROR(validator.start(data, markers), InputError, "running");
  for (const size_t chunk : {1, 3}) mark(stream, markers, chunk, 1);
  ASSERT_TRUE(eventually([&] { return validator.report().chunks == 2; }));
  EXPECT_EQ(validator.report().errors, 0U);

  mark(stream, markers, 2, 1);
  stream.synchronize();
  const ValidationReport report = validator.stop();
  EXPECT_EQ(report.chunks, 3U);
  EXPECT_EQ(report.bytes, 2 * kChunk + 100);
  EXPECT_EQ(report.errors, 1U);
  EXPECT_EQ(report.firstMismatch.value().offset, 2 * kChunk + 9);
  EXPECT_EQ(report.races + report.staleRetries, 0U);
}

TEST_P(Validating, LateDataIsAStaleRetryAndAnOverwriteARace) {
  Validator validator(target(), {}, {.chunkBytes = kChunk, .retries = 1'000'000});
  const Stream stream = target().defaultStream();
  const Buffer data = Buffer::allocate(target(), 3 * kChunk);
  const Buffer markers = zeroMarkers(3);
  validator.fill(stream, data, 0, 1);
  markers.write(std::vector<uint64_t>{2, 2, 1});  // Two markers overtake their data.
  validator.start(data, markers);
  ASSERT_TRUE(eventually([&] { return validator.report().chunks == 1; }));

  validator.fill(stream, data.slice(0, kChunk), 0, 2);
  validator.fill(stream, data.slice(kChunk, kChunk), kChunk, 3);
  mark(stream, markers, 1, 3);
  stream.synchronize();
  const ValidationReport report = validator.stop();
  EXPECT_EQ(report.chunks, 3U);
  EXPECT_EQ(report.errors, 0U);
  EXPECT_GE(report.staleRetries, 1U);
  EXPECT_EQ(report.races, 1U);
}

TEST_P(Validating, AWriterThatNeverWaitsCausesNoError) {
  constexpr size_t kChunks = 4;
  Validator validator(target(), {}, {.chunkBytes = 16 * kChunk, .pause = 1us});
  const Stream writer(target());
  const Buffer data = Buffer::allocate(target(), kChunks * 16 * kChunk);
  const Buffer markers = zeroMarkers(kChunks);
  validator.start(data, markers);
  for (uint64_t generation = 1; generation <= 200; ++generation) {
    for (size_t chunk = 0; chunk < kChunks; ++chunk) {
      const size_t offset = chunk * 16 * kChunk;
      mark(writer, markers, chunk, 0);
      validator.fill(writer, data.slice(offset, 16 * kChunk), offset, generation);
      mark(writer, markers, chunk, generation);
    }
  }
  writer.synchronize();
  const ValidationReport report = validator.stop();
  EXPECT_GE(report.chunks, kChunks);
  EXPECT_EQ(report.errors, 0U);
}

TEST_P(Validating, SeveralWritersAreToldApartByTheirIds) {
  Validator validator(target(), {}, {.chunkBytes = kChunk});
  const Stream stream = target().defaultStream();
  for (const uint64_t writer : {70, 9}) {
    const Buffer data = Buffer::allocate(target(), 2 * kChunk);
    const Buffer markers = zeroMarkers(2);
    validator.start(data, markers, writer);
    EXPECT_ERROR(validator.start(data, markers, writer), InputError, "running already");
    validator.fill(stream, data, 0, 1);
    if (writer == 70) stream.fill(data.slice(5, 1), ~DataPattern().byteAt(5, 1));
    mark(stream, markers, 0, 1);
    if (writer == 9) mark(stream, markers, 1, 1);
    stream.synchronize();
  }
  const ValidationReport all = validator.stop();
  EXPECT_EQ(all.chunks, 3U);
  EXPECT_EQ(all.firstMismatch.value().writer, 70U);
  EXPECT_EQ(validator.report(70).errors, 1U);
  EXPECT_EQ(validator.report(9).errors, 0U);
  EXPECT_EQ(validator.report(9).chunks, 2U);
  EXPECT_ERROR(validator.report(0), InputError, "no writer 0");
}

TEST_P(Validating, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(Validator(target(), {}, {.chunkBytes = 0}), InputError, "chunk");
  Validator validator(target(), {}, {.chunkBytes = kChunk});
  EXPECT_ERROR(validator.start(Buffer::allocate(target(), kChunk + 1), zeroMarkers(1)), InputError,
               "16 bytes of markers");
  EXPECT_EQ(validator.stop().chunks, 0U);
  if (!onGpu()) return;
  EXPECT_ERROR(
      validator.check(Stream(target()), Buffer::allocate(target(), kChunk, MemoryKind::Host)),
      InputError, "cannot address host memory");
}

ON_BOTH_TARGETS(Validating);

using Touching = TargetFixture;

TEST(TouchingHostPages, MapsEachPageOfTheBufferAndNoOther) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  constexpr size_t kPages = 40;
  for (const bool write : {true, false}) {
    void* memory =
        mmap(nullptr, kPages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, kPages * page, MADV_NOHUGEPAGE);
    const Buffer all = Buffer::view(Device::cpu(), memory, kPages * page);
    PageToucher(all.slice(3 * page - 1, 34 * page + 2), {.pageBytes = page, .write = write})
        .touch(Device::cpu().defaultStream());
    std::vector<unsigned char> mapped(kPages);
    ASSERT_EQ(mincore(memory, kPages * page, mapped.data()), 0);
    for (size_t i = 0; i < kPages; ++i) EXPECT_EQ(mapped[i] & 1, i >= 2 && i <= 37) << i;
    munmap(memory, kPages * page);
  }
}

TEST_P(Touching, RunsUntilStoppedBesideOtherWorkAndChangesNothing) {
  const std::vector<int> values = countFrom(1, 300'000);
  const Buffer buffer = bufferOf(target(), values, MemoryKind::Managed);
  PageToucher toucher(buffer.slice(1), {.pageBytes = 64});
  toucher.start();
  EXPECT_ERROR(toucher.start(), InputError, "running");
  EXPECT_TRUE(eventually([&] { return toucher.passes() >= 3; }));
  Validator other(target(), {});  // On a GPU, loading its kernel needs a gap between launches.
  const Buffer scratch = Buffer::allocate(target(), 4096);
  other.fill(target().defaultStream(), scratch);
  EXPECT_EQ(other.check(target().defaultStream(), scratch).errors, 0U);
  toucher.stop();
  EXPECT_TRUE(buffer.read<int>() == values);
  EXPECT_ERROR(PageToucher(buffer, {.pageBytes = 1000}), InputError, "power of two");
}

ON_BOTH_TARGETS(Touching);

}  // namespace
}  // namespace kiln::device
