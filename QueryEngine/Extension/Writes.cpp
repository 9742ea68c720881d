#include "QueryEngine/Extension/Writes.h"

namespace kiln::extension {

Writes::Time Writes::now() {
  const std::scoped_lock lock(mutex_);
  return now_;
}

void Writes::announce(Subject subject) {
  const std::scoped_lock lock(mutex_);
  ++records_[subject].writers;
}

void Writes::finish(const std::set<Subject>& subjects) {
  constexpr size_t kMostRecords = 100'000;
  const std::scoped_lock lock(mutex_);
  ++now_;
  for (const Subject subject : subjects) {
    Record& record = records_[subject];
    record = {record.writers - 1, now_};
  }
  if (records_.size() < kMostRecords) return;
  std::erase_if(records_, [](const auto& entry) { return entry.second.writers == 0; });
  records_[kEveryTable].ended = now_;
}

std::optional<Writes::Time> Writes::version(Subject subject, Time began) {
  const std::scoped_lock lock(mutex_);
  Time ended = 0;
  for (const Subject each : {subject, kEveryTable}) {
    const auto found = records_.find(each);
    if (found == records_.end()) continue;
    if (found->second.writers > 0 || found->second.ended > began) return std::nullopt;
    ended = std::max(ended, found->second.ended);
  }
  return ended;
}

}  // namespace kiln::extension
