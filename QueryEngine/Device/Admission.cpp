#include "QueryEngine/Device/Admission.h"

#include <algorithm>

namespace kiln {

Admission::Turn::Turn(Admission& admission, uint64_t bytes, const StopToken& stop)
    : admission_(admission),
      bytes_(std::min(std::max<uint64_t>(bytes, 1), admission.limit_.load())) {
  const auto fits = [&] { return admission.fits(bytes_); };
  {
    const std::scoped_lock lock(admission.mutex_);
    if (admission.line_.empty() && fits()) {
      admission.promised_ += bytes_;
      return;
    }
  }
  const StopToken::Callback wake(stop, [&admission] {
    const std::scoped_lock lock(admission.mutex_);
    admission.changed_.notify_all();
  });
  std::unique_lock lock(admission.mutex_);
  const auto place = admission.line_.insert(admission.line_.end(), this);
  admission.changed_.wait(
      lock, [&] { return stop.requested() || (admission.line_.front() == this && fits()); });
  admission.line_.erase(place);
  admission.changed_.notify_all();
  stop.check();
  admission.promised_ += bytes_;
}

Admission::Turn::~Turn() {
  const std::scoped_lock lock(admission_.mutex_);
  admission_.promised_ -= bytes_;
  admission_.changed_.notify_all();
}

void Admission::setLimit(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  changed_.notify_all();
}

size_t Admission::waiting() const {
  const std::scoped_lock lock(mutex_);
  return line_.size();
}

}  // namespace kiln
