#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Output.h"

namespace kiln::parquet::kernels {

/// A long literal, or a repeat with a distance of four bytes.
constexpr bool isRareTag(uint32_t tag) { return tag % 4 == 3 || (tag % 4 == 0 && tag >= 240); }

inline bool takeRareTag(Input& in, Output& out) {
  const uint32_t tag = in.byte();
  if (tag % 4 == 0) return out.append(in.take(in.number(tag / 4 - 59) + 1));
  Steps steps(out, in.at);
  return steps.repeat(tag / 4 + 1, in.number(4)) && steps.flush();
}

/// Each lane reads its byte of the next 32 as a tag. The true ones are those that the first leads
/// to.
inline bool takeTags(Input& in, Output& out) {
  constexpr uint32_t kStops = 128;
  prefetchFrom(in.at + 128, 4);
  const auto words = perLane([&](uint32_t lane) { return halfWordAt(in.at + lane); });
  const auto tagOf = [&](uint32_t lane) { return words[lane] & 0xFF; };
  auto next = perLane([&](uint32_t lane) {
    const uint32_t tag = tagOf(lane);
    if (lane >= in.left || isRareTag(tag)) return kStops + lane;
    return lane + (tag % 4 == 0 ? tag / 4 + 2 : tag % 4 + 1);
  });
  auto reached = perLane([&](uint32_t lane) { return next[lane] < kStops ? 1U << lane : 0; });
  KILN_UNROLL()
  for (uint32_t tags = 1; tags < kLanes / 2; tags *= 2) {
    const auto follow = [&](uint32_t lane) { return next[lane] < kLanes ? next[lane] : lane; };
    const auto further = shuffle(reached, follow);
    reached = perLane([&](uint32_t lane) { return reached[lane] | further[lane]; });
    next = shuffle(next, follow);
  }
  const uint32_t tags = ofLane(reached, 0);
  if (tags == 0) return takeRareTag(in, out);

  const auto lengths = perLane([&](uint32_t lane) {
    const uint32_t tag = tagOf(lane);
    return (tags >> lane & 1) == 0 ? 0 : tag % 4 == 1 ? tag / 4 % 8 + 4 : tag / 4 + 1;
  });
  const auto sources = perLane([&](uint32_t lane) {
    const uint32_t tag = tagOf(lane);
    if (tag % 4 == 0) return kLiteral | (lane + 1);
    return tag % 4 == 1 ? tag >> 5 << 8 | (words[lane] >> 8 & 0xFF) : words[lane] >> 8 & 0xFFFF;
  });
  const Input taken = in.take(ofLane(next, 0) % kStops);
  return !taken.failed && out.append<2>(lengths, sources, taken.at);
}

inline bool unsnappy(Input in, Output& out) {
  if (in.varint() != out.size) return false;
  while (in.left > 0) {
    if (!takeTags(in, out)) return false;
  }
  return !in.failed;
}

}  // namespace kiln::parquet::kernels
