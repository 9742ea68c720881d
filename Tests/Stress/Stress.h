#pragma once

#include <cstdint>
#include <string>

#include "Tools/Results/Compare.h"
#include "kiln/Session.h"

// Long runs behind the figures of docs/guarantees.md. Each prints a table, and returns whether
// every answer and error was the right one. None judges a time.

namespace kiln::stress {

struct Setup {
  /// `count` times the scale, and at least 1.
  uint64_t scaled(double count) const;
  bool wants(const std::string& name) const { return name.find(only) != std::string::npos; }
  Session open() const { return Session({.target = target}); }

  std::string target = "cpu";
  double scale = 1;
  std::string only;  ///< Part of the names of the cases to run.
};

bool measureCancels(const Setup& setup);
bool measureLimits(const Setup& setup);
bool queryManyRows(const Setup& setup);
bool soak(const Setup& setup);

/// Runs each statement of a script in DuckDB.
void prepare(Session& session, const std::string& script);

/// Prints the difference, if there is one, between `result` and DuckDB's answer to `query`.
bool agrees(Session& session, Result result, const std::string& query);

}  // namespace kiln::stress
