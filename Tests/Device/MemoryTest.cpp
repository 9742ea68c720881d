#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <future>

#include "CudaMgr/Host/HostPool.h"
#include "Tests/Device/Fixtures.h"
#include "kiln/device/Sharing.h"
#include "kiln/device/VirtualMemory.h"

namespace kiln::device {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr size_t kMiB = 1 << 20;
constexpr MemoryKind kKinds[] = {MemoryKind::Device, MemoryKind::Pooled,     MemoryKind::Managed,
                                 MemoryKind::Pinned, MemoryKind::Registered, MemoryKind::Host};

void* addressOf(const Buffer& buffer) {
  return buffer.hostCanAddress() ? buffer.hostPointer()
                                 : reinterpret_cast<void*>(buffer.deviceAddress());
}

using Buffers = TargetFixture;
ON_BOTH_TARGETS(Buffers);

TEST_P(Buffers, CopyBetweenAllKinds) {
  for (const size_t count : {3, 200'001}) {
    for (const MemoryKind from : kKinds) {
      const auto values = countFrom(static_cast<int>(from), count);
      const Buffer source = bufferOf(target(), values, from);
      for (const MemoryKind to : kKinds) {
        const Buffer sink = Buffer::allocate(target(), source.size(), to);
        copy(sink, source);
        EXPECT_TRUE(sink.read<int>() == values) << toString(from) << " to " << toString(to);
      }
    }
  }
}

TEST_P(Buffers, EveryKindIsAlignedFillsAndMayBeEmpty) {
  const Stream stream(target());
  for (const MemoryKind kind : kKinds) {
    const Buffer buffer = Buffer::allocate(target(), 5, kind);
    EXPECT_EQ(buffer.kind(), onGpu() ? kind : MemoryKind::Host);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(addressOf(buffer)) % 256, 0U) << toString(kind);
    stream.fill(buffer, 1);
    stream.fill(buffer.slice(1, 3), 2);
    stream.synchronize();
    EXPECT_THAT(buffer.read<char>(), ElementsAre(1, 2, 2, 2, 1)) << toString(kind);
    EXPECT_TRUE(Buffer::allocate(target(), 0, kind).read<char>().empty());
  }
}

TEST_P(Buffers, SlicesKeepTheirOwnerAndAreCounted) {
  const auto inUse = [] {
    return target().memoryUse().deviceBytes + target().memoryUse().hostBytes;
  };
  const uint64_t before = inUse();
  Buffer part = bufferOf(target(), countFrom(0, 1000)).slice(40).slice(4, 8);
  EXPECT_EQ(inUse(), before + 4000);
  EXPECT_THAT(part.read<int>(), ElementsAre(11, 12));
  part = {};
  EXPECT_EQ(inUse(), before);
  EXPECT_GE(target().memoryUse().peakDeviceBytes + target().memoryUse().peakHostBytes, 4000U);
}

TEST_P(Buffers, RefuseWhatIsOutOfRange) {
  const Buffer buffer = Buffer::allocate(target(), 16);
  EXPECT_ERROR(buffer.slice(8, 9), InputError, "out of range");
  EXPECT_ERROR(buffer.slice(17), InputError, "out of range");
  EXPECT_ERROR(buffer.slice(8, SIZE_MAX), InputError, "out of range");
  EXPECT_ERROR(buffer.write(countFrom(0, 5)), InputError, "out of range");
  EXPECT_ERROR(copy(buffer.slice(0, 4), buffer.slice(8)), InputError, "8 bytes to a buffer of 4");
  EXPECT_ERROR(copy(buffer.slice(0, 8), buffer.slice(4, 8)), InputError, "overlap");
  EXPECT_ERROR(Buffer::allocate(target(), SIZE_MAX), InputError, "out of range");
  EXPECT_ERROR(Buffer::allocate(target(), size_t{1} << 44, MemoryKind::Device), OutOfMemoryError,
               "16.0 TiB");
  EXPECT_ERROR(Buffer().deviceAddress(), InputError, "no memory");
}

TEST_P(Buffers, WriterAndReaderActAsAFile) {
  const auto values = countFrom(0, 200'000);
  const Buffer buffer = Buffer::allocate(target(), values.size() * 4);
  {
    BufferWriter writer(buffer);
    for (size_t i = 0; i < 10; ++i) writer.write(&values[i], 4);
    writer.write(&values[10], buffer.size() - 44);
    EXPECT_ERROR(writer.write(values.data(), 5), InputError, "out of range");
    writer.write(&values.back(), 4);
    writer.seek(4);
    writer.write(&values[9], 4);
  }
  BufferReader reader(buffer);
  EXPECT_THAT(reader.readSlice(12).read<int>(), ElementsAre(0, 9, 2));
  reader.seek(buffer.size() - 8);
  int last[3] = {};
  EXPECT_EQ(reader.read(last, sizeof(last)), 8U);
  EXPECT_THAT(last, ElementsAre(199'998, 199'999, 0));
  EXPECT_EQ(reader.read(last, 1), 0U);
  EXPECT_ERROR(reader.seek(buffer.size() + 1), InputError, "out of range");
}

TEST_P(Buffers, ViewsShareForeignMemoryAndKeepItsOwner) {
  auto original = std::make_shared<Buffer>(bufferOf(target(), {1, 2, 3}));
  const Buffer view = Buffer::view(target(), addressOf(original->slice(4)), 8, original);
  EXPECT_EQ(view.kind(), original->kind());
  original.reset();
  EXPECT_THAT(view.read<int>(), ElementsAre(2, 3));
  EXPECT_ERROR(Buffer::view(target(), nullptr, 1), InputError, "null");
}

using Streams = TargetFixture;
ON_BOTH_TARGETS(Streams);

TEST_P(Streams, UploadsMayBeReusedAtOnce) {
  const Stream stream(target());
  const Buffer buffer = Buffer::allocate(stream, 4 * kMiB);
  std::vector<int> piece(1024);
  for (int i = 0; i < 1024; ++i) {
    std::ranges::fill(piece, i);
    stream.upload(buffer.slice(i * 4096, 4096), piece.data());
  }
  std::vector<int> all(kMiB);
  stream.download(all.data(), buffer);
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(all[i * 1025], i);
}

TEST_P(Streams, HostTasksRunInOrderAndTheirErrorsSurfaceOnce) {
  const Stream stream(target());
  const Buffer pinned = Buffer::allocate(target(), 1, MemoryKind::Pinned);
  char seen = 0;
  stream.fill(pinned, 42);
  stream.enqueue([&seen, byte = pinned.hostSpan<char>()] { seen = byte[0]; });
  stream.enqueue([] { throw ExecutionError("from the task"); });
  EXPECT_ERROR(stream.synchronize(), ExecutionError, "from the task");
  EXPECT_EQ(seen, 42);
  EXPECT_NO_THROW(stream.synchronize());
}

TEST_P(Streams, ClockNeedsAStart) {
  DeviceClock clock{Stream(target())};
  EXPECT_ERROR(clock.stop(), InputError, "not started");
  clock.start();
  EXPECT_GE(clock.stop(), 0);
}

using RunningStreams = TargetFixture;
ON_BOTH_TARGETS(RunningStreams);

TEST_P(RunningStreams, OneWaitsForAnotherOfAnyDevice) {
  const Stream held(Device::cpu());
  const Stream first(target());
  const Stream second(target());
  const Buffer source = bufferOf(target(), {0});
  const Buffer sink = bufferOf(target(), {0});
  std::promise<void> gate;
  held.enqueue([opened = gate.get_future().share()] { opened.wait(); });
  first.wait(held);
  first.fill(source, 1);
  second.wait(first);
  second.copy(sink, source);
  const Event done = second.record();
  EXPECT_FALSE(done.ready());
  EXPECT_FALSE(second.idle());
  gate.set_value();
  done.synchronize();
  EXPECT_TRUE(done.ready());
  EXPECT_THAT(sink.read<int>(), ElementsAre(0x01010101));
}

TEST(HostPool, RepeatedWorkTakesNoPageFault) {
  const auto work = [] {
    for (const size_t bytes : {size_t{300'000}, 40 * kMiB + 1}) {
      std::memset(Buffer::allocate(Device::cpu(), bytes).hostPointer(), 1, bytes);
    }
  };
  work();
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_THREAD, &before);
  work();
  getrusage(RUSAGE_THREAD, &after);
  EXPECT_LT(after.ru_minflt - before.ru_minflt, 10);  // A fresh mapping takes 20 at the least.
  EXPECT_GT(HostPool::instance().cachedBytes(), 40 * kMiB);
  Device::cpu().trimPool();
  EXPECT_EQ(HostPool::instance().cachedBytes(), 0U);
}

using GpuMemory = GpuFixture;

TEST_F(GpuMemory, PointersTellTheirKindAndDevice) {
  for (const MemoryKind kind : kKinds) {
    const Buffer buffer = Buffer::allocate(gpu(), 4096, kind);
    const PointerInfo info = describePointer(addressOf(buffer.slice(100)));
    EXPECT_EQ(toString(info.kind), toString(kind));
    EXPECT_EQ(info.gpu, kind == MemoryKind::Host ? -1 : 0) << toString(kind);
  }
}

TEST_F(GpuMemory, SaysWhatCannotAddressIt) {
  const Buffer plain = Buffer::allocate(gpu(), 4096, MemoryKind::Device);
  EXPECT_ERROR(plain.hostPointer(), InputError, "host cannot address");
  EXPECT_ERROR(Buffer::allocate(gpu(), 1, MemoryKind::Host).deviceAddress(), InputError,
               "register");
  EXPECT_ERROR(Buffer::view(gpu(), addressOf(plain), 64 * kMiB), InputError, "out of range");
  EXPECT_ERROR(Stream(Device::cpu()).fill(plain, 0), InputError, "host cannot address");
}

TEST_F(GpuMemory, RegistrationEndsWithItsBuffer) {
  std::vector<int> values = countFrom(0, 5000);
  {
    const Buffer registered = Buffer::registerHost(gpu(), values.data(), 20'000);
    EXPECT_ERROR(Buffer::registerHost(gpu(), values.data(), 20'000), InputError, "already");
    gpu().defaultStream().fill(registered, 0);
  }
  EXPECT_THAT(values, Each(0));
  EXPECT_EQ(describePointer(values.data()).kind, MemoryKind::Host);
}

TEST_F(GpuMemory, ABufferGrowsInPlace) {
  const uint64_t before = gpu().memoryUse().deviceBytes;
  {
    GrowableBuffer growing(gpu(), 1024 * kMiB);
    growing.grow(8);
    const Buffer early = growing.buffer();
    early.write(countFrom(1, 2));
    growing.grow(5 * kMiB);
    growing.grow(1);
    ASSERT_EQ(growing.buffer().size(), 5 * kMiB);
    EXPECT_EQ(growing.buffer().deviceAddress(), early.deviceAddress());
    const auto rest = countFrom(3, 5 * kMiB / 4 - 2);
    growing.buffer().slice(8).write(rest);
    EXPECT_TRUE(growing.buffer().read<int>() == countFrom(1, 5 * kMiB / 4));
    EXPECT_LT(gpu().memoryUse().deviceBytes - before, 64 * kMiB);
    EXPECT_ERROR(growing.grow(1025 * kMiB), InputError, "out of range");
  }
  EXPECT_EQ(gpu().memoryUse().deviceBytes, before);
}

TEST_F(GpuMemory, AStripedRangeIsOneBuffer) {
  const std::vector<Device> owners = stripePeers(gpu());
  const auto values = countFrom(0, 3 * stripeGranularity(owners) / 4 + 1);
  const Buffer striped = allocateStriped(owners, values.size() * 4, {.stripeBytes = 1});
  striped.write(values);
  EXPECT_TRUE(striped.read<int>() == values);
  EXPECT_ERROR(allocateStriped({}, 1), InputError, "at least one");
  EXPECT_ERROR(GrowableBuffer(Device::cpu(), 1), UnsupportedError, "virtual memory");
  EXPECT_ERROR(IpcHandle::of(striped), UnsupportedError, "plain allocations");
}

using Sharing = GpuFixture;

/// A death test starts this program anew, so the handle travels in the environment, in hex.
class Mailbox {
 public:
  static bool isFull() { return std::getenv(kName) != nullptr; }
  static void clear() { unsetenv(kName); }
  static std::string toHex(std::string_view bytes) {
    std::string text;
    for (const unsigned char byte : bytes) text += {char('a' + byte / 16), char('a' + byte % 16)};
    return text;
  }
  static void put(const std::string& hex) { setenv(kName, hex.c_str(), 1); }
  static IpcHandle take() {
    std::string bytes;
    for (const char* c = std::getenv(kName); *c != 0; c += 2) {
      bytes += static_cast<char>((c[0] - 'a') * 16 + (c[1] - 'a'));
    }
    return IpcHandle::parse(bytes);
  }

 private:
  static constexpr const char* kName = "KILN_TEST_IPC_HANDLE";
};

TEST_F(Sharing, AnotherProcessReadsAndWritesASlice) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Buffer neighbour = bufferOf(gpu(), {0}, MemoryKind::Device);
  const Buffer buffer = bufferOf(gpu(), {1, 2, 3, 4}, MemoryKind::Device);
  if (!Mailbox::isFull())
    Mailbox::put(Mailbox::toHex(IpcHandle::of(buffer.slice(4, 8)).serialize()));
  const auto importer = [] {
    const bool readBack = Mailbox::take().open().read<int>() == std::vector{2, 3};
    Mailbox::take().open().write(std::vector{20, 30});
    std::exit(readBack ? 0 : 1);
  };
  EXPECT_EXIT(importer(), testing::ExitedWithCode(0), "");
  EXPECT_THAT(buffer.read<int>(), ElementsAre(1, 20, 30, 4));
  EXPECT_ERROR(Mailbox::take().open(), InputError, "This process made");
  Mailbox::clear();
}

TEST_F(Sharing, TheHandleOfAProcessThatEndedIsStale) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exporter = [] {
    const Buffer buffer = Buffer::allocate(gpu(), 16, MemoryKind::Device);
    std::fprintf(stderr, "<%s>", Mailbox::toHex(IpcHandle::of(buffer).serialize()).c_str());
    std::exit(0);
  };
  const auto keep = [](const std::string& output) {
    const size_t start = output.rfind('<') + 1;
    Mailbox::put(output.substr(start, output.rfind('>') - start));
    return true;
  };
  ASSERT_EXIT(exporter(), testing::ExitedWithCode(0),
              testing::Matcher<const std::string&>(testing::Truly(keep)));
  EXPECT_ERROR(Mailbox::take().open(), InputError, "stale");
  Mailbox::clear();
}

TEST_F(Sharing, DamagedHandlesAndOtherKindsAreRefused) {
  const Buffer buffer = Buffer::allocate(gpu(), 16, MemoryKind::Device);
  const std::string bytes = IpcHandle::of(buffer).serialize();
  EXPECT_EQ(IpcHandle::parse(bytes).size(), 16U);
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_ERROR(IpcHandle::parse(bytes.substr(0, i)), InputError, "cut off");
    std::string damaged = bytes;
    damaged[i] ^= 1;
    EXPECT_THROW(IpcHandle::parse(damaged), InputError);
  }
  EXPECT_ERROR(IpcHandle::of(Buffer::allocate(gpu(), 1, MemoryKind::Pooled)), UnsupportedError,
               "pooled");
}

TEST_F(Sharing, ADmaBufCoversWholePagesAndCloses) {
  const Buffer buffer = Buffer::allocate(gpu(), 4 * kMiB, MemoryKind::Device);
  const size_t page = sysconf(_SC_PAGESIZE);
  for (const DmaBufMapping mapping : {DmaBufMapping::Default, DmaBufMapping::PreferPcie}) {
    DmaBuf exported;
    try {
      exported = DmaBuf::of(buffer.slice(page + 100, page), mapping);
    } catch (const UnsupportedError& error) {
      GTEST_SKIP() << error.what();
    }
    EXPECT_EQ(exported.offset, 100U);
    EXPECT_EQ(exported.exportedBytes, 2 * page);
    const int descriptor = exported.descriptor;
    EXPECT_NE(fcntl(descriptor, F_GETFD), -1);
    exported = {};
    EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
  }
}

}  // namespace
}  // namespace kiln::device
