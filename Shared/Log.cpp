#include "Shared/Log.h"

#include <glog/logging.h>

namespace kiln {

void logWarning(std::string_view message) noexcept {
  // A host that has not set glog up has not asked for output.
  if (google::IsGoogleLoggingInitialized()) LOG(WARNING) << message;
}

void failCheck(const char* condition, const char* file, int line) noexcept {
  google::LogMessageFatal(file, line).stream() << "Check failed: " << condition;
}

}  // namespace kiln
