#ifndef KILN_DEVICE_STOP_CUH
#define KILN_DEVICE_STOP_CUH

// Lets a hand-written CUDA kernel be stopped through kiln::device. It includes nothing, so it
// serves nvcc, NVRTC and Clang alike. Include it in one source of a module, and poll in every loop
// whose length depends on data:
//
//   while (hasWork()) {
//     if (kiln::device::shouldStop()) return;
//     ...
//   }
//
// Threads may disagree for a moment, so vote (__syncthreads_or) before leaving ahead of a barrier.
// A poll reads a few words of device memory: in a tight loop, poll every few dozen turns.

#define KILN_ON_DEVICE __attribute__((device))

extern "C" {
KILN_ON_DEVICE unsigned long long dw_cycle_budget = 0;
/// For each multiprocessor, its clock at its first poll.
KILN_ON_DEVICE unsigned long long dw_sm_cycle_start[1024] = {};
KILN_ON_DEVICE unsigned dw_abort = 0;
KILN_ON_DEVICE unsigned runtime_interrupt_flag = 0;
/// The address of two words of host memory: the interrupt, then the abort.
KILN_ON_DEVICE unsigned long long kiln_host_stop_flags = 0;
KILN_ON_DEVICE unsigned long long kiln_next_relay_ns = 0;
}

namespace kiln {
namespace device {

/// What a kernel gets for a `KernelControl` argument.
struct Control {
  unsigned status;
  unsigned unused;
  unsigned long long nextRelayNs;
  const unsigned* hostStopFlag;
  unsigned long long words[29];
};

namespace detail {

template <typename T>
KILN_ON_DEVICE inline T load(const T* address) {
  return *static_cast<const volatile T*>(address);
}

KILN_ON_DEVICE inline void raise(unsigned* flag) {
  unsigned old;
  asm volatile("atom.cas.b32 %0, [%1], 0, 1;" : "=r"(old) : "l"(flag) : "memory");
}

KILN_ON_DEVICE inline bool replace(unsigned long long* word, unsigned long long expected,
                                   unsigned long long desired) {
  unsigned long long old;
  asm volatile("atom.cas.b64 %0, [%1], %2, %3;"
               : "=l"(old)
               : "l"(word), "l"(expected), "l"(desired)
               : "memory");
  return old == expected;
}

/// True for one thread in each 100 microseconds. If all read host memory, a stop would take 9 ms.
KILN_ON_DEVICE inline bool winsRelay(unsigned long long* nextNs) {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  const unsigned long long next = load(nextNs);
  if (now < next) return false;
  // One lane speaks for its warp.
  unsigned active, lower;
  asm volatile("activemask.b32 %0;" : "=r"(active));
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower));
  return (active & lower) == 0 && replace(nextNs, next, now + 100000);
}

KILN_ON_DEVICE inline void relay() {
  const unsigned* host = reinterpret_cast<const unsigned*>(kiln_host_stop_flags);
  if (host == nullptr || !winsRelay(&kiln_next_relay_ns)) return;
  if (load(host) != 0) raise(&runtime_interrupt_flag);
  if (load(host + 1) != 0) raise(&dw_abort);
}

KILN_ON_DEVICE inline void spendBudget() {
  if (dw_cycle_budget == 0) return;
  unsigned multiprocessor;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  unsigned long long* slot = &dw_sm_cycle_start[multiprocessor % 1024];
  const unsigned long long start = load(slot);
  unsigned long long now;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(now) : : "memory");
  if (start == 0) {
    replace(slot, 0, now);
  } else if (now > start && now - start > dw_cycle_budget) {
    raise(&dw_abort);
  }
}

}  // namespace detail

/// Polls the module's watchdog and interrupter, which `DeviceKernel` sets.
KILN_ON_DEVICE inline bool shouldStop() {
  detail::relay();
  detail::spendBudget();
  return (detail::load(&runtime_interrupt_flag) | detail::load(&dw_abort)) != 0;
}

/// Polls one launch's control block.
KILN_ON_DEVICE inline bool shouldStop(Control* control) {
  if (detail::winsRelay(&control->nextRelayNs) && detail::load(control->hostStopFlag) != 0) {
    detail::raise(&control->status);
  }
  return detail::load(&control->status) != 0;
}

}  // namespace device
}  // namespace kiln

#undef KILN_ON_DEVICE

#endif  // KILN_DEVICE_STOP_CUH
