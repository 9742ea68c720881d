#include "kiln/device/Buffer.h"

#include <algorithm>

#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

constexpr size_t kWriterBytes = 256 * kKiB;

void checkRange(size_t offset, size_t bytes, size_t size) {
  if (offset > size || bytes > size - offset) {
    throw InputError(concat(bytes, " bytes at offset ", offset,
                            " are out of range for a buffer of ", size, " bytes"));
  }
}

}  // namespace

Allocation::~Allocation() {
  if (release) release();
  if (counter_ != nullptr) counter_->subtract(bytes);
}

void Allocation::countIn(ByteCounter& total) {
  total.add(bytes);
  counter_ = &total;
}

Buffer allocatePlainHost(const Device& device, size_t bytes) {
  auto memory = std::make_shared<Allocation>(device, MemoryKind::Host, bytes);
  void* block = HostPool::instance().allocate(bytes);
  memory->release = [block, bytes] { HostPool::instance().release(block, bytes); };
  memory->host = block;
  if (!isGpu(device)) memory->address = toAddress(block);
  memory->countIn(device.state()->hostBytes);
  return Buffer(std::move(memory));
}

uint64_t copyAddress(const Buffer& buffer) {
  return buffer.hostCanAddress() ? toAddress(buffer.hostPointer()) : buffer.deviceAddress();
}

std::string_view toString(MemoryKind kind) {
  constexpr std::string_view kNames[] = {"device", "pooled",     "managed",
                                         "pinned", "registered", "host"};
  return kNames[static_cast<size_t>(kind)];
}

MemoryKind defaultMemoryKind(const Device& device) {
  if (!isGpu(device)) return MemoryKind::Host;
  if (device.info().integrated) return MemoryKind::Pinned;
  return device.info().hasMemoryPools ? MemoryKind::Pooled : MemoryKind::Device;
}

Buffer::Buffer(std::shared_ptr<Allocation> allocation)
    : allocation_(std::move(allocation)), size_(allocation_->bytes) {}

Buffer Buffer::allocate(const Device& device, size_t bytes) {
  return allocate(device, bytes, defaultMemoryKind(device));
}

Buffer Buffer::allocate(const Device& device, size_t bytes, MemoryKind kind) {
  checkSize(bytes);
  if (kind == MemoryKind::Host) return allocatePlainHost(device, bytes);
  if (kind != MemoryKind::Registered) return device.state()->allocate(bytes, kind);
  const Buffer plain = allocatePlainHost(device, std::max<size_t>(bytes, 1));
  return registerHost(device, plain.hostPointer(), plain.size(), plain.allocation_).slice(0, bytes);
}

Buffer Buffer::allocate(const Stream& stream, size_t bytes) {
  checkSize(bytes);
  return stream.state().allocate(bytes);
}

Buffer Buffer::slice(size_t offset, size_t bytes) const {
  checkRange(offset, bytes, size_);
  Buffer part = *this;
  part.offset_ += offset;
  part.size_ = bytes;
  return part;
}

Buffer Buffer::slice(size_t offset) const { return slice(offset, size_ - std::min(offset, size_)); }

const Allocation& Buffer::memory() const {
  if (!allocation_) throw InputError("The buffer holds no memory");
  return *allocation_;
}

MemoryKind Buffer::kind() const { return memory().kind; }

const Device& Buffer::device() const { return memory().device; }

bool Buffer::hostCanAddress() const { return allocation_ && allocation_->host != nullptr; }

void* Buffer::hostPointer() const {
  if (memory().host == nullptr) {
    throw InputError(concat("The host cannot address ", toString(kind()), " memory of ",
                            device().label(), "; copy it"));
  }
  return static_cast<char*>(allocation_->host) + offset_;
}

bool Buffer::deviceCanAddress() const { return allocation_ && allocation_->address != 0; }

uint64_t Buffer::deviceAddress() const {
  if (memory().address == 0) {
    throw InputError(
        concat(device().label(), " cannot address plain host memory; register or copy it"));
  }
  return allocation_->address + offset_;
}

void Buffer::write(size_t offset, const void* from, size_t bytes) const {
  const Buffer part = slice(offset, bytes);
  if (bytes == 0) return;
  const Stream stream = device().defaultStream();
  stream.upload(part, from);
  stream.synchronize();
}

void Buffer::read(size_t offset, void* to, size_t bytes) const {
  const Buffer part = slice(offset, bytes);
  if (bytes != 0) device().defaultStream().download(to, part);
}

void copy(const Buffer& to, const Buffer& from) {
  if (to.size() == 0 && from.size() == 0) return;
  const bool pull = !to.hostCanAddress() || (from.hostCanAddress() && isGpu(to.device()));
  const Stream stream = (pull ? to : from).device().defaultStream();
  const Device& other = (pull ? from : to).device();
  if (other != stream.device()) other.defaultStream().synchronize();
  stream.copy(to, from);
  stream.synchronize();
}

size_t BufferReader::read(void* to, size_t bytes) {
  bytes = std::min(bytes, buffer_.size() - position_);
  buffer_.read(position_, to, bytes);
  position_ += bytes;
  return bytes;
}

Buffer BufferReader::readSlice(size_t bytes) {
  Buffer part = buffer_.slice(position_, std::min(bytes, buffer_.size() - position_));
  position_ += part.size();
  return part;
}

void BufferReader::seek(size_t position) {
  checkRange(position, 0, buffer_.size());
  position_ = position;
}

BufferWriter::~BufferWriter() {
  try {
    flush();
  } catch (const std::exception& error) {
    logWarning(error.what());
  }
}

void BufferWriter::write(const void* from, size_t bytes) {
  checkRange(position(), bytes, buffer_.size());
  if (pending_.size() + bytes > kWriterBytes) flush();
  if (bytes > kWriterBytes) {
    buffer_.write(flushedTo_, from, bytes);
    flushedTo_ += bytes;
  } else {
    const auto* first = static_cast<const char*>(from);
    pending_.insert(pending_.end(), first, first + bytes);
  }
}

void BufferWriter::flush() {
  buffer_.write(flushedTo_, pending_.data(), pending_.size());
  flushedTo_ += pending_.size();
  pending_.clear();
}

void BufferWriter::seek(size_t position) {
  checkRange(position, 0, buffer_.size());
  flush();
  flushedTo_ = position;
}

}  // namespace kiln::device
