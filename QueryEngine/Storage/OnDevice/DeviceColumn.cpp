#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/Distinct.h"
#include "QueryEngine/Storage/OnDevice/ColumnWork.h"
#include "Shared/Log.h"
#include "kiln/Error.h"

namespace kiln {

std::shared_ptr<const DeviceColumn> DeviceColumn::make(Type type, Facts facts, ColumnArrays arrays,
                                                       ComputeDevice& device) {
  const std::shared_ptr<DeviceColumn> column(
      new DeviceColumn(std::move(type), std::move(facts), std::move(arrays), device));
  budgetOf(device).track(column);
  return column;
}

DeviceColumn::DeviceColumn(Type type, Facts facts, ColumnArrays arrays, ComputeDevice& device)
    : type_(std::move(type)),
      facts_(std::move(facts)),
      device_(device.shared_from_this()),
      dictionary_(EncodedColumn::dictionaryOf(type_, facts_.whole)),
      arrays_(std::move(arrays)) {}

std::optional<ColumnArrays> DeviceColumn::ownArrays() const {
  const std::scoped_lock lock(arraysMutex_);
  touch();
  return arrays_;
}

const EncodedColumn& DeviceColumn::onHost() const {
  const std::scoped_lock lock(hostMutex_);
  if (host_) return *host_;
  const ColumnArrays arrays = ownArrays().value();
  const StopToken never;
  const std::unique_ptr<Queue> queue = device_->makeQueue(never);
  // The CPU's budget may be what is evicting this.
  MemoryBudget* const budget = worksInHostMemory(*device_) ? nullptr : &hostBudgetOf(*device_);
  const auto download = [&](const DeviceMemory& array) -> std::shared_ptr<void> {
    if (!array.owner) return nullptr;
    const DeviceMemory host = HostArray::allocate(array.bytes, budget);
    queue->download(host.owner.get(), array.address(), array.bytes);
    return host.owner;
  };
  Segment whole = facts_.whole;
  whole.values = download(arrays.values);
  whole.validity = download(arrays.validity);
  whole.bytes = download(arrays.bytes);
  std::vector<Segment> segments = pointedInto(whole, facts_.segments);
  host_ = std::make_unique<EncodedColumn>(type_, std::move(whole), std::move(segments),
                                          facts_.distinctIsExact, device_->threadPool().threads(),
                                          dictionary_);
  return *host_;
}

bool DeviceColumn::evict() {
  const auto isIdle = [this] { return arrays_ && arrays_->values.owner.use_count() == 1; };
  if (const std::scoped_lock lock(arraysMutex_); !isIdle()) return false;
  try {
    onHost();
  } catch (const OutOfMemoryError&) {
    return false;
  }
  const std::scoped_lock lock(arraysMutex_);
  if (!isIdle()) return false;
  arrays_.reset();
  return true;
}

void DeviceColumn::evict(const ComputeDevice& device) const {
  onHost().evict(device);
  rankIndexes_.evict(device);
  const std::scoped_lock lock(arraysMutex_);
  if (wasBuiltOn(&device)) arrays_.reset();
}

ColumnArrays DeviceColumn::arraysOn(ComputeDevice& device, const StopToken& stop) const {
  const std::optional<ColumnArrays> own = wasBuiltOn(&device) ? ownArrays() : std::nullopt;
  return own ? *own : onHost().arraysOn(device, stop);
}

std::optional<ColumnArrays> DeviceColumn::findOn(const ComputeDevice& device) const {
  if (auto own = wasBuiltOn(&device) ? ownArrays() : std::nullopt) return own;
  const std::scoped_lock lock(hostMutex_);
  return host_ ? host_->findOn(device) : std::nullopt;
}

std::vector<Scalar> DeviceColumn::valuesAt(std::span<const uint64_t> rows) const {
  using staging::GatherRows;
  const std::optional<ColumnArrays> arrays = ownArrays();
  if (!arrays) return onHost().valuesAt(rows);
  KILN_CHECK(std::ranges::all_of(rows, [&](uint64_t row) { return row < facts_.whole.rows; }));
  try {
    const StopToken never;
    const ColumnWork work(*device_, never);
    Queue& queue = *work.queue;
    const DeviceMemory wanted = uploadAll(queue, std::vector(rows.begin(), rows.end()));
    const DeviceMemory values = queue.allocate(8 * rows.size());
    const DeviceMemory lengths = queue.allocate(4 * rows.size());
    const DeviceMemory valid = queue.allocate(rows.size());
    const staging::Entries found{pointerTo<uint64_t>(values), pointerTo<uint32_t>(lengths)};
    work.run(GatherRows{keysOf(facts_.whole, *arrays), pointerTo<uint64_t>(wanted), rows.size(),
                        found, pointerTo<uint8_t>(valid)},
             (rows.size() + lanes::kLanes - 1) / lanes::kLanes);
    const bool isFlat = encoding().kind == Encoding::Kind::Flat;
    const bool isWide = encoding().width == 16;
    const Segment strings = isFlat || isWide ? work.fetch(found, rows.size()) : Segment();
    std::vector<uint64_t> stored = downloadAll<uint64_t>(queue, values);
    const std::vector<uint8_t> isValid = downloadAll<uint8_t>(queue, valid);

    std::vector<Scalar> scalars(rows.size());
    Segment one{.encoding = encoding(), .dictionary = facts_.whole.dictionary};
    one.encoding.packing = {};
    for (size_t i = 0; i < rows.size(); ++i) {
      void* const value = isWide ? static_cast<char*>(strings.bytes.get()) + 16 * i
                                 : static_cast<void*>(&stored[i]);
      one.values = {std::shared_ptr<void>(), value};  // A narrow value is its first bytes.
      if (isValid[i] != 0) scalars[i] = isFlat ? strings.valueAt(i) : one.valueAt(0);
    }
    return scalars;
  } catch (const OutOfMemoryError&) {
    return onHost().valuesAt(rows);
  }
}

bool DeviceColumn::isUnique() const {
  const std::scoped_lock lock(proofMutex_);
  if (!unique_) unique_ = uniqueByCount(type_, facts_.whole, facts_.distinctIsExact);
  if (!unique_) unique_ = proveUnique();
  return *unique_;
}

bool DeviceColumn::proveUnique() const {
  const std::optional<ColumnArrays> arrays = ownArrays();
  const uint64_t values = facts_.whole.validRows();
  const auto slotBits = static_cast<uint32_t>(bitWidth(values + values / 2));
  if (!arrays || !hasRoomForProof(uint64_t{8} << slotBits)) return onHost().isUnique();
  try {
    const StopToken never;
    const ColumnWork work(*device_, never);
    const staging::Keys keys = keysOf(facts_.whole, *arrays);
    if (const auto count = work.countIfDense(keys, facts_.whole, kMaxBitsPerRow * values)) {
      return *count == values;
    }
    const DeviceMemory slots = allocateFilled(*work.queue, uint64_t{8} << slotBits);
    const auto kernel = [&](uint32_t* repeats) {
      return staging::FindRepeat{keys, pointerTo<uint64_t>(slots), slotBits, repeats};
    };
    return work.count<uint32_t>(kernel, staging::tilesOf(rows())) == 0;
  } catch (const OutOfMemoryError&) {
    return onHost().isUnique();
  }
}

uint64_t DeviceColumn::mostRepeats() const {
  const std::scoped_lock lock(proofMutex_);
  if (!mostRepeats_) mostRepeats_ = countRepeats();
  return *mostRepeats_;
}

uint64_t DeviceColumn::countRepeats() const {
  using staging::CountRepeats;
  const std::optional<ColumnArrays> arrays = ownArrays();
  const std::optional<DenseKeys> dense = denseKeysOf(facts_.whole, rows());
  if (!arrays || !dense || encoding().width > 8 || !hasRoomForProof(4 * dense->possible))
    return rows();
  try {
    const StopToken never;
    const ColumnWork work(*device_, never);
    const DeviceMemory counts = allocateFilled(*work.queue, 4 * dense->possible);
    const auto kernel = [&](uint32_t* most) {
      return CountRepeats{keysOf(facts_.whole, *arrays), dense->lowest, pointerTo<uint32_t>(counts),
                          most};
    };
    const uint64_t most = work.count<uint32_t>(kernel, staging::tilesOf(rows()));
    return most > CountRepeats::kMost ? rows() : std::max(most, statistics().nulls);
  } catch (const OutOfMemoryError&) {
    return rows();
  }
}

bool DeviceColumn::hasRoomForProof(uint64_t bytes) const {
  const ComputeDevice::MemoryUse use = device_->memoryUse();
  return use.current + bytes <= use.limit;
}

DeviceMemory DeviceColumn::rankIndexOn(ComputeDevice& device, const StopToken& stop) const {
  KILN_CHECK(hasRankIndex());
  const auto make = [&]() -> ColumnArrays {
    using staging::BuildRankIndex;
    const std::optional<ColumnArrays> arrays = wasBuiltOn(&device) ? ownArrays() : std::nullopt;
    if (!arrays) return {.values = makeRankIndex(onHost().whole(), device, stop)};
    const ColumnWork work(device, stop);
    const RankIndexShape shape(facts_.whole);
    const DeviceMemory words = work.queue->allocate(8 * shape.words);
    work.run(BuildRankIndex{keysOf(facts_.whole, *arrays).rows, shape.shift, shape.step,
                            pointerTo<uint64_t>(words), shape.words},
             shape.words / (lanes::kLanes * BuildRankIndex::kWordsOfLane) + 1);
    work.queue->readControl();
    return {.values = words};
  };
  return rankIndexes_.get(device, stop, make).values;
}

}  // namespace kiln
