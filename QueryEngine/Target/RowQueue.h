#pragma once

#include "QueryEngine/Target/Warp.h"

namespace kiln {

/// A warp's kI32 entries in shared memory, which wait until there is one for each lane. All lanes
/// must reach each call.
class RowQueue {
 public:
  /// @param memory  The warp's own.
  explicit RowQueue(const Value& memory);

  Value size() const { return size_.get(); }

  /// Adds `first + i` for each bit i of a lane's `mask`, in the order of the lanes.
  void pushEach(const Value& first, const Value& mask) const;
  void pushIf(const Bool& condition, const Value& entry) const;
  /// Takes the last entries, one for each lane while they last. `take` also gets the address of its
  /// entry. The one after it is that which was added next, or an older one.
  void pop(FunctionRef<void(const Value& entry, const Value& address)> take) const;

 private:
  Emitter& emit_;
  Warp warp_;
  Value memory_;
  Variable size_;
};

}  // namespace kiln
