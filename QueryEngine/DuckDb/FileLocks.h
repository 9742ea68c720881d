#pragma once

#include <string>

// DuckDB guards a database file with a POSIX lock. That belongs to the process, so it does not keep
// out another copy of DuckDB there, and is lost when any part of the process closes the file.

namespace kiln {

/// @throws InputError  Something in this process has locked the file, and one of the two writes.
void requireUnlockedHere(const std::string& path, bool readOnly);

/// Backs DuckDB's lock on a file that it has open with one that has neither weakness.
class DatabaseFileLock {
 public:
  DatabaseFileLock(const std::string& path, bool readOnly);
  DatabaseFileLock(const DatabaseFileLock&) = delete;
  DatabaseFileLock& operator=(const DatabaseFileLock&) = delete;
  ~DatabaseFileLock();

 private:
  int descriptor_;
};

}  // namespace kiln
