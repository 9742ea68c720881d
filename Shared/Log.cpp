#include "Shared/Log.h"

#include <glog/logging.h>

#include <memory>
#include <mutex>

#include "kiln/Log.h"

namespace kiln {
namespace {

/// Never destroyed, since objects that outlive `main` log too.
struct SinkHolder {
  static SinkHolder& instance() {
    static auto* const holder = new SinkHolder;
    return *holder;
  }

  std::shared_ptr<const LogSink> get() {
    const std::scoped_lock lock(mutex);
    return sink;
  }

  std::mutex mutex;
  std::shared_ptr<const LogSink> sink;
};

}  // namespace

void setLogSink(LogSink sink) {
  auto next = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr;
  SinkHolder& holder = SinkHolder::instance();
  const std::scoped_lock lock(holder.mutex);
  holder.sink.swap(next);
}

void logWarning(std::string_view message) noexcept {
  if (const auto sink = SinkHolder::instance().get()) {
    try {
      (*sink)(message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it.
    }
    return;
  }
  // An installed Kiln's glog is private, so only GLOG_logtostderr can ask it for output.
  if (FLAGS_logtostderr || google::IsGoogleLoggingInitialized()) LOG(WARNING) << message;
}

void failCheck(const char* condition, const char* file, int line) noexcept {
  google::LogMessageFatal(file, line).stream() << "Check failed: " << condition;
}

}  // namespace kiln
