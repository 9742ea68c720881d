#pragma once

#include "QueryEngine/Device/Device.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

// What `compileIr` does to a module before emitting it, in order.

namespace kiln {

/// Brings in the runtime's functions that the module calls. Instructions that a target lacks, or
/// does inexactly, become such calls first, on every target so that all agree.
/// @throws Error  The runtime has no such function, or it has another type.
void linkRuntime(llvm::Module& module, TargetKind kind);

/// Skips the remaining passes once `stop`, which may be null, is requested.
void optimize(llvm::Module& module, llvm::TargetMachine& machine, const StopToken* stop);

/// @throws UnsupportedError  The module has an operation that LLVM would fail on for this target.
void checkEmittable(const llvm::Module& module, TargetKind kind);

}  // namespace kiln
