#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "QueryEngine/Extension/ResultScan.h"
#include "duckdb/function/table_function.hpp"

namespace kiln::extension {

/// Where a connection's latest queries ran, and why.
class Log {
 public:
  using Clock = std::chrono::steady_clock;

  /// The entries that follow are about this statement.
  void begin(const std::string& query);
  void ranInKiln(const Answer& answer, std::string reason, const std::string& sql,
                 Clock::time_point start);
  void leftToHost(const std::string& work, std::string reason);

  /// `kiln_log()`, over the log that `of` finds.
  static TableFunction function(Log& (*of)(ClientContext&));

 private:
  void add(vector<Value> entry);

  uint64_t statements_ = 0;
  Value query_;
  std::deque<vector<Value>> entries_;
};

}  // namespace kiln::extension
