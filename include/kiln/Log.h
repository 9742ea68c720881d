#pragma once

#include <functional>
#include <string_view>

namespace kiln {

/// Receives what Kiln cannot throw, such as a failure in a destructor or a damaged cache entry.
/// Any thread may call it. What it throws is ignored.
using LogSink = std::function<void(std::string_view message)>;

/// Sets the sink of the whole process. Without one, messages go to glog if the host has initialised
/// that, and otherwise nowhere.
void setLogSink(LogSink sink);

}  // namespace kiln
