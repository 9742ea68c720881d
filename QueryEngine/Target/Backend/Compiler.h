#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "CudaMgr/Cuda/GpuModels.h"
#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Ir/IrModule.h"

namespace kiln {

using device::kOldestComputeCapability;

/// What code is generated for, in LLVM's terms.
struct Architecture {
  TargetKind kind;
  std::string triple;
  std::string processor;
  std::string features;
};

/// This machine's processor, with every instruction set that it has.
Architecture hostArchitecture();

/// The newest architecture that LLVM knows and such a GPU can run.
/// @throws UnsupportedError  The GPU is too old.
Architecture cudaArchitecture(int computeCapability);

/// Registers the targets, and makes LLVM's fatal errors throw. The functions here all call it.
void initializeLlvm();

/// Makes the errors that LLVM reports through `ir`'s context throw an `UnsupportedError`.
void throwOnErrors(const IrModule& ir);

enum class Output : uint8_t {
  OptimizedIr,
  Assembly,
  Loadable,  ///< An object file for the CPU; PTX for a GPU.
};

/// Checks the module, links the runtime, optimises and emits. Thread-safe. With KILN_DUMP_DIR set,
/// writes each stage to that folder.
/// @throws UnsupportedError  The architecture cannot do one of the operations.
/// @throws InterruptedError  `stop` was requested.
/// @throws Error  The IR is malformed.
std::string compileIr(IrModule ir, const Architecture& architecture, Output output,
                      const StopToken* stop = nullptr);

/// Makes the host's object files with next to no optimisation. Setting LLVM up for a processor
/// takes longer than such a compile, so that is kept from one to the next. Thread-safe.
class QuickCompiler {
 public:
  explicit QuickCompiler(Architecture host);
  ~QuickCompiler();

  /// False for a kernel so large that its compile must heed a stop, and its locals share the stack.
  static bool suits(const IrModule& ir);

  /// @throws UnsupportedError, Error  As `compileIr`.
  std::string compile(IrModule ir);

 private:
  struct Tools;

  const Architecture host_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Tools>> idle_;
};

/// KILN_DUMP_DIR; empty if that is not set.
std::string dumpFolder();

/// Everything that code generation reads from a module, in little memory.
struct SavedIr {
  explicit SavedIr(const IrModule& ir);
  IrModule restore() const;

  std::string bitcode;
  std::string entry;
  unsigned blockSize;
  size_t sharedBytes;
  std::string key;  ///< The `fingerprint` of the others.
};

/// 64 hexadecimal digits that identify the bytes.
std::string fingerprint(std::string_view bytes);

}  // namespace kiln
