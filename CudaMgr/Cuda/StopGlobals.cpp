#include "CudaMgr/Cuda/StopGlobals.h"

#include <algorithm>

#include "CudaMgr/Cuda/ModuleState.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

/// Unlike `Module::global`, it does not hold the module, which holds it.
Buffer findGlobal(const ModuleState& module, const char* name) {
  const auto found = module.findGlobal(name);
  if (!found) return {};
  auto memory = std::make_shared<Allocation>(module.device, MemoryKind::Device, found->bytes,
                                             Allocation::Origin::Foreign);
  memory->address = found->address;
  return Buffer(std::move(memory));
}

Buffer firstWord(const Buffer& variable) {
  return variable.slice(0, std::min(variable.size(), sizeof(uint64_t)));
}

}  // namespace

StopGlobals::StopGlobals(const ModuleState& module)
    : stream_(module.device.defaultStream()),
      budget_(findGlobal(module, "dw_cycle_budget")),
      cycleStarts_(findGlobal(module, "dw_sm_cycle_start")),
      flags_{findGlobal(module, "runtime_interrupt_flag"), findGlobal(module, "dw_abort")},
      relayAddress_(findGlobal(module, "kiln_host_stop_flags")) {
  const size_t entries = cycleStarts_.size() / sizeof(uint64_t);
  if (entries != 0 && entries < module.gpu.info.multiprocessors) {
    logWarning(concat("dw_sm_cycle_start has ", entries, " entries, but ", module.gpu.label,
                      " has ", module.gpu.info.multiprocessors, " multiprocessors"));
  }
}

void StopGlobals::store(const Stream& stream, const Buffer& variable, uint64_t value) {
  const Buffer word = firstWord(variable);
  if (word.size() == 0) return;
  value = std::min(value, (uint64_t{1} << (8 * word.size() - 1)) - 1);
  stream.upload(word, &value);
}

void StopGlobals::armWatchdog(bool keepAbort, uint64_t cycleBudget) {
  connectRelay();
  store(stream_, budget_, cycleBudget);
  stream_.fill(cycleStarts_, 0);
  stream_.synchronize();
  if (!keepAbort) clear(kAbort);
}

void StopGlobals::connectRelay() {
  const std::scoped_lock lock(mutex_);
  if (relayed_ != nullptr || relayAddress_.size() != sizeof(uint64_t)) return;
  if (hostFlags_.size() == 0) {
    hostFlags_ = Buffer::allocate(stream_.device(), 2 * sizeof(uint32_t), MemoryKind::Pinned);
    std::ranges::fill(hostFlags_.hostSpan<uint32_t>(), 0);
  }
  store(stream_, relayAddress_, hostFlags_.deviceAddress());
  stream_.synchronize();
  relayed_ = hostFlags_.hostSpan<uint32_t>().data();
}

void StopGlobals::raise(Flag flag) {
  if (uint32_t* words = relayed_) {
    std::atomic_ref(words[flag]).store(1);
    return;
  }
  // The kernel's own stream would deliver it only once the kernel had ended.
  const Stream side(stream_.device());
  store(side, flags_[flag], 1);
  side.synchronize();
}

void StopGlobals::clear(Flag flag) {
  stream_.synchronize();  // A running kernel may not have seen the flag yet.
  if (uint32_t* words = relayed_) std::atomic_ref(words[flag]).store(0);
  stream_.fill(flags_[flag], 0);
  stream_.synchronize();
}

bool StopGlobals::isRaised(Flag flag) const {
  uint64_t value = 0;
  stream_.download(&value, firstWord(flags_[flag]));
  uint32_t* words = relayed_;
  return value != 0 || (words != nullptr && std::atomic_ref(words[flag]).load() != 0);
}

}  // namespace kiln::device
