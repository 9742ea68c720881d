// Memory of every kind, copies, virtual ranges and sharing.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "Tests/StandInDriver/Model.h"

using namespace kiln::standin;

struct CUmemPoolHandle_st : Counted {
  explicit CUmemPoolHandle_st(int gpu) : Counted("pool"), gpu(gpu) {}
  int gpu;
  std::set<int> users;
};

namespace kiln::standin {
namespace {

/// From here on no host has addresses, so reading the device's memory directly faults.
constexpr CUdeviceptr kDeviceAddresses = CUdeviceptr{1} << 60;

enum class Kind : uint8_t { Plain, Pooled, Managed, Pinned, Registered, Virtual, Imported, Global };
constexpr const char* kKindNames[] = {"plain",      "pooled",  "managed",  "pinned",
                                      "registered", "virtual", "imported", "global"};

struct Physical : Counted {
  Physical(int gpu, size_t bytes) : Counted("physical"), gpu(gpu), bytes(bytes) {}
  int gpu;
  size_t bytes;
};

struct Mapping {
  int gpu;
  size_t bytes;
  std::set<int> users;
};

struct Region : Counted {
  Region(Kind kind, size_t bytes)
      : Counted(kKindNames[static_cast<int>(kind)]), kind(kind), gpu(currentGpu()), bytes(bytes) {}
  ~Region() override {
    if (kind != Kind::Registered) munmap(backing, bytes);
    if (file >= 0) close(file);
  }
  bool onHost() const { return kind == Kind::Pinned || kind == Kind::Registered; }

  Kind kind;
  int gpu;
  size_t bytes;
  CUdeviceptr start = 0;
  char* backing = nullptr;
  int file = -1;  ///< Of plain memory, for other processes to open.
  CUmemoryPool pool = nullptr;
  std::map<CUdeviceptr, Mapping> mappings;
};

struct SharedFile {
  pid_t process;
  int file;
  ino_t inode;
  size_t bytes;
};

std::map<CUdeviceptr, Region*>& regions() {
  static auto* const byStart = new std::map<CUdeviceptr, Region*>;
  return *byStart;
}

Region* regionAt(CUdeviceptr address) {
  const auto after = regions().upper_bound(address);
  if (after == regions().begin()) return nullptr;
  Region* region = std::prev(after)->second;
  return address - region->start < region->bytes ? region : nullptr;
}

Region& regionHolding(CUdeviceptr address) {
  require(regionAt(address) != nullptr, CUDA_ERROR_INVALID_VALUE);
  return *regionAt(address);
}

size_t freeBytesOf(int gpu) {
  size_t free = machine().gpus[gpu].memoryBytes;
  for (const auto& [start, region] : regions()) {
    const bool counts = region->kind == Kind::Plain || region->kind == Kind::Pooled;
    if (counts && region->gpu == gpu) free -= region->bytes;
    for (const auto& [at, mapping] : region->mappings)
      free -= mapping.gpu == gpu ? mapping.bytes : 0;
  }
  return free;
}

Region& addRegion(Kind kind, size_t bytes, int file = -1) {
  static CUdeviceptr next = kDeviceAddresses;
  constexpr size_t kAlignment = 4 << 20;
  Region& region = *create<Region>(kind, bytes);
  region.file = file;
  const int flags = file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  region.backing = static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file, 0));
  const bool hostSeesIt = kind == Kind::Managed || kind == Kind::Pinned;
  region.start = hostSeesIt ? reinterpret_cast<CUdeviceptr>(region.backing) : next;
  next += (bytes / kAlignment + 2) * kAlignment;
  regions()[region.start] = &region;
  return region;
}

Region& allocate(Kind kind, size_t bytes) {
  require(bytes != 0, CUDA_ERROR_INVALID_VALUE);
  require(bytes <= freeBytesOf(currentGpu()), CUDA_ERROR_OUT_OF_MEMORY);
  if (kind != Kind::Plain) return addRegion(kind, bytes);
  const int file = memfd_create("stand-in", MFD_CLOEXEC);
  require(ftruncate(file, static_cast<off_t>(bytes)) == 0, CUDA_ERROR_OPERATING_SYSTEM);
  return addRegion(kind, bytes, file);
}

void release(CUdeviceptr start, const std::set<Kind>& kinds) {
  const auto found = regions().find(start);
  expect(found != regions().end() && kinds.contains(found->second->kind) &&
             found->second->mappings.empty(),
         CUDA_ERROR_INVALID_VALUE, "a bad free");
  destroy(found->second);
  regions().erase(found);
}

ino_t inodeOf(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

void describe(const Region* region, CUpointer_attribute attribute, void* answer) {
  const auto give = [answer](auto value) { std::memcpy(answer, &value, sizeof(value)); };
  if (region == nullptr) return;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    give(region->onHost() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
  }
  if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) give(int{region->kind == Kind::Managed});
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) give(region->gpu);
  if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE)
    give(reinterpret_cast<uintptr_t>(region->pool));
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) give(region->start);
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) give(region->bytes);
}

}  // namespace

char* resolve(CUdeviceptr address, size_t bytes) {
  if (address < kDeviceAddresses) return reinterpret_cast<char*>(address);
  const Region* region = regionAt(address);
  size_t usable = region != nullptr && region->kind != Kind::Virtual ? region->bytes : 0;
  if (region != nullptr) {
    for (const auto& [at, mapping] : region->mappings) usable += mapping.bytes;
  }
  expect(region != nullptr && address - region->start + bytes <= usable, CUDA_ERROR_INVALID_VALUE,
         "a transfer out of bounds");
  return region->backing + (address - region->start);
}

CUdeviceptr allocateGlobal(size_t bytes) { return addRegion(Kind::Global, bytes).start; }
void freeGlobal(CUdeviceptr address) { release(address, {Kind::Global}); }

bool canAddress(int gpu, uint64_t address) {
  const Region* region = regionAt(address);
  if (region == nullptr) return false;
  if (region->kind == Kind::Virtual) {
    return std::ranges::any_of(region->mappings, [&](const auto& entry) {
      return address - entry.first < entry.second.bytes && entry.second.users.contains(gpu);
    });
  }
  if (region->gpu == gpu || address < kDeviceAddresses) return true;
  return region->pool != nullptr ? region->pool->users.contains(gpu)
                                 : model().enabledPeers.contains({gpu, region->gpu});
}

}  // namespace kiln::standin

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call(Needs::Context, [&] {
    *free = freeBytesOf(currentGpu());
    *total = machine().gpus[currentGpu()].memoryBytes;
  });
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call(Needs::Context, [&] { *address = allocate(Kind::Plain, bytes).start; });
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
  return call(Needs::Context, [&] { *address = allocate(Kind::Managed, bytes).start; });
}
CUresult cuMemFree(CUdeviceptr address) {
  return call(Needs::ContextToRelease, [&] {
    waitImplicitly();
    release(address, {Kind::Plain, Kind::Managed});
  });
}
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return call(Needs::Context, [&] { *pointer = addRegion(Kind::Pinned, bytes).backing; });
}
CUresult cuMemFreeHost(void* pointer) {
  return call(Needs::ContextToRelease, [&] {
    waitImplicitly();
    release(reinterpret_cast<CUdeviceptr>(pointer), {Kind::Pinned});
  });
}
CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned) {
  return call(Needs::Context, [&] {
    const auto start = reinterpret_cast<CUdeviceptr>(pointer);
    require(regionAt(start) == nullptr, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    regions()[start] = create<Region>(Kind::Registered, bytes);
    regions()[start]->start = start;
  });
}
CUresult cuMemHostUnregister(void* pointer) {
  return call(Needs::ContextToRelease,
              [&] { release(reinterpret_cast<CUdeviceptr>(pointer), {Kind::Registered}); });
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned) {
  return call(Needs::Context, [&] {
    *address = reinterpret_cast<CUdeviceptr>(pointer);
    require(regionHolding(*address).onHost(), CUDA_ERROR_INVALID_VALUE);
  });
}
CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
  return call(Needs::Context, [&] {
    *start = regionHolding(address).start;
    *bytes = regionHolding(address).bytes;
  });
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  return call(Needs::Nothing, [&] {
    for (unsigned i = 0; i < count; ++i) describe(regionAt(address), attributes[i], answers[i]);
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return call(Needs::Context, [&] {
    require(machine().gpus[properties->location.id].modern, CUDA_ERROR_NOT_SUPPORTED);
    *pool = create<CUmemPoolHandle_st>(properties->location.id);
  });
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return call(Needs::ContextToRelease, [&] { destroy(pool); });
}
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute, void*) {
  return call(Needs::Context, [&] { use(pool); });
}
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute, void* value) {
  return call(Needs::Context, [&] {
    use(pool);
    *static_cast<cuuint64_t*>(value) = 0;  // It caches nothing.
  });
}
CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access, size_t) {
  return call(Needs::Context, [&] { use(pool).users.insert(access->location.id); });
}
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
  return call(Needs::Context, [&] { use(pool); });
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  return call(Needs::Context, [&] {
    useStream(stream);
    Region& region = allocate(Kind::Pooled, bytes);
    region.pool = &use(pool);
    *address = region.start;
  });
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return call(Needs::ContextToRelease, [&] {
    use(stream);
    release(address, {Kind::Pooled});
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(Needs::Context, [&] {
    useStream(stream);
    std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes);
  });
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext, CUdeviceptr from,
                           CUcontext fromContext, size_t bytes, CUstream stream) {
  return call(Needs::Context, [&] {
    useStream(stream);
    const bool direct = canAddress(gpuOf(toContext), from) || canAddress(gpuOf(fromContext), to);
    ++(direct ? record().directPeerCopies : record().stagedPeerCopies);
    std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes);
  });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  return call(Needs::Context, [&] {
    useStream(stream);
    expect(canAddress(currentGpu(), to), CUDA_ERROR_INVALID_VALUE, "a fill out of reach");
    std::memset(resolve(to, bytes), byte, bytes);
  });
}

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags) {
  return call(Needs::Context,
              [&] { *granularity = machine().gpus[properties->location.id].granularity; });
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  return call(Needs::Context, [&] { *address = addRegion(Kind::Virtual, bytes).start; });
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
  return call(Needs::ContextToRelease, [&] { release(address, {Kind::Virtual}); });
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  return call(Needs::Context, [&] {
    const int gpu = properties->location.id;
    expect(bytes % machine().gpus[gpu].granularity == 0, CUDA_ERROR_INVALID_VALUE, "an odd size");
    require(bytes <= freeBytesOf(gpu), CUDA_ERROR_OUT_OF_MEMORY);
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(create<Physical>(gpu, bytes));
  });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call(Needs::ContextToRelease, [&] { destroy(reinterpret_cast<Physical*>(handle)); });
}
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  return call(Needs::Context, [&] {
    const Physical& physical = use(reinterpret_cast<Physical*>(handle));
    expect(bytes == physical.bytes && regionAt(address) == regionAt(address + bytes - 1) &&
               address % machine().gpus[physical.gpu].granularity == 0,
           CUDA_ERROR_INVALID_VALUE, "a bad mapping");
    regionHolding(address).mappings[address] = {physical.gpu, bytes};
  });
}
CUresult cuMemUnmap(CUdeviceptr address, size_t) {
  return call(Needs::ContextToRelease, [&] {
    expect(regionHolding(address).mappings.erase(address) == 1, CUDA_ERROR_INVALID_VALUE,
           "a bad unmap");
  });
}
CUresult cuMemSetAccess(CUdeviceptr address, size_t, const CUmemAccessDesc* access, size_t count) {
  return call(Needs::Context, [&] {
    Mapping& mapping = regionHolding(address).mappings.at(address);
    for (size_t i = 0; i < count; ++i) {
      const int user = access[i].location.id;
      require(user == mapping.gpu || machine().gpus[user].peers.contains(mapping.gpu),
              CUDA_ERROR_INVALID_DEVICE);
      mapping.users.insert(user);
    }
  });
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t bytes,
                                       CUmemRangeHandleType, unsigned long long flags) {
  return call(Needs::Context, [&] {
    const size_t page = sysconf(_SC_PAGESIZE);
    expect(address % page == 0 && bytes % page == 0, CUDA_ERROR_INVALID_VALUE, "part of a page");
    expect(flags == 0 || machine().driverVersion >= 12080, CUDA_ERROR_INVALID_VALUE, "a new flag");
    *static_cast<int*>(handle) = dup(regionHolding(address).file);
  });
}
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return call(Needs::Context, [&] {
    const Region& region = regionHolding(address);
    require(region.kind == Kind::Plain, CUDA_ERROR_INVALID_VALUE);
    const SharedFile shared{getpid(), region.file, inodeOf(region.file), region.bytes};
    std::memcpy(handle->reserved, &shared, sizeof(shared));
  });
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  return call(Needs::Context, [&] {
    SharedFile shared{};
    std::memcpy(&shared, handle.reserved, sizeof(shared));
    const std::string path =
        "/proc/" + std::to_string(shared.process) + "/fd/" + std::to_string(shared.file);
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    const bool fresh = inodeOf(file) == shared.inode;
    if (!fresh && file >= 0) close(file);
    require(fresh, CUDA_ERROR_INVALID_HANDLE);
    *address = addRegion(Kind::Imported, shared.bytes, file).start;
  });
}
CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return call(Needs::ContextToRelease, [&] { release(address, {Kind::Imported}); });
}
