#pragma once

#include <string>

#include "Tools/Cli/Formats.h"
#include "Tools/Cli/Options.h"
#include "kiln/Session.h"

namespace kiln::tools {

/// Runs statements and delivers their results, as the options of `kiln sql` ask.
struct StatementRunner {
  QueryOptions query;
  PrintOptions printing;
  std::string outputFile;
  bool timer = false;

  void addTo(Options& options);

  /// Prints the result, or keeps it for the output file. If the reader of standard output has left,
  /// the statement still runs.
  void run(Session& session, const std::string& statement);

  /// Writes the result that was kept last, if there is one.
  void writeOutputFile(Session& session);

  /// Call when every statement of a script has succeeded.
  /// @throws InputError  Its work would be rolled back, or it gave no rows for the output file.
  void finishScript(Session& session);

  bool hasReaderLeft() const { return hasReaderLeft_; }

 private:
  void deliver(Session& session, Result result);

  Result kept_;
  bool hasReaderLeft_ = false;
  bool mayBeInTransaction_ = false;
};

}  // namespace kiln::tools
