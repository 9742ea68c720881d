#pragma once

#include <memory>
#include <string>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace kiln {

/// One kernel's IR, with a context of its own so that kernels compile in parallel.
struct IrModule {
  explicit IrModule(std::string entryName);
  IrModule(IrModule&&) noexcept;
  IrModule& operator=(IrModule&&) = delete;
  ~IrModule();

  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
  std::string entry;       ///< The kernel function.
  unsigned blockSize = 0;  ///< Threads for each block on a GPU.
  size_t sharedBytes = 0;  ///< Of its `dynamicArray`.
  bool isOfQuery = false;  ///< So somebody waits for it to compile.
};

}  // namespace kiln
