#include "QueryEngine/Extension/Guest.h"

#include <future>
#include <thread>

namespace kiln::extension {

void checkInterrupt(ClientContext& context) {
  context.BlockingInterruptCheck();
  if (signalHasRaised()) throw InterruptException();
}

Session Guest::borrow(const std::string& timeZone) {
  const std::scoped_lock lock(mutex_);
  if (std::vector<Session>& idle = idle_[timeZone]; !idle.empty()) {
    Session session = std::move(idle.back());
    idle.pop_back();
    return session;
  }
  if (!first_) first_.emplace(options_);
  Session session = first_->connect();
  session.execute("SET TimeZone = " + quote(timeZone, '\''));
  return session;
}

void Guest::call(ClientContext& context, const std::function<void(Session&)>& work) {
  const std::string timeZone = context.GetClientProperties().time_zone;
  std::optional<Session> session;
  std::atomic<bool> hasSession = false;
  // This thread must stay free to watch the host. Kiln may also have a C++ runtime of its own, and
  // catching its exceptions here would upset this thread's count of uncaught ones.
  auto outcome = std::async(std::launch::async, [&]() -> std::optional<std::string> {
    try {
      session = borrow(timeZone);
      hasSession = true;
      work(*session);
      return std::nullopt;
    } catch (const Declined& declined) {
      return declined.reason;
    } catch (const std::exception& error) {
      const std::string_view message = error.what();
      return std::string(message.substr(0, message.find('\n')));
    }
  });
  std::exception_ptr interrupt;
  while (outcome.wait_for(kPollInterval) != std::future_status::ready) {
    try {
      if (!interrupt) checkInterrupt(context);
    } catch (const std::exception&) {
      interrupt = std::current_exception();
    }
    if (interrupt && hasSession) session->interrupt();  // Again, in case no call had begun.
  }
  std::optional<std::string> failure = outcome.get();
  if (session) {
    const std::scoped_lock lock(mutex_);
    idle_[timeZone].push_back(std::move(*session));
  }
  if (interrupt) std::rethrow_exception(interrupt);
  if (failure) throw Declined{std::move(*failure)};
}

std::unique_lock<std::mutex> Guest::lockTables(ClientContext& context) {
  std::unique_lock lock(tablesMutex_, std::defer_lock);
  for (; !lock.try_lock(); checkInterrupt(context)) std::this_thread::sleep_for(kPollInterval);
  return lock;
}

}  // namespace kiln::extension
