#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "Shared/PrivateFolder.h"

namespace kiln {

/// Where a write is to end up.
struct OutputTarget {
  /// What becomes of the files that a folder already holds.
  enum class OldFiles : uint8_t { Refuse, Remove, Keep };

  std::filesystem::path path;
  bool isFolder = false;
  OldFiles oldFiles = OldFiles::Refuse;
  bool isConfined = false;  ///< Whether what lies outside a folder may be out of bounds.

  /// Absolute, and past any symbolic links but one to an open descriptor.
  std::filesystem::path resolved() const;
  /// Whether it is a pipe, a device or an open descriptor, which no rename can replace.
  bool isStream() const;
};

/// A private place for the files of a write. The target changes only by `commit`.
/// Failures are `std::filesystem::filesystem_error`, or an `InputError` that gives only the cause.
class StagedOutput {
 public:
  explicit StagedOutput(OutputTarget target);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  ~StagedOutput();

  /// What to write in place of the target. Its name is the same, and so tells the same format.
  const std::filesystem::path& path() const { return staged_; }

  /// Moves in all that was written, or none of it. A file takes the permissions of the one that it
  /// replaces.
  void commit();

 private:
  std::filesystem::path stagingParent();
  std::vector<std::filesystem::path> oldFiles() const;
  void merge(const std::filesystem::path& from, std::filesystem::path to);
  void move(const std::filesystem::path& from, const std::filesystem::path& to);
  void setAside(const std::filesystem::path& file);

  OutputTarget target_;
  std::filesystem::path final_;
  bool isStream_;
  bool madeFolder_ = false;
  std::optional<PrivateFolder> folder_;
  std::filesystem::path staged_;
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> moves_;
};

}  // namespace kiln
