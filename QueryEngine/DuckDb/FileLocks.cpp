#include "QueryEngine/DuckDb/FileLocks.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// DuckDB locks whole files, so one byte far past the end stands for the file.
struct flock lockOfLastByte(int type) {
  return {
      .l_type = static_cast<int16_t>(type), .l_whence = SEEK_SET, .l_start = INT64_MAX, .l_len = 1};
}

}  // namespace

void requireUnlockedHere(const std::string& path, bool readOnly) {
  // It asks through the holder's own descriptor, since closing another would end the lock.
  std::error_code error;
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    if (!std::filesystem::equivalent(open.path(), path, error)) continue;
    struct flock held = lockOfLastByte(readOnly ? F_RDLCK : F_WRLCK);
    if (fcntl(std::stoi(open.path().filename()), F_OFD_GETLK, &held) == 0 &&
        held.l_type != F_UNLCK && held.l_pid == getpid()) {
      throw InputError(
          concat("The database ", path,
                 " is open in another copy of DuckDB in this process, such as the "
                 "duckdb module. Two would damage it, so close that connection first"));
    }
  }
}

DatabaseFileLock::DatabaseFileLock(const std::string& path, bool readOnly)
    : descriptor_(open(path.c_str(), (readOnly ? O_RDONLY : O_RDWR) | O_CLOEXEC)) {
  // Where these fail, the file is remote or its file system has no locks, and DuckDB has none.
  struct flock lock = lockOfLastByte(F_UNLCK);
  fcntl(descriptor_, F_SETLK, &lock);
  lock = lockOfLastByte(readOnly ? F_RDLCK : F_WRLCK);
  fcntl(descriptor_, F_OFD_SETLK, &lock);
}

DatabaseFileLock::~DatabaseFileLock() {
  if (descriptor_ < 0) return;
  struct flock lock = lockOfLastByte(F_UNLCK);
  fcntl(descriptor_, F_OFD_SETLK, &lock);  // A forked child would keep it.
  close(descriptor_);
}

}  // namespace kiln
