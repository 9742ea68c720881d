#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::tools {

struct QueryReport {
  std::string name;
  bool native = false;
  std::vector<std::string> delegated;
  std::string error;  ///< Why Kiln or the baseline gave no answer, or how the answers differ.
  uint64_t rows = 0;
  std::optional<double> hotMs;
  double hotSpread = 0;
  std::optional<double> firstMs;  ///< With `loadMs` and `compileMs`.
  double loadMs = 0;
  double compileMs = 0;
  std::optional<double> firstBytes;  ///< That it read from files, if the system tells.
  std::optional<double> firstFloorMs;
  std::optional<double> baselineFirstMs;  ///< One run over the same files.
  std::optional<double> baselineMs;       ///< Hot, over tables in memory.
  std::optional<bool> matches;
  std::optional<double> floorMs;
  uint64_t floorBytes = 0;
  uint64_t floorAccesses = 0;
};

/// What `kiln bench sql` has measured so far.
struct SqlReport {
  std::string device;
  unsigned runs = 0;
  std::optional<uint64_t> peakMemoryBytes;
  std::string baseline;  ///< Empty without one.
  unsigned baselineRuns = 0;
  std::optional<double> baselineLoadMs;
  std::vector<QueryReport> queries;

  /// Adds up the times of the queries that Kiln answered.
  QueryReport total() const;
  std::string json() const;
};

std::string timesHeading();
std::string timesLine(const QueryReport& query);
std::string floorHeading();
std::string floorLine(const QueryReport& query);
std::string firstPassHeading();
std::string firstPassLine(const QueryReport& query);
std::string comparisonHeading();
std::string comparisonLine(const QueryReport& query);

}  // namespace kiln::tools
