#include "QueryEngine/Execution/Executable.h"

#include <algorithm>
#include <map>
#include <set>

#include "Shared/Stopwatch.h"

namespace kiln {

Executable::Executable(Program program, std::shared_ptr<ComputeDevice> device, Backend& backend,
                       const StopToken& stop)
    : program_(std::move(program)),
      device_(std::move(device)),
      kernels_(program_.steps.size()),
      expiring_(program_.steps.size()),
      resident_(program_.slots.size()) {
  device_->threadPool().parallelFor(program_.steps.size() + 1, [&](size_t task) {
    stop.check();
    if (task == 0) {
      makeResident(stop);
      return;
    }
    auto* pipeline = std::get_if<Pipeline>(&program_.steps[task - 1].work);
    if (pipeline == nullptr || !pipeline->ir) return;
    kernels_[task - 1] = backend.compile(std::move(*pipeline->ir), &stop);
    pipeline->ir.reset();
  });
  planLifetimes();
}

void Executable::makeResident(const StopToken& stop) {
  const Stopwatch watch;
  std::set<Slot> used;
  for (const Step& step : program_.steps) {
    if (const auto* pipeline = std::get_if<Pipeline>(&step.work)) {
      used.insert(pipeline->arguments.begin(), pipeline->arguments.end());
    }
  }
  const auto bind = [this](Slot slot, DeviceMemory memory) {
    program_.slots[slot.index] = memory.address();
    resident_[slot.index] = std::move(memory);
  };

  for (const ColumnUse& use : program_.columns) {
    if (!used.contains(use.values)) continue;
    ColumnArrays arrays = use.column->arraysOn(*device_, stop);
    bind(use.values, std::move(arrays.values));
    bind(use.validity, std::move(arrays.validity));
    bind(use.bytes, std::move(arrays.bytes));
  }
  for (const RankIndexUse& use : program_.rankIndexes) {
    if (used.contains(use.words)) bind(use.words, use.column->rankIndexOn(*device_, stop));
  }

  // All constants share one allocation, each aligned as a table of wide integers needs.
  constexpr size_t kAlignment = 64;
  std::string packed;
  for (const ConstantBytes& constant : program_.constants) {
    program_.slots[constant.address.index] = packed.size();
    packed += constant.bytes;
    packed.resize((packed.size() / kAlignment + 1) * kAlignment);
  }
  if (!packed.empty()) {
    const DeviceMemory host = allocateHost(packed.size());
    std::copy(packed.begin(), packed.end(), static_cast<char*>(host.owner.get()));
    const DeviceMemory all = resident_.emplace_back(device_->makeResident(host, stop));
    for (const ConstantBytes& constant : program_.constants) {
      program_.slots[constant.address.index] += all.address();
    }
  }
  uploadMs_ = watch.elapsedMs();
}

void Executable::planLifetimes() {
  std::map<Slot, size_t> lastUse;
  for (size_t i = 0; i < program_.steps.size(); ++i) {
    const auto& work = program_.steps[i].work;
    const auto* pipeline = std::get_if<Pipeline>(&work);
    for (const Slot slot :
         pipeline != nullptr ? pipeline->arguments : std::get<HostWork>(work).uses) {
      lastUse[slot] = i;
    }
  }
  for (const Heap& heap : program_.heaps) lastUse.erase(heap.address);
  for (const ParameterUse& use : program_.parameters) lastUse.erase(use.slot);  // Rows point there.
  for (const auto& [slot, step] : lastUse) {
    // What the last step uses includes the result.
    if (step + 1 < program_.steps.size()) expiring_[step].push_back(slot);
  }
}

}  // namespace kiln
