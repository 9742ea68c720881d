// An entry is FOLDER/D/NAME.kernel, where NAME is the hash of its key and D is NAME's first digit.
// It holds the hash of its name and code, and then the code. It is written under another name and
// renamed, and its modification time says when it was last used.

#include "QueryEngine/Target/Backend/DiskCache.h"

#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <span>
#include <vector>

#include "QueryEngine/Target/Backend/Compiler.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultMegabytes = 256;
constexpr size_t kHashDigits = 64;
constexpr std::string_view kSuffix = ".kernel";
/// Each has an even part of the limit, so that a store looks at few files.
constexpr std::string_view kShards = "0123456789abcdef";

std::string_view environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

/// Empty if the user has no home.
fs::path defaultFolder() {
  const std::string_view caches = environment("XDG_CACHE_HOME");
  if (caches.starts_with('/')) return fs::path(caches) / "kiln";
  const std::string_view home = environment("HOME");
  return home.starts_with('/') ? fs::path(home) / ".cache/kiln" : fs::path();
}

std::string_view buildIdIn(const char* notes, size_t bytes) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= bytes;) {
    const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(notes + offset);
    offset += sizeof(*note) + padded(note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID) return {notes + offset, note->n_descsz};
    offset += padded(note->n_descsz);
  }
  return {};
}

/// The linker's hash of the library that holds this code, and so of LLVM and the runtime too.
std::string_view findBuildId() {
  const auto visit = [](dl_phdr_info* library, size_t, void* result) {
    const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    const auto here = reinterpret_cast<uintptr_t>(&findBuildId) - library->dlpi_addr;
    const auto holdsThisCode = [&](const auto& segment) {
      return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holdsThisCode)) return 0;
    auto& id = *static_cast<std::string_view*>(result);
    for (const auto& segment : segments) {
      if (segment.p_type != PT_NOTE || !id.empty()) continue;
      const auto* notes = reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr);
      id = buildIdIn(notes, segment.p_memsz);
    }
    return 1;
  };
  std::string_view id;
  dl_iterate_phdr(visit, &id);
  return id;
}

std::string_view buildId() {
  static const std::string_view id = findBuildId();
  return id;
}

std::string entryName(std::string_view key) { return fingerprint(concat(buildId(), key)); }

/// Entries are run as code, so nobody else may have been able to write them.
bool isOnlyOurs(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// A failure shows when a file is made in the folder.
void makePrivateFolders(const fs::path& folder) {
  fs::path path;
  for (const fs::path& part : folder) {
    path /= part;
    mkdir(path.c_str(), S_IRWXU);
  }
}

/// Writing more than this to a file would raise SIGXFSZ in the host program.
uint64_t maxFileBytes() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

struct Entry {
  fs::path path;
  uint64_t bytes;
  std::pair<int64_t, int64_t> lastUse;
};

/// Includes what a killed process left half written.
std::vector<Entry> entriesIn(const fs::path& shard) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(shard, error), end; !error && file != end;
       file.increment(error)) {
    struct stat status{};
    if (file->path().filename().native().find(kSuffix) != kHashDigits) continue;
    if (lstat(file->path().c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
    entries.push_back({file->path(),
                       static_cast<uint64_t>(status.st_size),
                       {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return entries;
}

void dropLeastRecentlyUsed(const fs::path& shard, uint64_t bytesToKeep) {
  std::vector<Entry> entries = entriesIn(shard);
  std::ranges::sort(entries, std::greater(), &Entry::lastUse);
  uint64_t bytes = 0;
  for (const Entry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > bytesToKeep) unlink(entry.path.c_str());
  }
}

}  // namespace

DiskCache::DiskCache() {
  const std::string_view chosen = environment("KILN_CACHE_DIR");
  const std::string_view size = environment("KILN_CACHE_MB");
  uint32_t megabytes = kDefaultMegabytes;
  const auto parsed = std::from_chars(size.data(), size.data() + size.size(), megabytes);
  std::error_code error;
  const fs::path parent = chosen.empty() ? defaultFolder() : fs::absolute(chosen, error);

  if (chosen == "off") {
    whyOff_ = "KILN_CACHE_DIR is off";
  } else if (!size.empty() && (parsed.ec != std::errc() || *parsed.ptr != '\0')) {
    whyOff_ = concat("KILN_CACHE_MB is '", size, "', which is not a number of megabytes");
  } else if (parent.empty()) {
    whyOff_ = "no folder is known for it; set HOME or KILN_CACHE_DIR";
  } else if (buildId().empty()) {
    whyOff_ = "Kiln was linked without a build id";
  } else {
    folder_ = parent / "kernels";
    limitBytes_ = uint64_t{megabytes} << 20;
  }
}

std::string DiskCache::whyUnusable() const {
  if (!whyOff_.empty()) return whyOff_;
  struct stat status{};
  if (lstat(folder_.c_str(), &status) != 0) {
    return errno == ENOENT ? "" : concat(folder_, ": ", std::generic_category().message(errno));
  }
  if (S_ISDIR(status.st_mode) && isOnlyOurs(status)) return "";
  return concat(folder_, " is not a folder that only this user can write");
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (!whyUnusable().empty()) return std::nullopt;
  const std::string name = entryName(key);
  const std::string path = concat(folder_, '/', name[0], '/', name, kSuffix);
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0 || !isOnlyOurs(status)) return std::nullopt;
  const auto bytes = static_cast<size_t>(status.st_size);
  if (bytes < kHashDigits || bytes > limitBytes_) return std::nullopt;

  std::string contents(bytes, '\0');
  if (read(file.get(), contents.data(), bytes) != status.st_size) return std::nullopt;
  std::string code = contents.substr(kHashDigits);
  if (!contents.starts_with(fingerprint(name + code))) return std::nullopt;
  futimens(file.get(), nullptr);
  return code;
}

void DiskCache::store(std::string_view key, std::string_view code) const {
  const uint64_t shardBytes = limitBytes_ / kShards.size();
  if (kHashDigits + code.size() > std::min(shardBytes, maxFileBytes())) return;
  makePrivateFolders(folder_);
  if (!whyUnusable().empty()) return;

  const std::string name = entryName(key);
  const std::string shard = concat(folder_, '/', name[0]);
  const std::string path = concat(shard, '/', name, kSuffix);
  const std::string contents = concat(fingerprint(concat(name, code)), code);
  mkdir(shard.c_str(), S_IRWXU);
  dropLeastRecentlyUsed(shard, shardBytes - contents.size());

  std::string temporary = path + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.get() < 0) return;
  if (write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

KernelCacheInfo DiskCache::info() const {
  KernelCacheInfo info{.folder = folder_, .whyOff = whyUnusable(), .limitBytes = limitBytes_};
  if (!info.whyOff.empty()) return info;
  for (const char shard : kShards) {
    for (const Entry& entry : entriesIn(concat(folder_, '/', shard))) {
      ++info.kernels;
      info.bytes += entry.bytes;
    }
  }
  return info;
}

uint64_t DiskCache::clear() const {
  if (!whyUnusable().empty()) return 0;
  uint64_t deleted = 0;
  for (const char shard : kShards) {
    for (const Entry& entry : entriesIn(concat(folder_, '/', shard))) {
      std::error_code error;
      if (fs::remove(entry.path, error)) ++deleted;
      if (error) throw Error(concat("Cannot delete ", entry.path.native(), ": ", error.message()));
    }
  }
  return deleted;
}

KernelCacheInfo kernelCacheInfo() { return DiskCache().info(); }

uint64_t clearKernelCache() { return DiskCache().clear(); }

}  // namespace kiln
