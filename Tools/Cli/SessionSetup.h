#pragma once

#include <string>
#include <vector>

#include "Tools/Cli/Options.h"
#include "kiln/Session.h"

namespace kiln::tools {

struct TableFile {
  std::string name;
  std::string path;
  /// JSON or Arrow that `--data` has found, which may be no table, or a copy of one. It gives way
  /// to Parquet or CSV of its name, and is left out if it cannot be read.
  bool isOptional = false;
};

/// The options that all commands with a session share.
struct SessionSetup {
  SessionOptions session;
  double timeoutSeconds = 0;
  std::vector<TableFile> namedTables;
  std::vector<std::string> dataFolders;

  void addTo(Options& options);

  /// The tables of `--data` and `--table`; the latter win where names clash.
  /// @throws InputError  A folder cannot be read, holds no table, or holds two of one name.
  std::vector<TableFile> tables() const;

  /// A session with those tables, which shows its progress on a terminal.
  Session open() const;
};

}  // namespace kiln::tools
