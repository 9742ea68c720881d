#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace kiln {

struct HostCode {
  void* entry;
  std::shared_ptr<void> owner;  ///< The code is unmapped when this is dropped.
};

/// Links an object file into this process. It sees none of the process's symbols but those for
/// which `isHostFunction` holds, and adds none. Thread-safe.
/// @throws UnsupportedError  It needs another symbol, or memory cannot be made executable.
HostCode loadObjectFile(std::string_view object, const std::string& entry);

bool isHostFunction(std::string_view name);

}  // namespace kiln
