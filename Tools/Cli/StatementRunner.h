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
  void run(Session& session, const std::string& statement);

 private:
  void deliver(Session& session, Result result);

  bool hasWrittenFile_ = false;
};

}  // namespace kiln::tools
