#include "QueryEngine/Sql/Output/StagedOutput.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <boost/scope/unique_fd.hpp>
#include <cerrno>
#include <ranges>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".kiln-";

[[noreturn]] void throwFileError(int code = errno) {
  throw fs::filesystem_error("", std::error_code(code, std::generic_category()));
}

struct stat statusOf(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throwFileError();
  return status;
}

/// Gives `to` the owner, group, mode and access control lists of `from`, or less access than that.
void copyAccess(const fs::path& from, const fs::path& to) {
  const struct stat old = statusOf(from);
  const bool hasGroup = chown(to.c_str(), old.st_uid, old.st_gid) == 0 ||
                        chown(to.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
  std::string list(XATTR_SIZE_MAX, '\0');
  for (const char* name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    const ssize_t size = getxattr(from.c_str(), name, list.data(), list.size());
    if (size < 0) {
      removexattr(to.c_str(), name);  // It may have inherited one.
    } else if (setxattr(to.c_str(), name, list.data(), size, 0) != 0) {
      throwFileError();
    }
  }
  // Another group gets no more than everyone had.
  const mode_t denied = hasGroup ? 0 : S_IRWXG & ~(old.st_mode << 3);
  // A file system that has no modes refuses this, and then shows the same one for both.
  if (chmod(to.c_str(), old.st_mode & ALLPERMS & ~denied) != 0 &&
      statusOf(to).st_mode != old.st_mode) {
    throwFileError();
  }
}

/// Renaming "." always fails, and the error tells. Device numbers would miss a bind mount.
bool isMountPoint(const fs::path& folder) {
  return rename((folder.parent_path() / ".").c_str(), (folder / ".").c_str()) != 0 &&
         errno == EXDEV;
}

bool isOwnDescriptor(const fs::path& resolved) {
  std::error_code ignored;
  return fs::equivalent(resolved.parent_path(), "/proc/self/fd", ignored);
}

void pour(const fs::path& file, const fs::path& stream) {
  const boost::scope::unique_fd in(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!in) throwFileError();
  // Opened anew, a redirected standard output would lose its position, and what it holds.
  const boost::scope::unique_fd out(isOwnDescriptor(stream)
                                        ? fcntl(std::stoi(stream.filename()), F_DUPFD_CLOEXEC, 0)
                                        : open(stream.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  if (!out) throwFileError();
  std::string block(size_t{1} << 16, '\0');
  off_t done = 0;
  while (const ssize_t size = pread(in.get(), block.data(), block.size(), done)) {
    const ssize_t written = size < 0 ? size : write(out.get(), block.data(), size);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN) {
      pollfd ready{out.get(), POLLOUT, 0};
      poll(&ready, 1, -1);
    } else if (errno != EINTR) {
      throwFileError();
    }
  }
}

}  // namespace

fs::path OutputTarget::resolved() const {
  constexpr int kMostLinks = 40;
  if (fs::is_directory(path)) return fs::canonical(path);
  fs::path now = fs::absolute(path);
  for (int links = 0; links < kMostLinks; ++links) {
    if (isFolder && !now.has_filename()) now = now.parent_path();
    now = fs::canonical(now.parent_path()) / now.filename();
    if (!fs::is_symlink(now) || isOwnDescriptor(now)) return now;
    now = now.parent_path() / fs::read_symlink(now);
  }
  throwFileError(ELOOP);
}

bool OutputTarget::isStream() const {
  return fs::is_other(path) || (fs::exists(path) && isOwnDescriptor(resolved()));
}

StagedOutput::StagedOutput(OutputTarget target)
    : target_(std::move(target)), final_(target_.resolved()), isStream_(target_.isStream()) {
  using enum OutputTarget::OldFiles;
  const bool folderExists = fs::is_directory(final_);
  if (!target_.isFolder) {
    if (folderExists) throwFileError(EISDIR);
  } else if (isStream_) {
    throwFileError(ENOTDIR);
  } else if (!folderExists && fs::exists(final_) && target_.oldFiles != Remove) {
    throw InputError("it is a file, not a directory. Enable OVERWRITE to replace it");
  } else if (target_.oldFiles == Refuse && !oldFiles().empty()) {
    throw InputError(
        "the directory is not empty. Enable OVERWRITE to replace its files, or APPEND");
  }
  folder_.emplace(stagingParent() / kStagingPrefix);
  const fs::path name = target_.path.filename();
  staged_ = folder_->path() / "new";
  if (mkdir(staged_.c_str(), S_IRWXU) != 0) throwFileError();
  staged_ /= name.empty() || name == "." || name == ".." ? "files" : name;
  if (folderExists) {
    fs::create_directory(staged_);
    copyAccess(final_, staged_);  // For the group and the lists that new files inherit.
  }
}

StagedOutput::~StagedOutput() {
  folder_.reset();
  if (madeFolder_) rmdir(final_.c_str());
}

/// Beside the target if it can be, where a glob of the target's files does not see the new ones.
fs::path StagedOutput::stagingParent() {
  if (isStream_) return fs::temp_directory_path();
  const fs::path parent = final_.parent_path();
  if (target_.isFolder && target_.isConfined && !fs::exists(final_)) {
    madeFolder_ = fs::create_directory(final_);
  }
  const bool mustBeInside =
      fs::is_directory(final_) &&
      (target_.isConfined || access(parent.c_str(), W_OK) != 0 || isMountPoint(final_));
  return mustBeInside ? final_ : parent;
}

std::vector<fs::path> StagedOutput::oldFiles() const {
  std::vector<fs::path> files;
  if (!fs::is_directory(final_)) return files;
  for (fs::recursive_directory_iterator entry(final_), end; entry != end; ++entry) {
    if (entry->is_symlink() || !entry->is_directory()) {
      files.push_back(entry->path());
    } else if (entry->path().filename().string().starts_with(kStagingPrefix)) {
      entry.disable_recursion_pending();
    }
  }
  return files;
}

void StagedOutput::commit() {
  if (!fs::exists(staged_)) return;  // WRITE_EMPTY_FILE is false, and there was no row.
  if (isStream_) return pour(staged_, final_);
  const auto noExit = PrivateFolder::delayExit();
  if (!fs::is_directory(staged_)) {
    if (fs::is_regular_file(final_)) copyAccess(final_, staged_);
    return fs::rename(staged_, final_);
  }
  try {
    const bool removes = target_.oldFiles == OutputTarget::OldFiles::Remove;
    for (const fs::path& file : removes ? oldFiles() : std::vector<fs::path>()) {
      const fs::path successor = staged_ / file.lexically_relative(final_);
      if (!fs::is_regular_file(file) || !fs::is_regular_file(successor)) setAside(file);
    }
    if (removes && fs::is_regular_file(final_)) {
      // Whoever could not read the file may not enter the folder that replaces it.
      const mode_t readers = statusOf(final_).st_mode & (S_IRGRP | S_IROTH);
      fs::permissions(staged_, static_cast<fs::perms>(S_IRWXU | readers | readers >> 2));
      setAside(final_);
    }
    merge(staged_, final_);
    madeFolder_ = false;
  } catch (...) {
    for (const auto& [from, to] : std::views::reverse(moves_)) rename(to.c_str(), from.c_str());
    throw;
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
void StagedOutput::merge(const fs::path& from, fs::path to) {
  if (fs::is_symlink(to)) {
    if (target_.isConfined) {
      throw InputError(concat(to.string(), " is a link, and enable_external_access is false"));
    }
    to = OutputTarget{to}.resolved();
  }
  if (!fs::exists(to)) return move(from, to);
  if (fs::is_directory(from) && fs::is_directory(to)) {
    for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(from), {})) {
      merge(entry, to / entry.filename());
    }
    return;
  }
  if (!fs::is_regular_file(from) || !fs::is_regular_file(to) ||
      target_.oldFiles == OutputTarget::OldFiles::Refuse) {
    throw InputError(concat(to.string(), " is in the way"));
  }
  copyAccess(to, from);
  setAside(to);
  move(from, to);
}

void StagedOutput::move(const fs::path& from, const fs::path& to) {
  fs::rename(from, to);
  moves_.emplace_back(from, to);
}

void StagedOutput::setAside(const fs::path& file) {
  move(file, folder_->path() / std::to_string(moves_.size()));
}

}  // namespace kiln
