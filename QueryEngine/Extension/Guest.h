#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "QueryEngine/Extension/Host.h"
#include "kiln/Session.h"

namespace kiln::extension {

/// Kiln, for one of the host's databases. It starts when it is first needed. Thread-safe.
class Guest {
 public:
  explicit Guest(SessionOptions options) : options_(std::move(options)) {}

  /// Runs `work` with a session of its own in the time zone of `context`, and stops it if the host
  /// is interrupted.
  /// @throws Declined  Kiln has thrown; the reason is its message.
  /// @throws InterruptException
  void call(ClientContext& context, const std::function<void(Session&)>& work);

  /// Takes the turn to change Kiln's tables.
  /// @throws InterruptException
  std::unique_lock<std::mutex> lockTables(ClientContext& context);

 private:
  Session borrow(const std::string& timeZone);

  SessionOptions options_;
  std::mutex mutex_;
  std::mutex tablesMutex_;
  std::optional<Session> first_;  ///< The others share its device and its tables.
  /// By time zone. The latest is lent first, since it has the plans.
  std::map<std::string, std::vector<Session>> idle_;
};

/// How often a thread that waits looks for an interrupt.
inline constexpr std::chrono::milliseconds kPollInterval(2);

/// @throws InterruptException  The host's query was interrupted, by a call, its deadline or Ctrl-C.
void checkInterrupt(ClientContext& context);

}  // namespace kiln::extension
