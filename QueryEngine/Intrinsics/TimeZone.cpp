#include "QueryEngine/Intrinsics/TimeZone.h"

using namespace kiln::runtime;

/// The offset at a moment, or at a local time. A local time that was skipped has the offset from
/// before, and one that came twice the later. The first of the `count` periods has no start.
extern "C" int64_t kiln_zone_offset(const ZonePeriod* periods, int32_t count, int64_t time,
                                    int32_t isLocal) {
  while (count > 1) {
    const int32_t half = count / 2;
    periods += periods[half].start + (isLocal != 0 ? periods[half].offset : 0) <= time ? half : 0;
    count -= half;
  }
  return periods->offset;
}
