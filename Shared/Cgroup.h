#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct HostMemory {
  uint64_t totalBytes;
  uint64_t availableBytes;  ///< Counts the file cache as free.
};

/// The limits that a container, systemd or Slurm puts on this process: the tightest among its own
/// control group and all above it, in either version of their interface.
class Cgroup {
 public:
  /// @param root  Stands before /proc and /sys.
  explicit Cgroup(const std::string& root = "");

  /// Rounded up.
  std::optional<unsigned> cores() const;

  /// What the limits leave of the machine's memory.
  HostMemory within(HostMemory machine) const;

 private:
  std::vector<std::string> cpuFolders_;
  std::vector<std::string> memoryFolders_;
};

/// The number that follows the word `key` in a file, or its first word if `key` is empty.
std::optional<uint64_t> readNumber(const std::string& path, std::string_view key = {});

}  // namespace kiln
