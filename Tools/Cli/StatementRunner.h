#pragma once

#include <functional>
#include <string>

#include "Tools/Cli/Formats.h"
#include "Tools/Cli/Options.h"
#include "Tools/Cli/Parameters.h"
#include "kiln/Session.h"

namespace kiln::tools {

constexpr const char* kFormats = "box|line|csv|json";

/// Runs statements and delivers their results, as the options of `kiln sql` ask.
struct StatementRunner {
  QueryOptions query;
  Parameters parameters;
  PrintOptions printing;
  std::string outputFile;
  bool timer = false;
  bool reportsChanges = false;

  void addTo(Options& options);

  /// Prints the result, or keeps it for the output file and returns true. If the reader of standard
  /// output has left, the statement still runs.
  bool run(Session& session, const std::string& statement);

  /// Computes the rest of the result that was kept last, for the sake of its errors.
  void computeKept(const Session& session) const;
  /// Writes the result that was kept last, if there is one.
  void writeOutputFile(Session& session);

  /// Call when every statement of a script has succeeded, before `writeOutputFile`.
  /// @throws InputError  Its work would be rolled back, or it gave no rows for the output file.
  void checkEndOfScript(Session& session) const;

  /// Calls `work`, which ends early if it prints to a reader that has left.
  void printUnlessReaderLeft(const std::function<void()>& work);
  bool hasReaderLeft() const { return hasReaderLeft_; }

 private:
  void deliver(Session& session, Result result);

  Result kept_;
  bool hasReaderLeft_ = false;
  bool mayBeInTransaction_ = false;
};

}  // namespace kiln::tools
