// Devices, contexts, streams and events.

#include <chrono>
#include <cstdio>
#include <utility>

#include "Tests/StandInDriver/Model.h"

using namespace kiln::standin;

struct CUctx_st : Counted {
  explicit CUctx_st(int gpu) : Counted("context"), gpu(gpu) {}
  int gpu;
  int retains = 0;
};

struct CUstream_st : Counted {
  explicit CUstream_st(CUcontext context) : Counted("stream"), context(context) {}
  CUcontext context;
};

struct CUevent_st : Counted {
  explicit CUevent_st(CUcontext context) : Counted("event"), context(context) {}
  CUcontext context;
  std::chrono::steady_clock::time_point time;
};

namespace kiln::standin {
namespace {

/// Trivial to destroy, since calls still come while the program exits.
thread_local struct {
  CUcontext entries[16];
  int depth = 0;
} contextStack;

CUcontext currentContext() {
  return contextStack.depth == 0 ? nullptr : contextStack.entries[contextStack.depth - 1];
}

std::map<int, CUcontext>& primaryContexts() {
  static auto* const contexts = new std::map<int, CUcontext>;
  return *contexts;
}

const Gpu& gpuAt(CUdevice device) {
  require(static_cast<size_t>(device) < machine().gpus.size(), CUDA_ERROR_INVALID_DEVICE);
  return machine().gpus[device];
}

int attributeOf(const Gpu& gpu, CUdevice_attribute attribute) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.computeCapability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.computeCapability % 10},
      {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, gpu.drivesDisplay},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu.mode},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.integrated},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 20},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, gpu.modern},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, gpu.modern},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, gpu.modern},
      {CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, gpu.modern}};
  return values.contains(attribute) ? values.at(attribute) : 0;
}

}  // namespace

// None of these is destroyed, since calls still come while the program exits.
Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}
Record& record() {
  static auto* const instance = new Record;
  return *instance;
}
Model& model() {
  static auto* const instance = new Model;
  return *instance;
}

Counted::Counted(std::string kind) : kind_(std::move(kind)) { ++record().liveHandles[kind_]; }

Counted::~Counted() {
  if (--record().liveHandles[kind_] == 0) record().liveHandles.erase(kind_);
}

int currentGpu() { return gpuOf(currentContext()); }
int gpuOf(CUcontext context) { return use(context).gpu; }

void require(bool condition, CUresult code) {
  if (!condition) throw CUresult(code);
}

void expect(bool condition, CUresult code, const std::string& misuse) {
  if (!condition) record().misuses.push_back(misuse);
  require(condition, code);
}

void useStream(CUstream stream) {
  expect(use(stream).context == currentContext(), CUDA_ERROR_INVALID_HANDLE, "a foreign stream");
}

void waitImplicitly() {
  if (!model().busyStreams.empty()) ++record().implicitWaits;
  model().busyStreams.clear();
}

CUresult runCall(Needs needs, const char* name, void (*invoke)(const void*), const void* body) {
  const std::scoped_lock lock(model().mutex);
  const uint64_t number = ++record().calls;
  const bool fails = machine().failFrom <= number && number <= machine().failTo;
  const bool releases = needs == Needs::ContextToRelease || needs == Needs::NothingToRelease;
  if (fails && !releases) return machine().failure;
  // Entering the context may be what failed.
  const bool excused = releases && machine().failFrom != 0;
  try {
    if ((needs == Needs::Context || needs == Needs::ContextToRelease) && !excused) {
      expect(currentContext() != nullptr, CUDA_ERROR_INVALID_CONTEXT,
             std::string("no context in ") + name);
    }
    invoke(body);
  } catch (const CUresult& code) {
    return code;
  }
  return fails ? machine().failure : CUDA_SUCCESS;
}

}  // namespace kiln::standin

CUresult cuGetErrorName(CUresult code, const char** name) {
  static constexpr std::pair<CUresult, const char*> kNames[] = {
      {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"},
      {CUDA_ERROR_DEVICE_UNAVAILABLE, "CUDA_ERROR_DEVICE_UNAVAILABLE"}};
  for (const auto& [known, text] : kNames) {
    *name = text;
    if (known == code) return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned) {
  return call(Needs::Nothing, [] { require(!machine().gpus.empty(), CUDA_ERROR_NO_DEVICE); });
}
CUresult cuDriverGetVersion(int* version) {
  return call(Needs::Nothing, [&] { *version = machine().driverVersion; });
}
CUresult cuDeviceGetCount(int* count) {
  return call(Needs::Nothing, [&] { *count = static_cast<int>(machine().gpus.size()); });
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(Needs::Nothing, [&] { gpuAt(*device = ordinal); });
}
CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(Needs::Nothing, [&] { std::snprintf(name, length, "%s", gpuAt(device).name); });
}
CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return call(Needs::Nothing, [&] { std::snprintf(id, length, "0000:%02X:00.0", 0x3A + device); });
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call(Needs::Nothing,
              [&] { std::memset(uuid->bytes, 0xA0 + device, sizeof(uuid->bytes)); });
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call(Needs::Nothing, [&] { *bytes = gpuAt(device).memoryBytes; });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(Needs::Nothing, [&] { *value = attributeOf(gpuAt(device), attribute); });
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call(Needs::Nothing, [&] { *can = gpuAt(device).peers.contains(peer); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(Needs::Nothing, [&] {
    require(gpuAt(device).mode == CU_COMPUTEMODE_DEFAULT, CUDA_ERROR_DEVICE_UNAVAILABLE);
    CUcontext& primary = primaryContexts()[device];
    if (primary == nullptr) primary = create<CUctx_st>(device);
    ++primary->retains;
    *context = primary;
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(Needs::NothingToRelease, [&] {
    if (--use(primaryContexts()[device]).retains != 0) return;
    destroy(std::exchange(primaryContexts()[device], nullptr));
    std::erase_if(model().enabledPeers,
                  [&](auto pair) { return pair.first == device || pair.second == device; });
  });
}
extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  return call(Needs::Nothing, [&] {
    contextStack.entries[contextStack.depth++] = *context = create<CUctx_st>(device);
  });
}
CUresult cuCtxDestroy(CUcontext context) {
  return call(Needs::NothingToRelease, [&] { destroy(context); });
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(Needs::Nothing, [&] { *context = currentContext(); });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return call(Needs::Nothing, [&] { contextStack.entries[contextStack.depth++] = &use(context); });
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(Needs::NothingToRelease, [&] {
    expect(contextStack.depth != 0, CUDA_ERROR_INVALID_CONTEXT, "a pop too many");
    *context = contextStack.entries[--contextStack.depth];
  });
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return call(Needs::Context, [&] { *device = currentGpu(); });
}
CUresult cuCtxSynchronize() {
  return call(Needs::ContextToRelease, [] { model().busyStreams.clear(); });
}
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  return call(Needs::Context, [&] {
    require(gpuAt(currentGpu()).peers.contains(gpuOf(peer)), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(model().enabledPeers.emplace(currentGpu(), gpuOf(peer)).second,
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call(Needs::Context, [&] {
    expect(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "a blocking stream");
    *stream = create<CUstream_st>(currentContext());
  });
}
CUresult cuStreamDestroy(CUstream stream) {
  return call(Needs::ContextToRelease, [&] { destroy(stream); });
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call(Needs::Context, [&] { *context = use(stream).context; });
}
CUresult cuStreamQuery(CUstream stream) {
  return call(Needs::ContextToRelease,
              [&] { require(!model().busyStreams.contains(&use(stream)), CUDA_ERROR_NOT_READY); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return call(Needs::ContextToRelease, [&] { model().busyStreams.erase(&use(stream)); });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return call(Needs::Context, [&] {
    useStream(stream);
    use(event);
  });
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  const CUresult result = call(Needs::Context, [&] { useStream(stream); });
  if (result == CUDA_SUCCESS) function(data);
  return result;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return call(Needs::Context, [&] { *event = create<CUevent_st>(currentContext()); });
}
CUresult cuEventDestroy(CUevent event) {
  return call(Needs::ContextToRelease, [&] { destroy(event); });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call(Needs::Context, [&] {
    expect(use(event).context == use(stream).context, CUDA_ERROR_INVALID_HANDLE, "a foreign event");
    event->time = std::chrono::steady_clock::now();
  });
}
CUresult cuEventQuery(CUevent event) {
  return call(Needs::Context, [&] { use(event); });
}
CUresult cuEventSynchronize(CUevent event) {
  return call(Needs::Context, [&] { use(event); });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(Needs::Context, [&] {
    *milliseconds =
        std::chrono::duration<float, std::milli>(use(end).time - use(start).time).count();
  });
}
