#include <chrono>

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/Host/HostStopState.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln::device {

void HostStopState::spendBudget() {
  const uint64_t budget = budgetNs;
  if (budget == 0) return;
  const int64_t now =
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  int64_t start = firstPollNs;
  if (start == 0 && firstPollNs.compare_exchange_strong(start, now)) return;
  if (now > start && static_cast<uint64_t>(now - start) > budget) aborted = 1;
}

bool HostWorker::shouldStop() const {
  stopState->spendBudget();
  return stopState->aborted != 0 || stopState->interrupted != 0;
}

namespace {

/// What a queued launch needs of its kernel, which may be gone by then.
struct HostCode {
  HostFunction function;
  std::shared_ptr<void> owner;
  HostStopState stop;
};

struct HostLaunch {
  std::shared_ptr<HostCode> code;
  ThreadPool* threads;
  Dim3 grid;
  std::vector<uint64_t> words;
  std::vector<Buffer> buffers;

  void add(const Argument& argument) {
    if (argument.buffer().allocation()) {
      words.push_back(toAddress(argument.buffer().hostPointer()));
      buffers.push_back(argument.buffer());
    } else if (argument.size() != 0) {
      const size_t first = words.size();
      words.resize(first + divideUp(argument.size(), sizeof(uint64_t)));
      std::memcpy(&words[first], argument.data(), argument.size());
    }
  }

  void operator()() const {
    // Every worker updates it, so it shares its cache lines with nothing.
    struct alignas(128) {
      uint64_t value = 0;
    } cursor;
    const uint64_t count = uint64_t{grid.x} * grid.y * grid.z;
    threads->parallelFor(count, [&](size_t index) {
      const HostWorker worker{index, count, &cursor.value, grid, &code->stop};
      code->function(words.data(), &worker);
    });
  }
};

class CpuKernel final : public DeviceKernel {
 public:
  CpuKernel(const Device& cpu, HostFunction function, const std::string& name,
            HostKernelOptions options)
      : DeviceKernel(name, cpu.defaultStream(),
                     {.parameterBytes = std::move(options.parameterBytes)}),
        threads_(threadsOf(cpu)),
        code_(std::make_shared<HostCode>(function, std::move(options.owner))) {}

  Occupancy occupancy(unsigned, size_t) const override { return {1, threads_.threads(), 1.0}; }

  void initializeDynamicWatchdog(bool couldInterrupt, uint64_t cycleBudget) override {
    stream().synchronize();
    code_->stop.firstPollNs = 0;
    code_->stop.budgetNs = cycleBudget;
    if (!couldInterrupt) code_->stop.aborted = 0;
  }
  void abort() override { code_->stop.aborted = 1; }

  void initializeRuntimeInterrupter() override { resetRuntimeInterrupter(); }
  void interrupt() override { code_->stop.interrupted = 1; }
  void resetRuntimeInterrupter() override {
    stream().synchronize();
    code_->stop.interrupted = 0;
  }

  StopReason stopReason() const override {
    stream().synchronize();
    if (code_->stop.interrupted != 0) return StopReason::Interrupted;
    return code_->stop.aborted != 0 ? StopReason::Watchdog : StopReason::None;
  }

  void* nativeHandle() const override { return reinterpret_cast<void*>(code_->function); }

 private:
  void submit(const Stream& stream, const LaunchOptions& options,
              std::span<const Argument> arguments) const override {
    constexpr unsigned kLongestSide = 65535;  // As on a GPU.
    if (options.grid.y > kLongestSide || options.grid.z > kLongestSide) {
      throw InputError(concat("The grid of kernel ", name(), " is out of range"));
    }
    HostLaunch launch{code_, &threads_, options.grid};
    if (launch.grid.x == 0) launch.grid.x = threads_.threads();
    for (const Argument& argument : arguments) launch.add(argument);
    stream.enqueue(std::move(launch));
  }

  ThreadPool& threads_;
  std::shared_ptr<HostCode> code_;
};

}  // namespace

std::unique_ptr<DeviceKernel> createDeviceKernel(const Device& cpu, HostFunction function,
                                                 const std::string& name,
                                                 HostKernelOptions options) {
  if (isGpu(cpu)) throw UnsupportedError(concat(cpu.label(), " cannot run host code"));
  if (function == nullptr) throw InputError(concat("Kernel ", name, " has no function"));
  return std::make_unique<CpuKernel>(cpu, function, name, std::move(options));
}

}  // namespace kiln::device
