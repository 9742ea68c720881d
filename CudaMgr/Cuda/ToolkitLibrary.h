#pragma once

#include <string>
#include <vector>

namespace kiln::device {

/// Where a CUDA toolkit may be installed.
std::vector<std::string> toolkitFolders();

/// A library of the CUDA toolkit that the user has installed. It is never unloaded.
class ToolkitLibrary {
 public:
  /// @param name  Such as "NVRTC": it is libnvrtc.so, or the file that KILN_NVRTC names.
  /// @param purpose  Starts the message if it is missing, such as "A .cu file".
  /// @throws UnsupportedError
  ToolkitLibrary(std::string name, const std::string& purpose);

  /// @throws UnsupportedError  This version lacks it.
  void* function(const char* symbol) const;
  const std::string& folder() const { return folder_; }

 private:
  std::string name_;
  std::string folder_;
  void* handle_ = nullptr;
};

}  // namespace kiln::device
