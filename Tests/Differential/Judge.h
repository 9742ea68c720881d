#pragma once

#include <map>
#include <optional>

#include "Tests/Differential/Case.h"
#include "Tests/Support/ScratchFolder.h"
#include "kiln/Session.h"

namespace kiln::differential {

enum class Verdict : uint8_t {
  SameRows,
  BothEmpty,
  BothFail,
  FallsBack,
  NoOracle,  ///< DuckDB rejects the query, breaks on it, or disagrees with itself.
  Skipped,
  // Faults:
  OtherRows,
  OnlyKilnFails,
  OnlyDuckDbFails,
  Crashes,
};

inline bool isFault(Verdict verdict) { return verdict >= Verdict::OtherRows; }

struct Finding {
  Verdict verdict;
  std::string details;
};

/// Runs cases in Kiln and in DuckDB. It keeps the tables that the next case has too.
class Judge {
 public:
  explicit Judge(SessionOptions options);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;
  ~Judge();

  /// A query for which DuckDB has no rows shows little, and costs as much: it can be skipped.
  Finding judge(const Case& tested, bool skipIfEmpty = false);

  /// Shows whether a crash is DuckDB's own.
  void runOnlyInDuckDb(const Case& tested);

 private:
  void load(const Case& tested);
  Finding compare(const Case& tested, bool skipIfEmpty);
  void tellDuckDb(const std::string& statement);

  ScratchFolder folder_;
  SessionOptions options_;
  Session session_;
  std::string forced_;
  std::map<std::string, std::string> created_;  ///< The statement for each table.
};

}  // namespace kiln::differential
