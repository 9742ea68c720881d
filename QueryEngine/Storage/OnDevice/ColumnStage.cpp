#include "QueryEngine/Storage/OnDevice/ColumnStage.h"

#include "QueryEngine/Storage/OnDevice/EncodeStaged.h"
#include "QueryEngine/Storage/OnDevice/PackColumn.h"
#include "QueryEngine/Storage/SegmentRoom.h"
#include "Shared/Forced.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kColumnsAtOnce = 4;

std::optional<Encoding> stagedEncoding(const ColumnStage::Shape& shape) {
  const Type& type = shape.type;
  if (shape.pointsAtUuids) return Encoding{Encoding::Kind::Integer, sizeof(void*)};
  if (type.isFloating()) return Encoding{Encoding::Kind::Floating, type == TypeId::Float ? 4 : 8};
  if (type.isString() && shape.entries < UINT32_MAX) {
    return Encoding{Encoding::Kind::Dictionary, widthFor(shape.entries)};
  }
  if (!type.isIntegral() || type == TypeId::Interval || type.id() == TypeId::Enum) return {};
  const Range range = shape.claimed.value_or(type.range());
  const bool fits = range.min <= range.max && Range{INT64_MIN, INT64_MAX}.contains(range);
  if (shape.claimed && !fits) return std::nullopt;
  return fits ? chooseEncoding(range, 1) : Encoding{Encoding::Kind::Integer, 8};
}

uint64_t roundBytesOn(const ComputeDevice& device) {
  return std::min(device.memoryUse().limit / (4 * kColumnsAtOnce), uint64_t{6} << 30);
}

}  // namespace

std::shared_ptr<const DeviceColumn> ColumnStage::build(const Shape& shape,
                                                       const LoadContext& workers,
                                                       FunctionRef<void(ColumnStage&)> stageRows) {
  ComputeDevice& device = *workers.device;
  const std::optional<Encoding> staged = stagedEncoding(shape);
  if (!staged) return nullptr;
  constexpr int kBytesOfEntry = 25;  // Staged, marked, grouped and packed.
  const UInt128 need = UInt128{shape.rows} * 2 * staged->width +
                       UInt128{shape.entries} * kBytesOfEntry + UInt128{shape.stringBytes} * 2;
  if (need + 2 * roundBytesOn(device) > device.memoryUse().limit) return nullptr;
  std::optional<Admission::Turn> turn;
  if (!worksInHostMemory(device)) {  // A load has its turn on the host already.
    turn.emplace(budgetOf(device).admission(), static_cast<uint64_t>(need), workers.stop);
  }
  try {
    ColumnStage stage(shape, *staged, workers);
    stageRows(stage);
    return stage.finish();
  } catch (const OutOfMemoryError&) {
    return nullptr;
  }
}

ColumnStage::ColumnStage(const Shape& shape, const Encoding& staged, const LoadContext& workers)
    : shape_(shape),
      workers_(workers),
      staged_(staged),
      work_(*workers.device, workers.stop),
      copies_(workers.device->makeQueue(workers.stop)) {
  Queue& queue = *work_.queue;
  arrays_.values = queue.allocate(shape.rows * staged.width);
  if (shape.mayHaveNulls)
    arrays_.validity = allocateFilled(queue, 8 * wordsForBits(shape.rows), 0xFF);
  staging_ = {
      .rows = keysOf({.rows = shape.rows, .encoding = staged}, arrays_).rows,
      .base = static_cast<uint64_t>(staged.base),
      .failed = pointerTo<uint32_t>(kept_.emplace_back(allocateFilled(queue, sizeof(uint32_t))))};
  if (!shape.type.isString()) return;
  staging_.entries = {pointerTo<uint64_t>(kept_.emplace_back(queue.allocate(8 * shape.entries))),
                      pointerTo<uint32_t>(kept_.emplace_back(queue.allocate(4 * shape.entries)))};
}

uint64_t ColumnStage::roundBytes() const { return roundBytesOn(work_.device); }

uint8_t* ColumnStage::send(size_t bytes, Queue::Fill fill) {
  DeviceMemory sent = copies_->allocate(bytes);
  copies_->uploadMade(sent.address(), bytes, fill);
  if (!round_.empty() && hasFailed()) return nullptr;
  round_.clear();
  work_.queue->waitFor(*copies_);
  return pointerTo<uint8_t>(round_.emplace_back(std::move(sent)));
}

uint8_t* ColumnStage::allocate(size_t bytes) {
  return pointerTo<uint8_t>(round_.emplace_back(work_.queue->allocate(bytes)));
}

const void* ColumnStage::upload(const void* from, size_t bytes) {
  const DeviceMemory& sent = round_.emplace_back(copies_->allocate(bytes));
  copies_->uploadMade(sent.address(), bytes, [from](char* to, size_t offset, size_t count) {
    std::memcpy(to, static_cast<const char*>(from) + offset, count);
  });
  work_.queue->waitFor(*copies_);
  return sent.owner.get();
}

void ColumnStage::keep(const void* start) {
  kept_.push_back(*std::ranges::find(round_, start, pointerTo<const void>));
}

bool ColumnStage::hasFailed() const {
  return downloadAll<uint32_t>(*work_.queue, kept_[0])[0] != 0;
}

void ColumnStage::fail() { work_.queue->fill(kept_[0].address(), 1, 1); }

std::shared_ptr<const DeviceColumn> ColumnStage::finish() {
  if (hasFailed()) return nullptr;
  round_.clear();
  workers_.stop.check();
  std::optional<DeviceColumn::Facts> facts =
      shape_.type.isString()
          ? encodeStagedStrings(shape_.type, staging_, shape_.entries, arrays_, work_, workers_)
      : shape_.pointsAtUuids ? encodeStagedUuids(staging_.rows, arrays_, work_)
                             : encodeStagedNumbers(shape_.type, staged_, arrays_, work_);
  if (!facts) return nullptr;
  work_.queue->readControl();
  kept_.clear();
  packIfItPays(facts->whole, arrays_, work_);
  work_.queue->readControl();
  return DeviceColumn::make(shape_.type, std::move(*facts), std::move(arrays_), work_.device);
}

std::vector<ColumnPtr> loadDeviceColumns(size_t count, FunctionRef<ColumnPtr(size_t)> load) {
  std::vector<ColumnPtr> columns(count);
  // They mostly wait, so they are not the threads that read.
  ThreadPool(std::clamp<size_t>(count, 1, kColumnsAtOnce)).parallelFor(count, [&](size_t i) {
    columns[i] = load(i);
    if (!columns[i] && isForced(Forced::StrictLoads))
      throw ExecutionError("A column was left to the host");
  });
  return columns;
}

}  // namespace kiln
