#include "Shared/PrivateFolder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <set>
#include <string>

namespace kiln {
namespace {

namespace fs = std::filesystem;

struct LiveFolders {
  std::mutex mutex;
  std::set<fs::path> paths;
};

void removeLiveFolders();

/// Never destroyed, since a folder's owner may be a static object too.
LiveFolders& liveFolders() {
  static LiveFolders* const folders = [] {
    std::at_quick_exit(removeLiveFolders);
    return new LiveFolders;
  }();
  return *folders;
}

void removeLiveFolders() {
  liveFolders().mutex.lock();  // For good: the other threads run until the process is gone.
  for (const fs::path& path : liveFolders().paths) {
    // Under another name, those threads can add nothing to it.
    const std::string doomed = path.string() + ".gone";
    std::error_code ignored;
    fs::rename(path, doomed, ignored);
    fs::remove_all(doomed, ignored);
  }
}

}  // namespace

PrivateFolder::PrivateFolder(const fs::path& prefix) {
  std::string name = fs::absolute(prefix).string() + "XXXXXX";
  const auto lock = delayExit();
  if (mkdtemp(name.data()) == nullptr) {
    throw fs::filesystem_error("Cannot make a folder", prefix, {errno, std::generic_category()});
  }
  path_ = name;
  lock_ = open(name.c_str(), O_DIRECTORY | O_CLOEXEC);
  flock(lock_, LOCK_SH);
  liveFolders().paths.insert(path_);
}

PrivateFolder::~PrivateFolder() {
  const auto lock = delayExit();
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  liveFolders().paths.erase(path_);
  close(lock_);
}

void PrivateFolder::removeAbandoned(const fs::path& prefix) {
  const auto longAgo = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code error;
  for (fs::directory_iterator entry(prefix.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (!entry->path().native().starts_with(prefix.native()) ||
        entry->last_write_time(ignored) > longAgo)
      continue;
    const int folder = open(entry->path().c_str(), O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    if (flock(folder, LOCK_EX | LOCK_NB) == 0) rmdir(entry->path().c_str());
    close(folder);
  }
}

std::unique_lock<std::mutex> PrivateFolder::delayExit() {
  return std::unique_lock(liveFolders().mutex);
}

}  // namespace kiln
