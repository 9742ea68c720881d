#include "Shared/Cgroup.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "Shared/Text.h"

namespace kiln {

Cgroup::Cgroup(const std::string& root) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const auto addFolders = [&](std::string_view controller, std::vector<std::string>& folders) {
      // Version 2 has one hierarchy, which names no controller.
      const bool isOwn =
          concat(',', controllers, ',').find(concat(',', controller, ',')) != std::string::npos;
      if (!isOwn && !controllers.empty()) return;
      // A container may see its own group as the top one, so a folder need not exist.
      for (std::filesystem::path group = path;; group = group.parent_path()) {
        folders.push_back(
            concat(root, "/sys/fs/cgroup/", isOwn ? controller : "", group.string(), '/'));
        if (!group.has_relative_path()) break;
      }
    };
    addFolders("cpu", cpuFolders_);
    addFolders("memory", memoryFolders_);
  }
}

std::optional<unsigned> Cgroup::cores() const {
  std::optional<unsigned> least;
  for (const std::string& folder : cpuFolders_) {
    int64_t quota = 0;  // "max" or -1 if there is none.
    int64_t period = 0;
    if (!(std::ifstream(folder + "cpu.max") >> quota >> period)) {
      std::ifstream(folder + "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    const auto cores = static_cast<unsigned>((quota + period - 1) / period);
    least = std::min(cores, least.value_or(cores));
  }
  return least;
}

HostMemory Cgroup::within(HostMemory machine) const {
  HostMemory memory = machine;
  for (const std::string& folder : memoryFolders_) {
    auto limit = readNumber(folder + "memory.max");
    const char* usedKey = limit ? "anon" : "total_rss";
    if (!limit) limit = readNumber(folder + "memory.limit_in_bytes");
    if (!limit || *limit >= machine.totalBytes) continue;
    const uint64_t used = readNumber(folder + "memory.stat", usedKey).value_or(0);
    memory.totalBytes = std::min(memory.totalBytes, *limit);
    memory.availableBytes = std::min(memory.availableBytes, *limit - std::min(*limit, used));
  }
  return memory;
}

std::optional<uint64_t> readNumber(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace kiln
