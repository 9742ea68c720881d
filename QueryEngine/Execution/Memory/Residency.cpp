#include "QueryEngine/Execution/Memory/Residency.h"

#include <algorithm>

#include "QueryEngine/Device/HostArray.h"

namespace kiln {
namespace {

void point(BoundInputs& bound, Slot slot, const DeviceMemory& memory) {
  bound.slots[slot.index] = memory.address();
  if (memory.owner) bound.held.push_back(memory.owner);
}

void point(BoundInputs& bound, const ColumnUse& use, const ColumnArrays& arrays) {
  point(bound, use.values, arrays.values);
  point(bound, use.validity, arrays.validity);
  point(bound, use.bytes, arrays.bytes);
}

}  // namespace

BoundInputs::~BoundInputs() {
  for (const DeviceMemory& host : inPlace) {
    if (const HostArray* array = HostArray::of(host.owner)) {
      array->dropPages(host.owner.get(), host.bytes);
    }
  }
}

Residency::Residency(const Executable& executable, uint64_t workingBytes)
    : executable_(executable),
      workingBytes_(workingBytes),
      inputBytes_(executable.inputs().otherBytes) {
  const uint64_t limit = executable.device().memoryUse().limit;
  for (const Stored& stored : executable.inputs().columns) {
    onDevice_.push_back(&stored);
    inputBytes_ += stored.bytes;
  }
  if (workingBytes == 0) workingBytes_ = limit / 16;
  if (bytes() <= limit) return;
  // A guess that is too low would waste a pass over the host's memory.
  if (workingBytes == 0) workingBytes_ = limit / 2;
  choose(limit);
}

void Residency::choose(uint64_t limit) {
  const auto urgency = [&](const Stored* stored) {
    // A random read from the host costs most, and long strings are mostly read for few rows.
    const bool longStrings =
        stored->use.column->encoding().kind == Encoding::Kind::Flat && stored->bytes > limit / 16;
    if (stored->atRandom) return std::pair(longStrings ? 3 : 0, stored->bytes);
    return std::pair(stored->use.column->findOn(executable_.device()) ? 1 : 2, ~stored->bytes);
  };
  std::multimap<std::pair<int, uint64_t>, const Stored*> inOrder;
  for (const Stored* stored : onDevice_) inOrder.emplace(urgency(stored), stored);

  onDevice_.clear();
  inputBytes_ = executable_.inputs().otherBytes;
  for (const auto& [unused, stored] : inOrder) {
    const bool fits = stored->bytes == 0 || bytes() + stored->bytes <= limit;
    (fits ? onDevice_ : onHost_).push_back(stored);
    if (fits) inputBytes_ += stored->bytes;
  }
}

BoundInputs Residency::bind(const StopToken& stop) const {
  BoundInputs bound;
  bound.slots = executable_.program().slots;
  bindOnDevice(bound, stop);
  for (const Stored* stored : onHost_) bindOnHost(*stored, bound, stop);
  return bound;
}

void Residency::bindOnDevice(BoundInputs& bound, const StopToken& stop) const {
  ComputeDevice& device = executable_.device();
  // What is there already comes first, lest it be evicted to make room for the rest.
  std::vector<const ColumnUse*> missing;
  for (const Stored* stored : onDevice_) {
    if (const auto arrays = stored->use.column->findOn(device)) {
      point(bound, stored->use, *arrays);
    } else {
      missing.push_back(&stored->use);
    }
  }
  for (const RankIndexUse& use : executable_.inputs().rankIndexes) {
    point(bound, use.words, use.column->rankIndexOn(device, stop));
  }
  const DeviceMemory constants = executable_.constantsOnDevice(stop);
  bound.held.push_back(constants.owner);
  for (const ConstantBytes& constant : executable_.program().constants) {
    bound.slots[constant.address.index] += constants.address();
  }
  for (const ColumnUse* use : missing) point(bound, *use, use->column->arraysOn(device, stop));
}

void Residency::bindOnHost(const Stored& stored, BoundInputs& bound, const StopToken& stop) const {
  using Part = HostResidentArray::Part;
  ComputeDevice& device = executable_.device();
  const auto bindArray = [&](Part part, Slot slot, const DeviceMemory& host, bool mustStay) {
    if (!host.owner) return;
    stop.check();
    const DeviceMemory mapped{HostArray::map(host.owner, device)};
    if (!mapped.owner && (stored.atRandom || mustStay)) {
      point(bound, slot, device.makeResident(host, stop));
      return;
    }
    point(bound, slot, mapped);
    if (stored.atRandom || mustStay) bound.inPlace.push_back(host);
    if (mustStay) return;
    bound.streamed.emplace(
        slot, HostResidentArray{part, stored.use.column.get(), host.owner, mapped.address()});
  };
  const ColumnArrays host = stored.use.column->hostArrays();
  bindArray(Part::Values, stored.use.values, host.values, false);
  bindArray(Part::Validity, stored.use.validity, host.validity, false);
  // Even the shortest chunk of long strings may not fit.
  const uint64_t chunkBytes = std::min<uint64_t>(
      host.bytes.bytes, stored.use.column->statistics().maxBytes * Grain::kAlignment);
  bindArray(Part::Bytes, stored.use.bytes, host.bytes,
            stored.keepsStrings || chunkBytes > device.memoryUse().limit / 8);
}

}  // namespace kiln
