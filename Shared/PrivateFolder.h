#pragma once

#include <filesystem>
#include <mutex>

namespace kiln {

/// A new folder that no other user can enter. It goes, with all that it holds, when this object
/// does or when the process ends by `std::quick_exit`.
class PrivateFolder {
 public:
  /// @param prefix  A path, to which six random characters are added.
  /// @throws std::filesystem::filesystem_error
  explicit PrivateFolder(const std::filesystem::path& prefix);
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder();

  /// Absolute.
  const std::filesystem::path& path() const { return path_; }

  /// Removes the empty folders with this prefix that killed processes left an hour ago or more.
  static void removeAbandoned(const std::filesystem::path& prefix);

  /// Makes `std::quick_exit` wait, for work that must not be left half done. Meanwhile no folder
  /// can be made or destroyed.
  [[nodiscard]] static std::unique_lock<std::mutex> delayExit();

 private:
  std::filesystem::path path_;
  int lock_;  ///< Tells that, and the system's own cleaner, that it is in use.
};

}  // namespace kiln
