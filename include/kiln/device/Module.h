#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/device/Buffer.h"

namespace kiln::device {

class ModuleState;

struct CompileOptions {
  std::vector<std::string> options;    ///< For NVRTC, such as "-DTILE=32" or "--use_fast_math".
  std::vector<std::string> templates;  ///< Kernels to instantiate, such as "scale<float>".
};

/// Code loaded on a GPU; `createDeviceKernel` gives its kernels. Loading waits for the kernels that
/// are running. Unloading would too, so it is put off until the device is idle.
class Module {
 public:
  /// @param image  PTX, a cubin or a fatbin; not needed after the call. Threads that load PTX at
  ///               once assemble in parallel.
  /// @throws InputError  The image is damaged; for PTX the message holds the assembler's log.
  /// @throws UnsupportedError  It is for another GPU or a newer driver, or `device` is the CPU.
  static Module load(const Device& device, std::string_view image);
  static Module loadFile(const Device& device, const std::string& path);

  /// Compiles a CUDA source with the NVRTC that is installed, and loads it. The source may include
  /// its neighbours, CUB and the toolkit's other headers, `<cstdint>` and its like, and
  /// kiln/device/Stop.cuh.
  /// @throws InputError  It does not compile; the message holds the log.
  /// @throws UnsupportedError  There is no NVRTC.
  static Module compileFile(const Device& device, const std::string& path,
                            const CompileOptions& options = {});

  /// The cubin that the driver makes of `ptx` for `device`. Waits for no kernel.
  static std::string assemble(const Device& device, std::string_view ptx);

  const Device& device() const;

  /// The kernels' names as the linker spells them. Needs a driver of CUDA 12.4.
  std::vector<std::string> kernelNames() const;

  bool hasGlobal(const std::string& name) const;
  /// A `__device__` or `__constant__` variable's memory, which keeps the module loaded.
  Buffer global(const std::string& name) const;

  /// These copy on the device's default stream, and wait.
  /// @throws InputError  There is no such variable, or its size is not that of `T`.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  T get(const std::string& name) const {
    T value{};
    globalOfSize(name, sizeof(T)).read(0, &value, sizeof(T));
    return value;
  }
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void set(const std::string& name, const T& value) const {
    globalOfSize(name, sizeof(T)).write(0, &value, sizeof(T));
  }

  /// The `CUmodule`.
  void* nativeHandle() const;

  /// For Kiln's own use.
  ModuleState& state() const { return *state_; }

 private:
  explicit Module(std::shared_ptr<ModuleState> state) : state_(std::move(state)) {}
  Buffer globalOfSize(const std::string& name, size_t bytes) const;

  std::shared_ptr<ModuleState> state_;
};

}  // namespace kiln::device
