#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

// X(member, function, the CUDA version that brought it, if later than the oldest that Kiln serves)
#define KILN_DRIVER_FUNCTIONS(X)                                              \
  X(init, cuInit, 0)                                                          \
  X(driverGetVersion, cuDriverGetVersion, 0)                                  \
  X(getErrorName, cuGetErrorName, 0)                                          \
  X(deviceGet, cuDeviceGet, 0)                                                \
  X(deviceGetCount, cuDeviceGetCount, 0)                                      \
  X(deviceGetName, cuDeviceGetName, 0)                                        \
  X(deviceGetUuid, cuDeviceGetUuid, 0)                                        \
  X(deviceGetPciBusId, cuDeviceGetPCIBusId, 0)                                \
  X(deviceGetAttribute, cuDeviceGetAttribute, 0)                              \
  X(deviceTotalMem, cuDeviceTotalMem, 0)                                      \
  X(deviceCanAccessPeer, cuDeviceCanAccessPeer, 0)                            \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, 0)                            \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease, 0)                          \
  X(ctxDestroy, cuCtxDestroy, 0)                                              \
  X(ctxGetCurrent, cuCtxGetCurrent, 0)                                        \
  X(ctxPushCurrent, cuCtxPushCurrent, 0)                                      \
  X(ctxPopCurrent, cuCtxPopCurrent, 0)                                        \
  X(ctxGetDevice, cuCtxGetDevice, 0)                                          \
  X(ctxSynchronize, cuCtxSynchronize, 0)                                      \
  X(ctxEnablePeerAccess, cuCtxEnablePeerAccess, 0)                            \
  X(streamCreate, cuStreamCreate, 0)                                          \
  X(streamDestroy, cuStreamDestroy, 0)                                        \
  X(streamGetCtx, cuStreamGetCtx, 0)                                          \
  X(streamQuery, cuStreamQuery, 0)                                            \
  X(streamSynchronize, cuStreamSynchronize, 0)                                \
  X(streamWaitEvent, cuStreamWaitEvent, 0)                                    \
  X(eventCreate, cuEventCreate, 0)                                            \
  X(eventDestroy, cuEventDestroy, 0)                                          \
  X(eventRecord, cuEventRecord, 0)                                            \
  X(eventQuery, cuEventQuery, 0)                                              \
  X(eventSynchronize, cuEventSynchronize, 0)                                  \
  X(eventElapsedTime, cuEventElapsedTime, 0)                                  \
  X(memGetInfo, cuMemGetInfo, 0)                                              \
  X(memAlloc, cuMemAlloc, 0)                                                  \
  X(memAllocManaged, cuMemAllocManaged, 0)                                    \
  X(memFree, cuMemFree, 0)                                                    \
  X(memHostAlloc, cuMemHostAlloc, 0)                                          \
  X(memFreeHost, cuMemFreeHost, 0)                                            \
  X(memHostRegister, cuMemHostRegister, 0)                                    \
  X(memHostUnregister, cuMemHostUnregister, 0)                                \
  X(memHostGetDevicePointer, cuMemHostGetDevicePointer, 0)                    \
  X(memGetAddressRange, cuMemGetAddressRange, 0)                              \
  X(pointerGetAttributes, cuPointerGetAttributes, 0)                          \
  X(memPoolCreate, cuMemPoolCreate, 0)                                        \
  X(memPoolDestroy, cuMemPoolDestroy, 0)                                      \
  X(memPoolSetAttribute, cuMemPoolSetAttribute, 0)                            \
  X(memPoolGetAttribute, cuMemPoolGetAttribute, 0)                            \
  X(memPoolSetAccess, cuMemPoolSetAccess, 0)                                  \
  X(memPoolTrimTo, cuMemPoolTrimTo, 0)                                        \
  X(memAllocFromPoolAsync, cuMemAllocFromPoolAsync, 0)                        \
  X(memFreeAsync, cuMemFreeAsync, 0)                                          \
  X(memcpyAsync, cuMemcpyAsync, 0)                                            \
  X(memcpyPeerAsync, cuMemcpyPeerAsync, 0)                                    \
  X(memsetD8Async, cuMemsetD8Async, 0)                                        \
  X(memGetAllocationGranularity, cuMemGetAllocationGranularity, 0)            \
  X(memAddressReserve, cuMemAddressReserve, 0)                                \
  X(memAddressFree, cuMemAddressFree, 0)                                      \
  X(memCreate, cuMemCreate, 0)                                                \
  X(memRelease, cuMemRelease, 0)                                              \
  X(memMap, cuMemMap, 0)                                                      \
  X(memUnmap, cuMemUnmap, 0)                                                  \
  X(memSetAccess, cuMemSetAccess, 0)                                          \
  X(memGetHandleForAddressRange, cuMemGetHandleForAddressRange, 0)            \
  X(ipcGetMemHandle, cuIpcGetMemHandle, 0)                                    \
  X(ipcOpenMemHandle, cuIpcOpenMemHandle, 0)                                  \
  X(ipcCloseMemHandle, cuIpcCloseMemHandle, 0)                                \
  X(linkCreate, cuLinkCreate, 0)                                              \
  X(linkAddData, cuLinkAddData, 0)                                            \
  X(linkComplete, cuLinkComplete, 0)                                          \
  X(linkDestroy, cuLinkDestroy, 0)                                            \
  X(moduleLoadDataEx, cuModuleLoadDataEx, 0)                                  \
  X(moduleUnload, cuModuleUnload, 0)                                          \
  X(moduleGetFunction, cuModuleGetFunction, 0)                                \
  X(moduleGetGlobal, cuModuleGetGlobal, 0)                                    \
  X(moduleGetFunctionCount, cuModuleGetFunctionCount, 12040)                  \
  X(moduleEnumerateFunctions, cuModuleEnumerateFunctions, 12040)              \
  X(funcGetName, cuFuncGetName, 12030)                                        \
  X(funcGetParamInfo, cuFuncGetParamInfo, 12040)                              \
  X(funcGetAttribute, cuFuncGetAttribute, 0)                                  \
  X(funcSetAttribute, cuFuncSetAttribute, 0)                                  \
  X(occupancyMaxActiveBlocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, 0) \
  X(occupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSize, 0)      \
  X(launchKernel, cuLaunchKernel, 0)                                          \
  X(launchHostFunc, cuLaunchHostFunc, 0)

namespace kiln::device {

/// The outcome of one driver call.
struct [[nodiscard]] Status {
  CUresult code;
  const char* call;

  bool ok() const { return code == CUDA_SUCCESS; }

  /// On failure, throws the error that fits, naming the call, the device and the remedy.
  void check(std::string_view device = {}) const {
    if (!ok()) raise(device);
  }
  [[noreturn]] void raise(std::string_view device, std::string_view detail = {}) const;

  /// On failure, logs it: for destructors.
  void warn() const noexcept;

  /// Such as "cuInit failed: CUDA_ERROR_NO_DEVICE".
  std::string describe(std::string_view device = {}) const;
};

template <typename Pointer>
struct DriverFunction;

/// One that the driver lacks fails with CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER.
template <typename... Parameters>
struct DriverFunction<CUresult (*)(Parameters...)> {
  CUresult (*pointer)(Parameters...) = nullptr;
  const char* name = nullptr;

  explicit operator bool() const { return pointer != nullptr; }
  Status operator()(Parameters... arguments) const {
    return {pointer != nullptr ? pointer(arguments...) : CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
            name};
  }
};

struct Driver {
  int version = 0;
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a name that is declared.
#define KILN_DECLARE(member, function, since) DriverFunction<decltype(&(function))> member;
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
  /// The form that every driver has, which cuda.h no longer declares.
  DriverFunction<CUresult (*)(CUcontext*, unsigned, CUdevice)> ctxCreate;
};

/// libcuda, or the library that KILN_CUDA_DRIVER names: loaded and started on first use, and never
/// unloaded.
/// @throws DeviceError  It is missing, too old, or finds no GPU.
const Driver& driver();

/// Such as "12.4".
std::string formatCudaVersion(int version);

}  // namespace kiln::device
