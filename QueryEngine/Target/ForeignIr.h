#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Ir/Emitter.h"

// LLVM IR from a host program, as bitcode or text. Its triple and processor are ignored, and its
// calls of the C library's maths go to the runtime. Errors are `InputError`s with LLVM's message.

namespace kiln {

/// Links the function `name` of `code` into the emitter's module, and calls it inline.
Value callForeign(Emitter& emit, std::string_view code, const std::string& name, IrType result,
                  const std::vector<Value>& args);

struct ForeignKernel {
  IrModule ir;
  std::vector<size_t> parameterBytes;
};

/// The function `entry` of `code` as a GPU's kernel, or wrapped as a `device::HostFunction`. There
/// each block is one thread, which NVVM's registers for the grid tell apart, and the globals
/// `runtime_interrupt_flag` and `dw_abort` are the `DeviceKernel`'s own flags.
ForeignKernel foreignKernel(std::string_view code, const std::string& entry, TargetKind kind);

}  // namespace kiln
