#include "QueryEngine/Readers/FileWatch.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <thread>

#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/RemoteFile.h"

namespace kiln {
namespace {

constexpr std::string_view kGlobCharacters = "*?[";
constexpr size_t kMaxWatchedFolders = 4096;

}  // namespace

FileWatch::Stamp FileWatch::stampOf(const std::string& path, bool* isRegular) {
  struct stat status{};
  if (stat(localPath(path).c_str(), &status) != 0) return {};
  if (isRegular != nullptr) *isRegular = S_ISREG(status.st_mode);
  return {static_cast<int64_t>(status.st_dev),
          static_cast<int64_t>(status.st_ino),
          status.st_size,
          status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec,
          status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

bool FileWatch::add(const std::string& path) {
  bool isRegular = false;
  const Stamp stamp = stamps_.try_emplace(path, stampOf(path, &isRegular)).first->second;
  // A write within the same tick of the file system's clock leaves the same stamp. So this waits
  // for the kernel's next tick, but not for that of a file system which counts in seconds.
  const std::pair changed(stamp[5], stamp[6]);
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    if (changed.second == 0 && now.tv_sec <= changed.first + 2) seesEveryChange_ = false;
    if (std::pair<int64_t, int64_t>(now.tv_sec, now.tv_nsec) != changed) break;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return isRegular;
}

bool FileWatch::addFile(const Location& file) {
  if (!file.remote) return add(file.path);
  remote_.emplace(file.path, file.remote);
  return true;
}

void FileWatch::add(const FileWatch& other) {
  remote_.insert(other.remote_.begin(), other.remote_.end());
  stamps_.insert(other.stamps_.begin(), other.stamps_.end());
  seesEveryChange_ &= other.seesEveryChange_;
}

void FileWatch::addPattern(const std::string& pattern) {
  namespace fs = std::filesystem;
  const std::string path = localPath(pattern);
  if (isUrl(path)) {
    seesEveryChange_ = false;
    return;
  }
  std::string root = path;
  bool isRecursive = true;
  ptrdiff_t levels = 0;
  if (const size_t wildcard = path.find_first_of(kGlobCharacters); wildcard != std::string::npos) {
    const size_t slash = path.rfind('/', wildcard);
    root = slash == std::string::npos ? "." : path.substr(0, slash + 1);
    isRecursive = path.find("**") != std::string::npos;
    levels = std::ranges::count(std::string_view(path).substr(wildcard), '/');
  }
  if (add(root) || (!isRecursive && levels == 0)) return;

  size_t folders = 0;
  std::error_code error;
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  fs::recursive_directory_iterator entry(root, kOptions, error);
  if (error) return;
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code ignored;
    if (!entry->is_directory(ignored)) continue;
    if (++folders > kMaxWatchedFolders) break;
    add(entry->path().string());
    if (!isRecursive && entry.depth() + 1 >= levels) entry.disable_recursion_pending();
  }
  if (error || folders > kMaxWatchedFolders) seesEveryChange_ = false;
}

Location FileWatch::locationOf(const std::string& path) const {
  const auto found = remote_.find(path);
  return {path, found != remote_.end() ? found->second : nullptr};
}

FileWatch FileWatch::only(const std::string& path) const {
  FileWatch one;
  if (remote_.contains(path)) {
    one.addFile(locationOf(path));
  } else {
    one.stamps_.emplace(path, stamps_.at(path));
  }
  return one;
}

bool FileWatch::unchanged() const {
  return localAreUnchanged() && std::ranges::all_of(remote_, [](const auto& entry) {
           return namingFile(entry.first, [&] { return entry.second->isUnchanged(); });
         });
}

bool FileWatch::seemsCurrent() const {
  return seesEveryChange_ && localAreUnchanged() &&
         std::ranges::all_of(remote_, [](const auto& entry) { return entry.second->isLasting(); });
}

bool FileWatch::localAreUnchanged() const {
  return std::ranges::all_of(
      stamps_, [](const auto& entry) { return stampOf(entry.first) == entry.second; });
}

void Sweeper::sweepIfDue(FunctionRef<void()> sweep) {
  constexpr int kRestFactor = 50;
  const auto start = std::chrono::steady_clock::now();
  if (start < due_) return;
  sweep();
  due_ = start + (std::chrono::steady_clock::now() - start) * kRestFactor;
}

bool isUrl(std::string_view path) {
  const size_t colon = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  return colon > 0 && colon < path.size() && path.substr(colon).starts_with("://") &&
         !path.starts_with("file:");
}

bool isWebUrl(std::string_view path) {
  return path.starts_with("http://") || path.starts_with("https://");
}

std::string_view withoutQuery(std::string_view path) {
  return isUrl(path) ? path.substr(0, path.find('?')) : path;
}

bool isGlob(std::string_view path) {
  return !isWebUrl(path) &&
         withoutQuery(path).find_first_of(kGlobCharacters) != std::string_view::npos;
}

std::string escapeGlob(std::string_view path) {
  if (isWebUrl(path)) return std::string(path);
  const std::string_view name = withoutQuery(path);
  std::string escaped;
  for (const char c : name) {
    escaped += isGlob({&c, 1}) ? std::string{'[', c, ']'} : std::string(1, c);
  }
  return escaped.append(path.substr(name.size()));
}

std::string localPath(const std::string& path) {
  for (const std::string_view url : {"file://localhost/", "file:///", "file:/"}) {
    if (path.starts_with(url)) return path.substr(url.size() - 1);
  }
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

bool isPipe(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_other(localPath(path), error);
}

std::string displayName(const std::vector<std::string>& files) {
  if (files.empty()) return "(no files)";
  const std::filesystem::path first = withoutQuery(plainPath(files[0]));
  const std::string folder = first.parent_path().filename().string();
  return files.size() == 1 || folder.empty() ? first.stem().string() : folder;
}

}  // namespace kiln
