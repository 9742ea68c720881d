#pragma once

#include <chrono>

#include "QueryEngine/Extension/ParquetFiles.h"
#include "QueryEngine/Extension/ResidentTables.h"
#include "QueryEngine/Extension/TimeZones.h"

namespace kiln::extension {

/// The queries that Kiln has lately failed at, which are not worth asking again. Thread-safe.
class Failures {
 public:
  void add(const std::string& sql, const Declined& why) {
    const std::scoped_lock lock(mutex_);
    if (reasons_.empty()) since_ = Clock::now();
    reasons_[std::hash<std::string>()(sql)] = why.reason;
  }

  /// @throws Declined  It is one of them.
  void check(const std::string& sql) {
    const std::scoped_lock lock(mutex_);
    if (reasons_.empty()) return;
    if (Clock::now() - since_ > kMemory) reasons_.clear();
    const auto found = reasons_.find(std::hash<std::string>()(sql));
    if (found != reasons_.end()) throw Declined{found->second};
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// The cause may pass: a file is replaced, or memory is freed.
  static constexpr std::chrono::minutes kMemory{1};

  std::mutex mutex_;
  Clock::time_point since_;
  std::map<size_t, std::string> reasons_;
};

/// What the connections of one database share.
struct Shared {
  explicit Shared(SessionOptions options) : guest(std::move(options)) {}

  Guest guest;
  Writes writes;
  ResidentTables tables{guest, writes};
  ParquetTypes parquetTypes;
  TimeZones timeZones;
  Failures failures;
};

}  // namespace kiln::extension
