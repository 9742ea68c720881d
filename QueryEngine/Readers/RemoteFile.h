#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Storage/LoadContext.h"
#include "kiln/Error.h"

namespace kiln {

/// The threads with which to open these files: 1, unless some wait for the network.
unsigned requestsAtOnce(std::span<const std::string> paths);

/// One version of a file on a server. Thread-safe.
/// Its failures are `InputError`s, which hold no credential and need not name the file.
class RemoteFile {
 public:
  /// Sends one request for a range. Thread-safe.
  using Reader = std::function<void(uint64_t offset, uint64_t bytes, char* to)>;

  explicit RemoteFile(uint64_t bytes) : bytes_(bytes) {}
  virtual ~RemoteFile() = default;

  uint64_t bytes() const { return bytes_; }
  /// The reader holds sockets, and fails if the server has another version.
  virtual Reader open() const = 0;
  /// Without one, a change may not show.
  virtual bool hasEtag() const = 0;
  /// Asks the server.
  virtual bool isUnchanged() const = 0;

  /// Whether what was read of it may still be used.
  bool isLasting() const { return isLasting_; }
  void outdate() { isLasting_ = false; }

  /// Copies the bytes if a `Download` holds them all.
  bool copyHeld(uint64_t offset, uint64_t bytes, char* to) const;

 private:
  friend class Download;
  struct Block {
    uint64_t offset;
    DeviceMemory memory;
  };
  using Blocks = std::shared_ptr<const std::vector<Block>>;  ///< Ascending.

  uint64_t bytes_;
  std::atomic<bool> isLasting_ = true;
  mutable std::mutex mutex_;
  std::list<Blocks> held_;
};

using RemoteFilePtr = std::shared_ptr<RemoteFile>;

/// A file, wherever it is.
struct Location {
  Location(std::string pathOrUrl = "", RemoteFilePtr version = nullptr)
      : path(std::move(pathOrUrl)), remote(std::move(version)) {}

  std::string path;
  RemoteFilePtr remote;  ///< Null if it is local.
};

/// Fetches ranges of remote files, many at once, and holds them for `copyHeld` while it lives.
class Download {
 public:
  struct Range {
    const Location* file;
    uint64_t offset;
    uint64_t bytes;
  };

  /// Passes over the ranges of local files, and those past the end of a file.
  /// @throws InputError  Which names the file.
  Download(std::vector<Range> ranges, const LoadContext& workers);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

 private:
  std::vector<std::pair<RemoteFilePtr, RemoteFile::Blocks>> held_;
};

/// A remote file for a reader that goes through it more than once. Each block is fetched when it is
/// first read, and then kept in a temporary file. Thread-safe.
class RemoteCopy {
 public:
  explicit RemoteCopy(Location file);

  /// Each call of the result fills the start of a buffer, and gives the count: 0 at the end. Its
  /// errors name the file.
  std::function<size_t(std::span<char>)> open(uint64_t offset) const;

 private:
  size_t read(uint64_t offset, std::span<char> to) const;

  struct Block {
    std::mutex mutex;
    DeviceMemory memory;
  };
  Location file_;
  mutable std::vector<Block> blocks_;
};

/// "Cannot read PATH: CAUSE", with no credential.
[[noreturn]] void cannotRead(const std::string& path, std::string_view cause);

/// Puts the path in the errors of `work`.
template <typename Work>
auto namingFile(const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    cannotRead(path, error.what());
  }
}

}  // namespace kiln
