#include "kiln/device/Stream.h"

#include "CudaMgr/State.h"
#include "Shared/Text.h"

namespace kiln::device {

bool Event::ready() const { return state_->ready(); }

void Event::synchronize() const { state_->synchronize(); }

double Event::millisecondsSince(const Event& start) const {
  return state_->millisecondsSince(*start.state_);
}

void* Event::nativeHandle() const { return state_->nativeHandle(); }

Stream::Stream(const Device& device) : Stream(device.state()->makeStream()) {}

const Device& Stream::device() const { return state_->device; }

void Stream::copy(const Buffer& to, const Buffer& from) const {
  if (to.size() != from.size()) {
    throw InputError(concat("Cannot copy ", from.size(), " bytes to a buffer of ", to.size()));
  }
  if (to.size() == 0) return;
  const uint64_t target = copyAddress(to);
  const uint64_t source = copyAddress(from);
  if (target < source + to.size() && source < target + to.size()) {
    throw InputError("Cannot copy between buffers that overlap");
  }
  state_->copyBuffer(to, from);
}

void Stream::fill(const Buffer& to, uint8_t byte) const {
  if (to.size() != 0) state_->fillBuffer(to, byte);
}

void Stream::upload(const Buffer& to, const void* from) const {
  if (to.size() == 0) return;
  if (from == nullptr) throw InputError("Cannot copy from a null pointer");
  state_->uploadBuffer(to, from);
}

void Stream::download(void* to, const Buffer& from) const {
  if (from.size() == 0) {
    synchronize();
    return;
  }
  if (to == nullptr) throw InputError("Cannot copy to a null pointer");
  state_->downloadBuffer(to, from);
}

void Stream::enqueue(std::function<void()> task) const {
  if (!task) throw InputError("Cannot queue an empty task");
  state_->enqueue(std::move(task));
}

Event Stream::record() const { return state_->record(); }

void Stream::wait(const Event& event) const { state_->wait(event); }

bool Stream::idle() const { return state_->idle(); }

void Stream::synchronize() const { state_->synchronize(); }

void* Stream::nativeHandle() const { return state_->nativeHandle(); }

void DeviceClock::start() { start_ = stream_.record(); }

double DeviceClock::stop() {
  if (!start_) throw InputError("The clock was not started");
  return stream_.record().millisecondsSince(*start_);
}

}  // namespace kiln::device
