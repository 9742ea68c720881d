#include "kiln/device/Sharing.h"

#include <unistd.h>

#include <boost/crc.hpp>
#include <chrono>
#include <cstring>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

constexpr std::string_view kMagic = "KILNIPC1";

/// The serialised handle. It never leaves the machine, so byte order does not matter.
struct IpcRecord {
  char magic[8];
  char gpuUuid[40];
  uint64_t process;
  uint64_t offset;
  uint64_t bytes;
  CUipcMemHandle handle;
  uint64_t checksum;
};
static_assert(std::has_unique_object_representations_v<IpcRecord>);

uint64_t checksumOf(const IpcRecord& record) {
  boost::crc_32_type crc;
  crc.process_bytes(&record, offsetof(IpcRecord, checksum));
  return crc.checksum();
}

IpcRecord recordOf(std::string_view bytes) {
  IpcRecord record{};
  std::memcpy(&record, bytes.data(), sizeof(record));
  return record;
}

/// More than the process id, which two containers may share.
uint64_t thisProcess() {
  static const auto firstUse = std::chrono::steady_clock::now().time_since_epoch().count();
  return static_cast<uint64_t>(firstUse) << 24 ^ static_cast<uint64_t>(getpid());
}

Gpu& exporterOf(const Buffer& buffer, std::string_view feature) {
  Gpu& gpu = gpuOf(buffer.device(), feature);
  if (buffer.kind() != MemoryKind::Device) {
    throw UnsupportedError(concat(feature, " cannot share ", toString(buffer.kind()),
                                  " memory; allocate it as MemoryKind::Device"));
  }
  if (buffer.size() == 0) throw InputError(concat(feature, " cannot share an empty buffer"));
  return gpu;
}

}  // namespace

IpcHandle IpcHandle::of(const Buffer& buffer) {
  const Gpu& gpu = exporterOf(buffer, "IPC");
  requireFeature(gpu, gpu.info.hasIpc, "IPC");
  const Allocation::Origin origin = buffer.allocation()->origin;
  if (origin == Allocation::Origin::Virtual || origin == Allocation::Origin::Imported) {
    throw UnsupportedError("IPC shares plain allocations only, not virtual or imported memory");
  }
  const ContextScope scope(gpu.context());
  CUdeviceptr base = 0;
  size_t length = 0;
  driver().memGetAddressRange(&base, &length, buffer.deviceAddress()).check(gpu.label);

  IpcRecord record{
      .process = thisProcess(), .offset = buffer.deviceAddress() - base, .bytes = buffer.size()};
  kMagic.copy(record.magic, sizeof(record.magic));
  gpu.info.uuid.copy(record.gpuUuid, sizeof(record.gpuUuid));
  const Status status = driver().ipcGetMemHandle(&record.handle, base);
  if (status.code == CUDA_ERROR_INVALID_VALUE) {
    throw UnsupportedError(
        concat(status.describe(gpu.label), ". IPC shares plain allocations only."));
  }
  status.check(gpu.label);
  record.checksum = checksumOf(record);
  return IpcHandle({reinterpret_cast<const char*>(&record), sizeof(record)});
}

IpcHandle IpcHandle::parse(std::string_view bytes) {
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    throw InputError("These bytes are no IPC handle of this version of Kiln");
  }
  if (bytes.size() != sizeof(IpcRecord)) {
    throw InputError(concat("The IPC handle is ",
                            bytes.size() < sizeof(IpcRecord) ? "cut off" : "too long", ": it has ",
                            bytes.size(), " bytes, not ", sizeof(IpcRecord)));
  }
  const IpcRecord record = recordOf(bytes);
  if (record.checksum != checksumOf(record)) throw InputError("The IPC handle is damaged");
  return IpcHandle(std::string(bytes));
}

size_t IpcHandle::size() const { return recordOf(bytes_).bytes; }

Buffer IpcHandle::open() const {
  const IpcRecord record = recordOf(bytes_);
  return open(Device::gpu(std::string_view(record.gpuUuid, sizeof(record.gpuUuid))));
}

Buffer IpcHandle::open(const Device& device) const {
  const Gpu& gpu = gpuOf(device, "IPC");
  requireFeature(gpu, gpu.info.hasIpc, "IPC");
  const IpcRecord record = recordOf(bytes_);
  if (record.process == thisProcess()) {
    throw InputError("This process made the IPC handle, and cannot open it; use the buffer itself");
  }
  auto memory = std::make_shared<Allocation>(device, MemoryKind::Device, record.bytes,
                                             Allocation::Origin::Imported);
  const ContextScope scope(gpu.context());
  CUdeviceptr base = 0;
  const Status status =
      driver().ipcOpenMemHandle(&base, record.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (status.code == CUDA_ERROR_INVALID_VALUE || status.code == CUDA_ERROR_INVALID_HANDLE ||
      status.code == CUDA_ERROR_MAP_FAILED) {
    throw InputError(
        concat(status.describe(gpu.label),
               ". The IPC handle is stale: its process has freed the buffer or ended."));
  }
  status.check(gpu.label);
  // Not retired: the exporter may free the memory as soon as it hears that this is closed.
  memory->release = [&gpu, base] {
    const ContextScope closing(gpu.context(), std::nothrow);
    driver().ctxSynchronize().warn();
    driver().ipcCloseMemHandle(base).warn();
  };

  CUdeviceptr start = 0;
  size_t length = 0;
  driver().memGetAddressRange(&start, &length, base).check(gpu.label);
  const size_t available = start + length - base;
  if (record.offset > available || record.bytes > available - record.offset) {
    throw InputError("The IPC handle is stale: it names more than its allocation holds");
  }
  memory->address = base + record.offset;
  return Buffer(std::move(memory));
}

DmaBuf DmaBuf::of(const Buffer& buffer, DmaBufMapping mapping) {
  constexpr int kPcieMappingVersion = 12080;
  const Gpu& gpu = exporterOf(buffer, "DMA-BUF");
  requireFeature(gpu, gpu.info.hasDmaBuf, "DMA-BUF export");
  DmaBuf exported{.offset = buffer.deviceAddress() % pageBytes()};
  exported.exportedBytes = roundUp(exported.offset + buffer.size(), pageBytes());

  const ContextScope scope(gpu.context());
  const auto exportWith = [&](unsigned long long flags) {
    return driver().memGetHandleForAddressRange(
        &exported.descriptor, buffer.deviceAddress() - exported.offset, exported.exportedBytes,
        CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, flags);
  };
  // A machine on which the flag makes no difference refuses it.
  exported.pcieMapping = mapping == DmaBufMapping::PreferPcie &&
                         driver().version >= kPcieMappingVersion &&
                         exportWith(CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE).ok();
  if (!exported.pcieMapping) exportWith(0).check(gpu.label);
  exported.owner = std::shared_ptr<void>(
      nullptr, [buffer, descriptor = exported.descriptor](void*) { close(descriptor); });
  return exported;
}

}  // namespace kiln::device
