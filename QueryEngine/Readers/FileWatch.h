#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "Shared/FunctionRef.h"

namespace kiln {

class RemoteFile;
struct Location;

/// Tells whether any of some files and folders changed, came or went since they were added.
class FileWatch {
 public:
  /// Returns whether `path` is a regular file.
  bool add(const std::string& path);
  /// The same; a remote file counts as one.
  bool addFile(const Location& file);
  void add(const FileWatch& other);

  /// Watches a file, or each folder that decides what a glob or a folder's name expands to.
  void addPattern(const std::string& pattern);

  /// With the version that is watched, if the file is remote.
  Location locationOf(const std::string& path) const;
  /// A watch of one of the paths.
  FileWatch only(const std::string& path) const;

  /// Costs one `stat` for each path. It is enough after reads of a `RemoteFile`, which check.
  bool localAreUnchanged() const;
  /// The same, and one request for each remote file.
  bool unchanged() const;
  /// Without requests, and false too where a change might not show: for folders that are too many,
  /// and for a file whose clock had not moved on since it was written. For a remote file it goes by
  /// the last statement that has located it.
  bool seemsCurrent() const;
  /// The same, but false for any remote file.
  bool isCurrent() const { return remote_.empty() && seemsCurrent(); }

  bool operator==(const FileWatch&) const = default;

 private:
  using Stamp = std::array<int64_t, 7>;
  static Stamp stampOf(const std::string& path, bool* isRegular = nullptr);

  std::map<std::string, Stamp> stamps_;
  std::map<std::string, std::shared_ptr<RemoteFile>> remote_;
  bool seesEveryChange_ = true;
};

/// Lets a cache look for changed files, to free their memory, for a small share of the time. Else
/// each statement would cost a `stat` for every file that was ever read.
class Sweeper {
 public:
  void sweepIfDue(FunctionRef<void()> sweep);

 private:
  std::chrono::steady_clock::time_point due_;
};

/// Whether it names a file on a server.
bool isUrl(std::string_view path);
/// Whether that is a plain web server, which lists no files.
bool isWebUrl(std::string_view path);

/// A path without the query of a URL, which tells nothing of the file's name or format.
std::string_view withoutQuery(std::string_view path);

bool isGlob(std::string_view path);

/// A glob that matches this path alone.
std::string escapeGlob(std::string_view path);

/// Replaces a leading "~/", and drops the "file://" of a URL.
std::string localPath(const std::string& path);

/// Whether it is a pipe or a device, which gives its bytes only once.
bool isPipe(const std::string& path);

/// The name of one file, or of the folder of several.
std::string displayName(const std::vector<std::string>& files);

}  // namespace kiln
