#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Ir/IrModule.h"

namespace kiln {

namespace device {
class DeviceKernel;
}

/// A kernel that may begin as quick code, which compiles in a fraction of the time of tuned code
/// and gives the same results more slowly. Thread-safe; its backend must outlive every call.
class TieredKernel {
 public:
  virtual ~TieredKernel() = default;

  /// The best code so far. It lasts as long as this does.
  virtual const PipelineKernel& code() const = 0;
  /// Whether better code is still to be had.
  virtual bool isQuick() const = 0;
  /// Has it tuned in the background.
  virtual void tuneSoon() = 0;
  /// Counts a run by any query, and does the same once there have been several.
  virtual void noteRun() = 0;
  /// Tunes it now. If LLVM cannot, the quick code stays for good.
  /// @throws InterruptedError  `stop` was requested.
  virtual void tune(const StopToken& stop) = 0;
};

/// Turns IR into machine code for one architecture: links the runtime's bitcode, optimises, and
/// emits. Thread-safe; calls compile in parallel.
///
/// A module arrives without a triple or data layout. Its entry is its only external function, with
/// the calling convention that `CpuWorker` describes.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The optimised IR as text.
  virtual std::string optimizedIr(IrModule ir) const = 0;
  /// PTX, or the host's assembly.
  virtual std::string assembly(IrModule ir) const = 0;
  /// Compiles and loads the kernel, unless the same IR was compiled before: by this backend, or
  /// by any process that shares its disk cache (see kiln/KernelCache.h).
  /// @throws UnsupportedError  The IR has an operation that this architecture cannot do exactly.
  /// @throws InterruptedError  `stop` was requested; it is heeded between LLVM's passes.
  virtual std::shared_ptr<PipelineKernel> compile(IrModule ir, const StopToken* stop = nullptr) = 0;

  /// `QuickOnce` is tuned code for a kernel that has been quick code before, in any process.
  enum class Tier : uint8_t { Quick, QuickOnce, Tuned };
  /// The same, as code of at least that tier. A GPU has no quick code.
  virtual std::shared_ptr<TieredKernel> compileTiered(IrModule ir, Tier tier,
                                                      const StopToken& stop) = 0;

  enum class Language : uint8_t { Ir, Ptx };
  /// The same for a host program's kernel, which has parameters of its own; see ForeignIr.h.
  /// @throws InputError  The code is malformed.
  virtual std::shared_ptr<device::DeviceKernel> compileForeign(Language language,
                                                               std::string_view code,
                                                               const std::string& entry) = 0;

  struct CacheCounts {
    uint64_t hits = 0;  ///< Kernels that were already loaded.
    uint64_t compiles = 0;
    uint64_t quickCompiles = 0;  ///< Not among those.
    uint64_t diskHits = 0;
  };
  virtual CacheCounts cacheCounts() const = 0;
};

std::unique_ptr<Backend> makeBackend(std::shared_ptr<ComputeDevice> device);

/// A backend for a GPU that need not be present, such as 90. It cannot `compile`.
/// @throws InputError  There is no such architecture.
std::unique_ptr<Backend> makeOfflineCudaBackend(int computeCapability);

}  // namespace kiln
