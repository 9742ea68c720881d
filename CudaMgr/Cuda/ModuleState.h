#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Cuda/StopGlobals.h"
#include "kiln/device/Module.h"

namespace kiln::device {

class ModuleState {
 public:
  struct Global {
    uint64_t address;
    size_t bytes;
  };

  /// @param binary  A cubin, a fatbin or PTX.
  ModuleState(Gpu& owner, std::string binary);
  ModuleState(const ModuleState&) = delete;
  ModuleState& operator=(const ModuleState&) = delete;
  ~ModuleState();

  CUmodule handle() const { return handle_; }
  std::optional<Global> findGlobal(const char* name) const;

  /// Looked up on first use: generated kernels have none.
  StopGlobals& stopGlobals();

  const Device device;
  Gpu& gpu;
  /// The linker's name for each of `CompileOptions::templates`.
  std::map<std::string, std::string> instantiations;

 private:
  /// With lazy loading the driver may read it later.
  std::shared_ptr<const std::string> binary_;
  CUmodule handle_ = nullptr;
  std::mutex mutex_;
  std::unique_ptr<StopGlobals> stopGlobals_;
};

}  // namespace kiln::device
