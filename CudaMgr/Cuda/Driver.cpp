#include "CudaMgr/Cuda/Driver.h"

#include <dlfcn.h>

#include <cstdlib>

#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// cuda.h maps a function's name to that of its current version.
#define KILN_SYMBOL_OF(function) #function

namespace kiln::device {
namespace {

/// The first that reads PTX 7.8, which the hand-written kernels are; see KilnCudaImage.cmake.
constexpr int kOldestVersion = 11080;
constexpr int kOldestRelease = 520;

void* openLibrary() {
  const char* chosen = secure_getenv("KILN_CUDA_DRIVER");
  const char* path = chosen != nullptr && *chosen != 0 ? chosen : "libcuda.so.1";
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* why = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
    throw DeviceError(concat("No NVIDIA driver was found (", why, ")"));
  }
  return library;
}

template <typename Function>
void bind(Function& function, void* library, const char* name, const char* symbol) {
  function.name = name;
  function.pointer = reinterpret_cast<decltype(function.pointer)>(dlsym(library, symbol));
}

Driver loadTable() {
  void* library = openLibrary();
  Driver table;
#define KILN_BIND(member, function, since) \
  bind(table.member, library, #function, KILN_SYMBOL_OF(function));
  KILN_DRIVER_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  bind(table.ctxCreate, library, "cuCtxCreate", "cuCtxCreate_v2");
  // Its second version, of CUDA 12.8, has the same signature.
  if (!table.eventElapsedTime) {
    bind(table.eventElapsedTime, library, "cuEventElapsedTime", "cuEventElapsedTime");
  }

  if (!table.driverGetVersion(&table.version).ok()) {
    throw DeviceError("The NVIDIA driver does not tell its version; reinstall it");
  }
  if (table.version < kOldestVersion) {
    throw DeviceError(concat("The NVIDIA driver is too old: it serves CUDA ",
                             formatCudaVersion(table.version), ", and Kiln needs ",
                             formatCudaVersion(kOldestVersion), ". Install driver ", kOldestRelease,
                             " or newer, or use the target cpu"));
  }
#define KILN_GATE(member, function, since) \
  if (table.version < (since)) table.member.pointer = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_GATE)
#undef KILN_GATE
  return table;
}

/// The driver, perhaps not started yet.
const Driver& table() {
  static const Driver loaded = loadTable();
  return loaded;
}

const Driver& start() {
  const Status status = table().init(0);
  if (status.code == CUDA_ERROR_NO_DEVICE) {
    throw DeviceError("The NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  if (!status.ok()) throw DeviceError(concat(status.describe(), ". Check nvidia-smi"));
  return table();
}

enum class Fault : uint8_t { Device, Input, Unsupported, Memory };

struct Diagnosis {
  Fault fault;
  std::string_view remedy;
};

Diagnosis diagnose(CUresult code) {
  switch (code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return {Fault::Memory, "Out of memory; free some, or stop other users of the GPU"};
    case CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER:
      return {Fault::Unsupported, "The driver is too old for this call; upgrade it"};
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return {Fault::Unsupported,
              "The driver is too old for this PTX; upgrade it, or use the CPU target"};
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return {Fault::Unsupported, "The image has no code for this GPU; add some, or add PTX"};
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      return {Fault::Unsupported, "Install the driver's libnvidia-ptxjitcompiler"};
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
      return {Fault::Unsupported, "This GPU, driver or system cannot do that"};
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
      return {Fault::Input, "The image is not valid for this GPU"};
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
      return {Fault::Input, "Use a smaller block, or fewer registers"};
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
      return {Fault::Input, "Part of that memory is pinned already; take a view of it instead"};
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_LAUNCH_FAILED:
      return {Fault::Device,
              "A kernel faulted, and this process cannot use the GPU again; compute-sanitizer "
              "shows where"};
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      return {Fault::Device, "The display's watchdog ended a kernel; restart the process"};
    default:
      return {Fault::Device, "Check the GPU with nvidia-smi, or use the CPU target"};
  }
}

}  // namespace

std::string formatCudaVersion(int version) {
  return concat(version / 1000, ".", version % 1000 / 10);
}

const Driver& driver() {
  static const Driver& started = start();  // After a failure, the next call tries again.
  return started;
}

std::string Status::describe(std::string_view device) const {
  const char* name = nullptr;
  const bool named = table().getErrorName(code, &name).ok();
  return concat(call, " failed", device.empty() ? "" : " on ", device, ": ",
                named ? name : concat("CUDA error ", static_cast<int>(code)));
}

void Status::raise(std::string_view device, std::string_view detail) const {
  const auto [fault, remedy] = diagnose(code);
  const std::string message = concat(describe(device), ". ", remedy, ".", detail);
  if (fault == Fault::Input) throw InputError(message);
  if (fault == Fault::Unsupported) throw UnsupportedError(message);
  if (fault == Fault::Memory) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

void Status::warn() const noexcept {
  // At exit the driver may shut down, and free everything, before the last handles go.
  if (ok() || code == CUDA_ERROR_DEINITIALIZED) return;
  try {
    logWarning(describe());
  } catch (...) {
    logWarning(call);
  }
}

}  // namespace kiln::device
