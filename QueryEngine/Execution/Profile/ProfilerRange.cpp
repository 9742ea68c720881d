#include "QueryEngine/Execution/Profile/ProfilerRange.h"

#include <nvtx3/nvToolsExt.h>

namespace kiln {

ProfilerRange::ProfilerRange(const std::vector<std::string>& stages) : open_(!stages.empty()) {
  if (open_) nvtxRangePushA(stages.front().c_str());
}

ProfilerRange::~ProfilerRange() {
  if (open_) nvtxRangePop();
}

}  // namespace kiln
