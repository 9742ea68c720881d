#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/RemoteFile.h"

namespace kiln {

/// Finds which version a server has of each file that one connection's statement reads. It asks
/// once for each statement, which is also what proves that the connection may still read the file.
class RemoteFiles {
 public:
  explicit RemoteFiles(std::shared_ptr<Connection> user) : user_(std::move(user)) {}
  RemoteFiles(const RemoteFiles&) = delete;
  RemoteFiles& operator=(const RemoteFiles&) = delete;
  ~RemoteFiles() { begin(nullptr); }

  /// @param statement  Its identity, which may come again; or null.
  void begin(const std::shared_ptr<const void>& statement);
  /// Whether the user's open transaction has changed secrets, which no other connection sees yet.
  bool hasOwnSecrets = false;

  /// A watch of the URLs among `paths`.
  /// @throws InputError  One cannot be opened.
  FileWatch locate(std::span<const std::string> paths, const StopToken& stop);

  /// Another connection that reaches remote files just as the user's does.
  std::shared_ptr<Connection> connect(Lender lender = {}) const;
  /// The same, as of the statement that last located `file`. Thread-safe.
  static std::shared_ptr<Connection> connectFor(const RemoteFile& file);

 private:
  class Version;

  std::shared_ptr<Connection> user_;
  std::weak_ptr<const void> statement_;
  std::map<std::string, std::shared_ptr<Version>> located_;
};

}  // namespace kiln
