#include "CudaMgr/Host/Cpu.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <mutex>

#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Host/ParallelMemory.h"
#include "CudaMgr/Host/TaskQueue.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

std::string processorName() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

DeviceInfo describeCpu(unsigned threads) {
  static const std::string name = processorName();
  const long cacheBytes =
      std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
  return {.name = name,
          .integrated = true,
          .memoryBytes = queryHostMemory().totalBytes,
          .multiprocessors = threads,
          .maxThreadsPerMultiprocessor = 1,
          .cacheBytes = static_cast<uint64_t>(cacheBytes),
          .clockKHz = 1'000'000};
}

class CpuEvent final : public EventState {
 public:
  void signal() {
    time_ = std::chrono::steady_clock::now();
    reached_ = true;
    reached_.notify_all();
  }

  bool ready() override { return reached_; }
  void synchronize() override { reached_.wait(false); }
  double millisecondsSince(EventState& start) override {
    auto* first = dynamic_cast<CpuEvent*>(&start);
    if (first == nullptr) throw InputError("Cannot time between events of different devices");
    first->synchronize();
    synchronize();
    return std::chrono::duration<double, std::milli>(time_ - first->time_).count();
  }
  void* nativeHandle() override { return nullptr; }

 private:
  std::chrono::steady_clock::time_point time_;
  std::atomic<bool> reached_{false};
};

class CpuStream final : public StreamState {
 public:
  /// @param tasks  Null to work in the caller's thread.
  CpuStream(Device cpu, std::shared_ptr<TaskQueue> tasks)
      : StreamState(std::move(cpu)), threads_(&threadsOf(device)), tasks_(std::move(tasks)) {}

  bool isImmediate() const { return !tasks_; }

  Buffer allocate(size_t bytes) override { return allocatePlainHost(device, bytes); }

  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    run([=, threads = threads_] { parallelCopy(*threads, toPointer(to), toPointer(from), bytes); });
  }
  void fill(uint64_t to, uint8_t byte, size_t bytes) override {
    run([=, threads = threads_] { parallelFill(*threads, toPointer(to), byte, bytes); });
  }
  void upload(uint64_t to, const void* from, size_t bytes, TransferHelp) override {
    synchronize();
    parallelCopy(*threads_, toPointer(to), from, bytes);
  }
  void download(void* to, uint64_t from, size_t bytes, TransferHelp) override {
    synchronize();
    parallelCopy(*threads_, to, toPointer(from), bytes);
  }

  void copyBuffer(const Buffer& to, const Buffer& from) override {
    run([to, from, target = to.hostPointer(), source = from.hostPointer(), threads = threads_] {
      parallelCopy(*threads, target, source, to.size());
    });
  }
  void fillBuffer(const Buffer& to, uint8_t byte) override {
    run([to, byte, target = to.hostPointer(), threads = threads_] {
      parallelFill(*threads, target, byte, to.size());
    });
  }
  void uploadBuffer(const Buffer& to, const void* from) override {
    const bool mayWriteNow = idle();
    const Buffer landing = mayWriteNow ? to : allocate(to.size());
    parallelCopy(*threads_, landing.hostPointer(), from, to.size());
    if (!mayWriteNow) copyBuffer(to, landing);
  }
  void downloadBuffer(void* to, const Buffer& from) override {
    download(to, toAddress(from.hostPointer()), from.size(), {});
  }

  void enqueue(std::function<void()> task) override { run(std::move(task)); }
  Event record() override {
    const auto event = std::make_shared<CpuEvent>();
    run([event] { event->signal(); });
    return Event(event);
  }
  void wait(const Event& event) override {
    run([event] { event.synchronize(); });
  }
  bool idle() override { return !tasks_ || tasks_->idle(); }
  void synchronize() override {
    if (tasks_) tasks_->drain();
  }
  void* nativeHandle() override { return nullptr; }

 private:
  template <typename Task>
  void run(Task task) {
    if (tasks_) {
      // The task holds the device, and so the threads that it may use.
      tasks_->push([cpu = device, task = std::move(task)] { task(); });
    } else {
      task();
    }
  }

  ThreadPool* threads_;
  std::shared_ptr<TaskQueue> tasks_;
};

class Cpu final : public DeviceState {
 public:
  Cpu(std::shared_ptr<ThreadPool> threads, unsigned count)
      : DeviceState(describeCpu(count),
                    concat("CPU (", count, count == 1 ? " thread)" : " threads)")),
        threads_(std::move(threads)) {}

  ThreadPool& threads() const { return *threads_; }

  Stream makeStream() override {
    const auto tasks = std::make_shared<TaskQueue>();
    const std::scoped_lock lock(mutex_);
    std::erase_if(streams_, [](const auto& stream) { return stream.expired(); });
    streams_.push_back(tasks);
    return Stream(std::make_shared<CpuStream>(handle(), tasks));
  }
  Stream defaultStream() override {
    return Stream(std::make_shared<CpuStream>(handle(), defaultTasks_));
  }
  Buffer allocate(size_t bytes, MemoryKind) override { return allocatePlainHost(handle(), bytes); }
  uint64_t freeBytes() override {
    return queryHostMemory().availableBytes + HostPool::instance().cachedBytes();
  }
  void trimPool() override { HostPool::instance().trimTo(0); }
  void synchronize() override {
    std::unique_lock lock(mutex_);
    const auto streams = streams_;
    lock.unlock();
    for (const auto& stream : streams) {
      if (const auto tasks = stream.lock()) tasks->wait();
    }
  }

 private:
  std::shared_ptr<ThreadPool> threads_;
  std::shared_ptr<TaskQueue> defaultTasks_ = std::make_shared<TaskQueue>();
  std::mutex mutex_;
  std::vector<std::weak_ptr<TaskQueue>> streams_{defaultTasks_};
};

}  // namespace

Device makeCpu(std::shared_ptr<ThreadPool> threads) {
  const unsigned count = threads->threads();
  return Device(std::make_shared<Cpu>(std::move(threads), count));
}

Stream makeImmediateStream(const Device& cpu) {
  return Stream(std::make_shared<CpuStream>(cpu, nullptr));
}

bool isImmediate(const Stream& stream) {
  return !isGpu(stream.device()) && static_cast<const CpuStream&>(stream.state()).isImmediate();
}

ThreadPool& threadsOf(const Device& cpu) { return static_cast<Cpu&>(*cpu.state()).threads(); }

Device Device::cpu(unsigned threads) {
  constexpr unsigned kMostThreads = 4096;
  if (threads > kMostThreads) throw InputError(concat(threads, " threads are out of range"));
  if (threads != 0) return makeCpu(std::make_shared<ThreadPool>(threads));
  // Never destroyed, so handles may outlive `main`.
  static const auto* const shared = new Device(makeCpu(std::make_shared<ThreadPool>()));
  return *shared;
}

}  // namespace kiln::device
