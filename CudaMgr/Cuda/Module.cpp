#include <algorithm>
#include <array>

#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Cuda/ModuleState.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

/// The options that make the driver's compiler report its errors.
class JitLog {
 public:
  JitLog() = default;
  JitLog(const JitLog&) = delete;
  JitLog& operator=(const JitLog&) = delete;

  static constexpr unsigned kOptions = 2;
  CUjit_option* options() { return options_.data(); }
  void** values() { return values_.data(); }

  void check(Status status, std::string_view device) const {
    if (!status.ok()) status.raise(device, text_[0] == 0 ? "" : concat("\n", text_.data()));
  }

 private:
  std::array<char, 8192> text_{};
  std::array<CUjit_option, kOptions> options_{CU_JIT_ERROR_LOG_BUFFER,
                                              CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, kOptions> values_{text_.data(), toPointer(text_.size() - 1)};
};

bool exportsFunction(std::string_view ptx) {
  for (size_t at = 0; (at = ptx.find(".func", at + 1)) != std::string_view::npos;) {
    const std::string_view before = ptx.substr(0, ptx.find_last_not_of(" \t\r\n", at - 1) + 1);
    if (before.ends_with(".weak") || before.ends_with(".visible")) return true;
  }
  return false;
}

}  // namespace

ModuleState::ModuleState(Gpu& owner, std::string binary)
    : device(owner.handle()),
      gpu(owner),
      binary_(std::make_shared<const std::string>(std::move(binary))) {
  const ContextScope scope(gpu.context());
  JitLog log;
  log.check(driver().moduleLoadDataEx(&handle_, binary_->data(), JitLog::kOptions, log.options(),
                                      log.values()),
            gpu.label);
}

ModuleState::~ModuleState() {
  gpu.retire([handle = handle_, binary = binary_] { driver().moduleUnload(handle).warn(); });
}

std::optional<ModuleState::Global> ModuleState::findGlobal(const char* name) const {
  const ContextScope scope(gpu.context());
  CUdeviceptr address = 0;
  size_t bytes = 0;
  const Status status = driver().moduleGetGlobal(&address, &bytes, handle_, name);
  if (status.code == CUDA_ERROR_NOT_FOUND) return std::nullopt;
  status.check(gpu.label);
  return Global{address, bytes};
}

StopGlobals& ModuleState::stopGlobals() {
  const std::scoped_lock lock(mutex_);
  if (!stopGlobals_) stopGlobals_ = std::make_unique<StopGlobals>(*this);
  return *stopGlobals_;
}

// cuModuleLoadData would compile too, but one module at a time in the whole process.
std::string Module::assemble(const Device& device, std::string_view ptx) {
  const Gpu& gpu = gpuOf(device, "PTX assembler");
  if (inspectImage(ptx) != ImageFormat::Ptx) throw InputError("The image is not PTX");
  const ContextScope scope(gpu.context());
  JitLog log;
  CUlinkState raw = nullptr;
  log.check(driver().linkCreate(JitLog::kOptions, log.options(), log.values(), &raw), gpu.label);
  const auto destroy = [](CUlinkState state) { driver().linkDestroy(state).warn(); };
  const std::unique_ptr<CUlinkState_st, decltype(destroy)> link(raw);

  std::string text(ptx.substr(0, ptx.find('\0')));
  log.check(driver().linkAddData(raw, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "module.ptx",
                                 0, nullptr, nullptr),
            gpu.label);
  void* cubin = nullptr;
  size_t bytes = 0;
  log.check(driver().linkComplete(raw, &cubin, &bytes), gpu.label);
  return {static_cast<const char*>(cubin), bytes};
}

Module Module::load(const Device& device, std::string_view image) {
  Gpu& gpu = gpuOf(device, "CUDA modules");
  // The linker compiles an exported function on its own, with more registers than a kernel with
  // launch bounds may call. The loader compiles the module as a whole.
  const bool isLinked = inspectImage(image) == ImageFormat::Ptx && !exportsFunction(image);
  return Module(
      std::make_shared<ModuleState>(gpu, isLinked ? assemble(device, image) : std::string(image)));
}

Module Module::loadFile(const Device& device, const std::string& path) {
  const std::string image = readFile(path);
  try {
    return load(device, image);
  } catch (const InputError& error) {
    throw InputError(concat(path, ": ", error.what()));
  }
}

const Device& Module::device() const { return state_->device; }

std::vector<std::string> Module::kernelNames() const {
  const std::string& label = state_->gpu.label;
  const ContextScope scope(state_->gpu.context());
  unsigned count = 0;
  driver().moduleGetFunctionCount(&count, state_->handle()).check(label);
  if (count == 0) return {};
  std::vector<CUfunction> functions(count);
  driver().moduleEnumerateFunctions(functions.data(), count, state_->handle()).check(label);
  std::vector<std::string> names;
  for (CUfunction function : functions) {
    const char* name = nullptr;
    driver().funcGetName(&name, function).check(label);
    names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

bool Module::hasGlobal(const std::string& name) const {
  return state_->findGlobal(name.c_str()).has_value();
}

Buffer Module::global(const std::string& name) const {
  const auto found = state_->findGlobal(name.c_str());
  if (!found) throw InputError(concat("The module has no global named '", name, "'"));
  auto memory = std::make_shared<Allocation>(device(), MemoryKind::Device, found->bytes,
                                             Allocation::Origin::Foreign);
  memory->address = found->address;
  memory->owner = state_;
  return Buffer(std::move(memory));
}

Buffer Module::globalOfSize(const std::string& name, size_t bytes) const {
  Buffer variable = global(name);
  if (variable.size() != bytes) {
    throw InputError(concat("Global '", name, "' has ", variable.size(), " bytes, not ", bytes));
  }
  return variable;
}

void* Module::nativeHandle() const { return state_->handle(); }

}  // namespace kiln::device
