#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Target/Target.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln::device {

/// What the body of a `UnitKernel` is written with.
struct UnitCode {
  struct Unit {
    Value index;  ///< As kI64. Past the end, the last index once more.
    Bool isNew;   ///< False for such a repeat.
  };

  Emitter& emit;
  std::string_view atomicScope;
  std::vector<Value> words;     ///< The launch's arguments, as kI64.
  std::vector<Value> pointers;  ///< The same as addresses.
  /// Several, so that the body can start all their loads before it needs the first.
  std::vector<Unit> units;
};

/// The type that moves a unit of 1 to 16 bytes with one instruction.
IrType unitType(size_t bytes);

/// A generated kernel that does the same for each of a number of equal units of memory.
class UnitKernel {
 public:
  UnitKernel(const Device& device, const std::string& name, size_t argumentWords, int unitsAtOnce,
             FunctionRef<void(const UnitCode&)> body);

  /// The kernel, and all that the arguments point at, must last until the work is done.
  void launch(const Stream& stream, uint64_t units, std::initializer_list<uint64_t> words) const;

 private:
  struct Workshop;

  std::shared_ptr<Workshop> workshop_;
  std::shared_ptr<PipelineKernel> kernel_;
  Grain grain_;
  int unitsAtOnce_;
};

/// Where the kernels of `device` find `buffer`; 0 if they cannot.
uint64_t reachableAddress(const Device& device, const Buffer& buffer);
/// @throws InputError  They cannot.
uint64_t requireAddress(const Device& device, const Buffer& buffer);

/// @throws InputError  `stream` is another device's.
void requireStreamOf(const Device& device, const Stream& stream);

}  // namespace kiln::device
