#pragma once

#include <cstdint>
#include <string>

namespace kiln::differential {

struct Campaign {
  std::string target = "cpu";
  uint64_t firstSeed = 1;
  uint64_t seeds = UINT32_MAX;
  uint64_t count = UINT32_MAX;  ///< Of queries that were judged.
  unsigned queriesPerSeed = 20;
  unsigned variants = 1;
  int analyticPercent = 50;
  unsigned jobs = 1;
  uint64_t memoryLimitBytes = 0;
  double seconds = 60;
  double shrinkSeconds = 20;  ///< For each fault.
  unsigned faultsShown = 10;  ///< Further ones are only counted.
  bool verbose = false;       ///< Show each query that could not be compared.
};

/// Runs cases in processes of their own, so that a crash is one more fault. Prints each fault as a
/// test file, and then the counts. Call it before any thread starts.
/// @return  Whether queries were compared and none differed.
bool runCampaign(const Campaign& campaign);

}  // namespace kiln::differential
