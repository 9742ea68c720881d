#pragma once

#include <functional>
#include <string_view>

namespace kiln {

/// Receives what Kiln cannot throw, such as a failure in a destructor or a damaged cache entry.
/// Any thread may call it. What it throws is ignored.
using LogSink = std::function<void(std::string_view message)>;

/// Sets the sink of the whole process. Without one, messages go nowhere, or to standard error if
/// the environment has GLOG_logtostderr=1. Kiln's glog is its own, and apart from the host's.
void setLogSink(LogSink sink);

}  // namespace kiln
