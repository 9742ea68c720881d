#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

// A stand-in for libcuda, which Kiln loads when KILN_CUDA_DRIVER names it. It keeps memory and
// copies it, at addresses that the host cannot read, and checks handles and contexts. It runs no
// kernel but the engine's read-back, and all work is done when its call returns. A test that links
// it can steer it from here.

namespace kiln::standin {

struct Gpu {
  std::set<int> peers;
  CUcomputemode mode = CU_COMPUTEMODE_DEFAULT;  ///< In any other, it cannot be opened.
  bool integrated = false;
  bool modern = true;  ///< Whether it has pools, virtual and managed memory, and DMA-BUF.
  size_t granularity = 2 << 20;
  size_t memoryBytes = 256 << 20;
  int computeCapability = 90;
  bool drivesDisplay = false;
  const char* name = "Stand-in";
};

struct Machine {
  int driverVersion = 13000;
  /// Two peers, one on its own, one that another process holds, and a plain integrated one.
  std::vector<Gpu> gpus = {{.peers = {1}},
                           {.peers = {0}, .granularity = 4 << 20},
                           {},
                           {.peers = {0}, .mode = CU_COMPUTEMODE_EXCLUSIVE_PROCESS},
                           {.integrated = true, .modern = false}};

  /// The calls whose numbers are in this range fail. One that releases something still does so.
  uint64_t failFrom = 0;
  uint64_t failTo = 0;
  CUresult failure = CUDA_ERROR_UNKNOWN;

  /// Makes a launch leave its stream busy until something waits for it.
  bool holdKernels = false;

  /// What it answers, as the management library, for every GPU.
  unsigned long long throttleReasons = 0;
};

struct Record {
  uint64_t calls = 0;
  std::map<std::string, int> liveHandles;  ///< By kind; none is 0.
  std::vector<std::string> misuses;        ///< Calls without a context, or with a dead handle.
  int implicitWaits = 0;                   ///< Frees and unloads while a stream was busy.
  int directPeerCopies = 0;
  int stagedPeerCopies = 0;
  int launches = 0;
  unsigned lastGridX = 0;
  unsigned lastBlockX = 0;
};

/// Neither is thread-safe.
Machine& machine();
Record& record();

/// Whether a kernel of `gpu` could use the memory at `address`.
bool canAddress(int gpu, uint64_t address);

}  // namespace kiln::standin
