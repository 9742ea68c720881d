#include "QueryEngine/Execution/Profile/Traffic.h"

#include <algorithm>

#include "QueryEngine/Target/AccessCounting.h"

namespace kiln {
namespace {

bench::QueryTraffic::Pipeline summarize(const std::vector<ArrayUse>& uses, unsigned lineBytes,
                                        Pipeline::Nearby nearby) {
  bench::QueryTraffic::Pipeline traffic;
  for (const ArrayUse& use : uses) {
    if (use.lines == 0) continue;
    const uint64_t spanned = use.lastLine - ~use.firstLineComplement + 1;
    traffic.bytes += std::min(use.lines, spanned) * lineBytes;
    // A pass in order also comes to a line twice, where two workers meet in it.
    if (use.lines <= 2 * spanned) continue;
    const bool atomic = 2 * use.atomicLines > use.lines;
    if (nearby >= (atomic ? Pipeline::Nearby::All : Pipeline::Nearby::AllButAtomics)) continue;
    traffic.random.push_back({spanned * lineBytes, atomic ? use.atomicLines : use.lines, atomic});
  }
  return traffic;
}

}  // namespace

void countTraffic(Program& program, const std::shared_ptr<bench::QueryTraffic>& traffic) {
  for (Step& step : program.steps) {
    auto* pipeline = std::get_if<Pipeline>(&step.work);
    if (pipeline == nullptr || !pipeline->ir) continue;
    const size_t words = kFirstSlotWord + pipeline->arguments.size();
    if (words >= kMaxArgumentWords) continue;
    const CountedArrays arrays = countAccesses(*pipeline->ir, kFirstSlotWord, words);
    const size_t bytes = arrays.count * sizeof(ArrayUse);
    const Slot slot{static_cast<uint32_t>(program.slots.size())};
    program.slots.push_back(0);
    pipeline->arguments.push_back(slot);

    pipeline->start.emplace_back([=](Frame& frame) { frame.allocateZeroed(slot, bytes); });
    pipeline->finish.emplace_back([=, position = traffic->pipelines.size(),
                                   nearby = pipeline->nearby](Frame& frame, Counters) {
      std::vector<ArrayUse> uses(arrays.count);
      frame.queue().download(uses.data(), frame[slot], bytes);
      traffic->pipelines[position] = summarize(uses, arrays.lineBytes, nearby);
      return true;
    });
    traffic->pipelines.emplace_back();
  }
}

}  // namespace kiln
