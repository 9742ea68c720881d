#include "QueryEngine/Sql/Lookahead.h"

#include "QueryEngine/Engine/SideThreads.h"
#include "kiln/Error.h"

namespace kiln {

Lookahead::~Lookahead() {
  expect({});
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return underWay_ == 0; });
}

void Lookahead::expect(std::vector<std::string> statements) {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : std::exchange(entries_, {})) {
    if (entry.call) entry.call->stop.request();
  }
  for (std::string& sql : statements) entries_.push_back({std::move(sql), ++lastNumber_});
}

Lookahead::Entry* Lookahead::find(uint64_t number) {
  const uint64_t position = entries_.empty() ? 0 : number - entries_.front().number;
  return position < entries_.size() ? &entries_[position] : nullptr;
}

void Lookahead::advance() {
  constexpr ptrdiff_t kMostAhead = 32;  // Far fewer than the plans that a session keeps.
  const auto end = entries_.begin() + std::min(std::ssize(entries_), kMostAhead);
  const auto next = std::find_if_not(entries_.begin(), end, std::mem_fn(&Entry::isBound));
  // The first is its caller's to prepare, who can show its progress.
  if (next == end || next == entries_.begin() || next->isBegun || underWay_ >= width_) return;
  try {
    CallPtr call = beginCall_();
    const auto work = [this, call, sql = next->sql, number = next->number] {
      try {
        prepare_(sql, call->stop, [&] { noteBound(number); });
      } catch (...) {  // NOLINT(bugprone-empty-catch): its own turn finds the same, and reports it.
      }
    };
    runOnSideThread(work, [this, number = next->number] {
      const std::scoped_lock lock(mutex_);
      if (Entry* entry = find(number)) entry->call.reset();
      --underWay_;
      advance();
      ended_.notify_all();
    });
    next->call = std::move(call);
    ++underWay_;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no thread to spare.
  }
  next->isBegun = true;
}

void Lookahead::noteBound(uint64_t number) {
  const std::scoped_lock lock(mutex_);
  if (Entry* entry = find(number)) entry->isBound = true;
  advance();
}

Lookahead::Turn::Turn(Lookahead& owner, std::string_view sql, const StopToken& stop)
    : owner_(owner) {
  std::unique_lock lock(owner.mutex_);
  if (owner.entries_.empty() || owner.entries_.front().sql != sql) return;
  number_ = owner.entries_.front().number;
  const auto isFree = [&] {
    const Entry* entry = owner.find(number_);
    return entry == nullptr || !entry->call;
  };
  while (!owner.ended_.wait_for(lock, std::chrono::milliseconds(2), isFree)) {
    if (!stop.requested()) continue;
    lock.unlock();
    owner.expect({});
    stop.check();
  }
}

Lookahead::Turn::~Turn() {
  if (number_ == 0) return;
  const std::scoped_lock lock(owner_.mutex_);
  if (owner_.find(number_) == nullptr) return;
  owner_.entries_.pop_front();
  owner_.advance();
}

std::function<void()> Lookahead::Turn::onBound() const {
  return [owner = &owner_, number = number_] {
    if (number != 0) owner->noteBound(number);
  };
}

}  // namespace kiln
