#include <atomic>
#include <cstring>
#include <future>

#include "QueryEngine/Device/CudaQueue.h"
#include "Tests/Device/Fixtures.h"

namespace kiln {
namespace {

using device::countFrom;

void sumWords(const uint64_t* arguments, const CpuWorker*) {
  std::atomic_ref(*reinterpret_cast<uint64_t*>(arguments[0])) +=
      std::accumulate(arguments + 1, arguments + 500, uint64_t{0});
}

void spinInQuery(const uint64_t* arguments, const CpuWorker*) {
  auto* control = reinterpret_cast<ControlBlock*>(arguments[0]);
  const std::atomic_ref flag(*reinterpret_cast<uint32_t*>(control->hostStopFlag));
  while (flag == 0) std::this_thread::yield();
  std::atomic_ref(control->status) = ControlBlock::kStopped;
}

class Queues : public device::TargetFixture {
 protected:
  static std::shared_ptr<ComputeDevice> open(uint64_t limitBytes = 0) {
    return openDevice(onGpu() ? TargetKind::Cuda : TargetKind::Cpu, 0,
                      std::make_shared<ThreadPool>(3), limitBytes);
  }
  static std::shared_ptr<PipelineKernel> load(ComputeDevice& engine, const std::string& name,
                                              void (*host)(const uint64_t*, const CpuWorker*)) {
    if (onGpu()) return engine.loadPtx(std::string(testKernelsPtx()), name, 256);
    return engine.loadHostCode(reinterpret_cast<void*>(host), name, nullptr);
  }

  StopToken stop_;
};
ON_BOTH_TARGETS(Queues);

TEST_P(Queues, MoveDataOfEverySize) {
  const auto queue = open()->makeQueue(stop_);
  for (const size_t count : {1, 8192, 8193, 65'536, 65'537, 5'000'003}) {
    auto values = countFrom(1, count);
    const DeviceMemory first = queue->allocate(count * 4);
    const DeviceMemory second = queue->allocate(count * 4);
    EXPECT_EQ(first.address() % 256, 0U);
    queue->upload(first.address(), values.data(), first.bytes);
    queue->copy(second.address(), first.address(), first.bytes);
    queue->fill(second.address() + 4, 0, count / 2 * 4);
    std::vector<int> back(count);
    queue->download(back.data(), second.address(), second.bytes);
    std::fill_n(values.begin() + 1, count / 2, 0);
    EXPECT_TRUE(back == values) << count;
  }
}

TEST_P(Queues, SmallDownloadsTakeAnyAlignmentAndAreNeverStale) {
  const auto queue = open()->makeQueue(stop_);
  const DeviceMemory memory = queue->allocate(40'000);
  for (int round = 0; round < 2000; ++round) {
    const size_t offset = round % 9;
    const size_t bytes = 1 + round * 16 + round % 11;
    queue->fill(memory.address(), static_cast<uint8_t>(round), memory.bytes);
    std::string back(bytes + 1, 'x');
    queue->download(back.data(), memory.address() + offset, bytes);
    ASSERT_TRUE(back == std::string(bytes, static_cast<char>(round)) + 'x') << round;
  }
}

TEST_P(Queues, ResidentColumnsArePaddedAndCounted) {
  const auto engine = open();
  const auto values = countFrom(0, 3'000'001);
  const DeviceMemory host = allocateHost(values.size() * 4);
  std::memcpy(host.owner.get(), values.data(), host.bytes);
  DeviceMemory resident = engine->makeResident(host, stop_);
  EXPECT_EQ(engine->memoryUse().current, host.bytes + DeviceMemory::kPaddingBytes);
  std::vector<int> back(values.size() + DeviceMemory::kPaddingBytes / 4);
  engine->makeQueue(stop_)->download(back.data(), resident.address(), back.size() * 4);
  back.resize(values.size());
  EXPECT_TRUE(back == values);
  resident = {};
  EXPECT_EQ(engine->memoryUse().current, 0U);
  EXPECT_EQ(engine->memoryUse().peak, host.bytes + DeviceMemory::kPaddingBytes);
}

TEST_P(Queues, TheLimitSaysWhatWasNeeded) {
  const auto queue = open((3 << 20) + DeviceMemory::kPaddingBytes)->makeQueue(stop_);
  DeviceMemory held = queue->allocate(2 << 20);
  EXPECT_ERROR(queue->allocate(2 << 20), OutOfMemoryError, "2.0 MiB more needed");
  EXPECT_THROW(queue->allocate(SIZE_MAX), OutOfMemoryError);
  held = {};
  EXPECT_EQ(queue->allocate(3 << 20).bytes, 3U << 20);
}

TEST_P(Queues, AReusedControlBlockStartsClear) {
  const auto engine = open();
  DeviceMemory outlivesItsQueue;
  {
    const auto queue = engine->makeQueue(stop_);
    outlivesItsQueue = queue->allocate(1);
    queue->fill(queue->controlAddress(), 0xFF, sizeof(ControlBlock));
    EXPECT_EQ(queue->readControl().counters[26], UINT64_MAX);
    stop_.request();
  }
  const StopToken fresh;
  const auto queue = engine->makeQueue(fresh);
  const ControlBlock control = queue->readControl();
  EXPECT_EQ(control.status, ControlBlock::kRunning);
  EXPECT_THAT(control.counters, testing::Each(0U));
  uint32_t flag = 1;
  queue->download(&flag, control.hostStopFlag, sizeof(flag));
  EXPECT_EQ(flag, 0U);
}

using RunningQueues = Queues;
ON_BOTH_TARGETS(RunningQueues);

TEST_P(RunningQueues, ThreadsLoadAndRunKernelsOfManyWords) {
  const auto engine = open();
  const auto query = [&] {
    const auto kernel = load(*engine, "sumWords", sumWords);
    const auto queue = engine->makeQueue(stop_);
    std::vector<uint64_t> words(500, 2);
    words[0] = queue->controlAddress() + offsetof(ControlBlock, counters);
    queue->startClock();
    queue->launch(*kernel, kernel->resources().maxGroups, words);
    EXPECT_GT(queue->stopClockMs(), 0);
    EXPECT_EQ(queue->readControl().counters[0], 998U * kernel->resources().maxGroups);
  };
  std::vector<std::future<void>> queries(4);
  for (auto& running : queries) running = std::async(std::launch::async, query);
  for (auto& running : queries) running.get();
}

TEST_P(RunningQueues, ADeadlineStopsAKernelThatFillsTheDevice) {
  const auto engine = open();
  const auto kernel = load(*engine, "spinInQuery", spinInQuery);
  const auto queue = engine->makeQueue(stop_);
  stop_.requestAfter(std::chrono::milliseconds(20));
  queue->launch(*kernel, kernel->resources().maxGroups, std::array{queue->controlAddress()});
  EXPECT_EQ(queue->readControl().status, ControlBlock::kStopped);
}

using RunningGpuQueues = device::GpuFixture;

TEST_F(RunningGpuQueues, AllOfMaxGroupsAreResidentAtOnce) {
  const StopToken stop;
  const auto engine = openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1));
  const auto kernel = engine->loadPtx(std::string(testKernelsPtx()), "meet", 256);
  const auto queue = engine->makeQueue(stop);
  const unsigned groups = kernel->resources().maxGroups;
  const device::DeviceInfo& info = deviceOf(*engine).info();
  EXPECT_GE(groups / info.multiprocessors, info.sharedBytesPerMultiprocessor / (41 * 1024));
  queue->launch(*kernel, groups,
                std::array{queue->controlAddress() + offsetof(ControlBlock, counters)});
  EXPECT_EQ(queue->readControl().counters[1], groups);
}

TEST_F(RunningGpuQueues, BuiltInKernelsLoadOnce) {
  const StopToken stop;
  const auto engine = openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1));
  const auto queue = engine->makeQueue(stop);
  const uint64_t counter = queue->controlAddress() + offsetof(ControlBlock, counters);
  launchBuiltIn(*engine, *queue, testKernelsFatbin(), "addOffset", 0, 128, {counter, 1U});
  EXPECT_EQ(queue->readControl().counters[0], 7U);
  EXPECT_EQ(&builtInKernel(*engine, testKernelsFatbin(), "addOffset"),
            &builtInKernel(*engine, testKernelsFatbin(), "addOffset"));
}

}  // namespace
}  // namespace kiln
