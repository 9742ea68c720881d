#pragma once

#include "QueryEngine/Target/RowQueue.h"
#include "QueryEngine/Target/Target.h"

// What a GPU's warp does with one tile of a `RowLoop`. Each lane tests consecutive rows with wide
// loads. The warp then consumes them where they are, or packs the survivors into a queue so that
// all lanes stay busy. An `offset` is the kI32 of a lane's first row, from the loop's begin.

namespace kiln {

inline constexpr int kTileRowsPerLane = 8;

void consumeTileInPlace(const RowLoop& loop, const Value& offset,
                        FunctionRef<void(const RowCursor&)> consume);

class QueuedScan {
 public:
  /// Of shared memory, for each warp.
  static size_t bytesFor(const RowLoop& loop);
  static size_t mostBytes();

  /// Before the loop.
  /// @param lanes  How many have rows in a tile: a power of two.
  QueuedScan(const RowLoop& loop, const Value& memory, const Value& lanes);

  void consumeTile(const Value& offset, const Bool& isLast,
                   FunctionRef<void(const RowCursor&)> consume) const;

 private:
  bool asksForNext() const { return loop_.tests.size() == 1 && loop_.tests[0].asksForNext; }
  void enqueue(const Value& offset) const;
  /// Moves a row for each lane on to `tested_`, if it passes the tests that it awaits.
  void applyAwaited() const;

  const RowLoop& loop_;
  Emitter& emit_;
  Warp warp_;
  Value lanes_;
  std::vector<const RowTest*> later_;
  RowQueue waiting_;
  RowQueue tested_;  ///< Unused without `later_` tests.
};

}  // namespace kiln
