#include "QueryEngine/Toolkit/UnitKernel.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Target/Backend.h"

namespace kiln::device {
namespace {

enum UnitWord : uint8_t { kControl, kBeginRow, kEndRow, kLastUnit, kOwnWords };

/// This many rows of the target's loop take neighbouring units, so that their accesses coalesce.
constexpr int kRowsSideBySide = 32;

/// A grid has this many times the blocks that are resident at once. Blocks that last a whole launch
/// drift apart, and memory is fastest when all work in one region of it.
constexpr uint64_t kWaves = 32;

}  // namespace

/// What the kernels of one device share, for as long as there is one.
struct UnitKernel::Workshop {
  explicit Workshop(const Device& device)
      : computeDevice(adoptDevice(device)),
        target(makeTarget(*computeDevice)),
        backend(makeBackend(computeDevice)),
        control(Stream(device)) {
    control.status();  // Waits until the block is set up, since other streams will read it.
  }

  static std::shared_ptr<Workshop> of(const Device& device) {
    static std::mutex mutex;
    static std::map<const DeviceState*, std::weak_ptr<Workshop>> known;
    const std::scoped_lock lock(mutex);
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Workshop>& entry = known[device.state().get()];
    std::shared_ptr<Workshop> workshop = entry.lock();
    if (!workshop) entry = workshop = std::make_shared<Workshop>(device);
    return workshop;
  }

  std::shared_ptr<ComputeDevice> computeDevice;
  std::unique_ptr<Target> target;
  std::unique_ptr<Backend> backend;
  KernelControl control;  ///< Never raised: the target's loops need one to poll.
};

IrType unitType(size_t bytes) {
  return bytes == 16 ? kI64.vector(2) : IrType::integer(static_cast<int>(8 * bytes));
}

UnitKernel::UnitKernel(const Device& device, const std::string& name, size_t argumentWords,
                       int unitsAtOnce, FunctionRef<void(const UnitCode&)> body)
    : workshop_(Workshop::of(device)), unitsAtOnce_(unitsAtOnce) {
  IrModule ir(name);
  Emitter emit(ir, "body");
  const std::unique_ptr<Worker> worker = workshop_->target->startKernel(emit);
  const auto word = [&](size_t i) {
    return emit.loadInvariant(kI64, emit.functionArgument(0) + i * sizeof(uint64_t));
  };
  UnitCode code{emit, workshop_->target->traits().atomicScope};
  for (size_t i = 0; i < argumentWords; ++i) {
    code.words.push_back(word(kOwnWords + i));
    code.pointers.push_back(worker->devicePointer(code.words.back()));
  }
  const Value last = word(kLastUnit);
  const RowLoop loop{.control = worker->devicePointer(word(kControl)),
                     .begin = word(kBeginRow),
                     .end = word(kEndRow)};
  worker->forEachRow(loop, [&](const RowCursor& cursor) {
    const Value side = cursor.row() & (kRowsSideBySide - 1);
    const Value first = (cursor.row() - side) * unitsAtOnce + side;
    code.units.clear();
    for (int i = 0; i < unitsAtOnce; ++i) {
      const Value index = first + Int128{i} * kRowsSideBySide;
      code.units.push_back({minimum(index, last), index <= last});
    }
    body(code);
  });
  grain_ = worker->finish(kOwnWords + argumentWords, false);
  kernel_ = workshop_->backend->compile(std::move(ir));
}

void UnitKernel::launch(const Stream& stream, uint64_t units,
                        std::initializer_list<uint64_t> words) const {
  std::vector<uint64_t> all(kOwnWords);
  all[kControl] = workshop_->control.memory().deviceAddress();
  all[kLastUnit] = units - 1;
  all.insert(all.end(), words);

  const uint64_t rows = divideUp(units, size_t{kRowsSideBySide} * unitsAtOnce_) * kRowsSideBySide;
  const PipelineKernel::Resources& resources = kernel_->resources();
  const uint64_t maxGroups = resources.maxGroups * (resources.blockSize == 0 ? 1 : kWaves);
  const uint64_t maxRows = std::min(Grain::kMaxLaunchRows, maxGroups * grain_.maxRowsPerGroup);
  for (uint64_t begin = 0; begin < rows; begin += maxRows) {
    all[kBeginRow] = begin;
    all[kEndRow] = std::min(rows, begin + maxRows);
    const auto groups = static_cast<unsigned>(
        std::min(maxGroups, divideUp(all[kEndRow] - begin, grain_.minRowsPerGroup)));
    kernelOf(*kernel_).launch({.grid = {groups}, .stream = &stream},
                              {Argument::borrow(all.data(), all.size() * sizeof(uint64_t))});
  }
}

uint64_t reachableAddress(const Device& device, const Buffer& buffer) {
  if (!isGpu(device)) return buffer.hostCanAddress() ? toAddress(buffer.hostPointer()) : 0;
  if (buffer.kind() == MemoryKind::Host) return 0;
  const bool reaches = buffer.hostCanAddress() || buffer.device() == device ||
                       device.enablePeerAccess(buffer.device());
  return reaches ? buffer.deviceAddress() : 0;
}

uint64_t requireAddress(const Device& device, const Buffer& buffer) {
  const uint64_t address = reachableAddress(device, buffer);
  if (address == 0) {
    throw InputError(concat(device.label(), " cannot address ", toString(buffer.kind()),
                            " memory of ", buffer.device().label(),
                            "; use a device that can, or copy it"));
  }
  return address;
}

void requireStreamOf(const Device& device, const Stream& stream) {
  if (stream.device() != device) {
    throw InputError(
        concat("The work belongs to ", device.label(),
               ", but the stream to another device or context: ", stream.device().label()));
  }
}

}  // namespace kiln::device
