#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Ir/Emitter.h"
#include "QueryEngine/Target/Backend/HostCode.h"

// LLVM IR from a host program, as bitcode or text. Its triple and processor are ignored, and its
// calls of the C library's maths go to the runtime. Errors are `InputError`s with LLVM's message.

namespace kiln {

/// Links the function `name` of `code` into the emitter's module, and calls it inline.
Value callForeign(Emitter& emit, std::string_view code, const std::string& name, IrType result,
                  const std::vector<Value>& args);

size_t foreignParameterCount(Emitter& emit, std::string_view code, const std::string& name);

struct AddedField {
  size_t offset;
  IrType type;
};

/// If all that the function `void (ptr to, ptr from)` does is to add numbers of 32 or 64 bits in
/// `from` to those at the same offsets in `to`: those. Only optimised code is recognised.
std::optional<std::vector<AddedField>> fieldsAddedBy(Emitter& emit, std::string_view code,
                                                     const std::string& name);

/// The function for this process to call, as `void (const uint64_t* arguments, uint64_t* result)`,
/// with each value in the low bits of a word. It may have a pointer after its `parameters`.
HostCode compileForHost(std::string_view code, const std::string& name, IrType result,
                        std::vector<IrType> parameters);

struct ForeignKernel {
  IrModule ir;
  std::vector<size_t> parameterBytes;
};

/// The function `entry` of `code` as a GPU's kernel, or wrapped as a `device::HostFunction`. There
/// each block is one thread, which NVVM's registers for the grid tell apart, and the globals
/// `runtime_interrupt_flag` and `dw_abort` are the `DeviceKernel`'s own flags.
ForeignKernel foreignKernel(std::string_view code, const std::string& entry, TargetKind kind);

}  // namespace kiln
