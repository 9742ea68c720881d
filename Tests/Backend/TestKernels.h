#pragma once

#include "QueryEngine/Ir/Emitter.h"
#include "QueryEngine/Ir/Machine.h"
#include "QueryEngine/Target/Backend.h"

namespace kiln {

/// Every value of a test kernel's arrays has this much room.
inline constexpr int kSlotBytes = 32;

/// The value for a row, from the addresses of its two inputs.
using RowFunction = FunctionRef<Value(Emitter&, const Value& a, const Value& b)>;

/// A kernel for one thread, with the arguments (rows, a, b, results).
inline IrModule mapKernel(TargetKind kind, RowFunction function) {
  IrModule ir("map");
  ir.blockSize = 1;
  Emitter emit(ir, "body");
  const auto argument = [&](int index) {
    return emit.loadInvariant(kI64, emit.functionArgument(0) + index * 8);
  };
  const auto array = [&](int index) {
    return kind == TargetKind::Cuda ? pointerInSpace(argument(index), 1) : argument(index).to(kPtr);
  };
  emit.forRange(emit.constant(kI64, 0), argument(0), 1, [&](const Value& row) {
    const Value offset = row * kSlotBytes;
    emit.store(array(3) + offset, function(emit, array(1) + offset, array(2) + offset));
  });
  emit.finish();
  if (kind == TargetKind::Cuda) {
    addGpuEntry(emit, 4);
  } else {
    addHostEntry(emit);
  }
  return ir;
}

/// Kernels with different `addend`s differ.
inline IrModule addKernel(TargetKind kind, int addend) {
  return mapKernel(kind, [&](Emitter& emit, const Value& a, const Value&) {
    return emit.load(kI64, a) + addend;
  });
}

}  // namespace kiln
