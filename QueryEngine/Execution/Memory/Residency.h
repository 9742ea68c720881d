#pragma once

#include <map>

#include "QueryEngine/Execution/Executable.h"

namespace kiln {

/// One array of a column that stays on the host.
struct HostResidentArray {
  enum class Part : uint8_t { Values, Validity, Bytes };

  Part part;
  const Column* column;
  std::shared_ptr<void> host;
  uint64_t mapped = 0;  ///< Where the device finds it; 0 if it cannot read it in place.
};

/// Where the kernels of one run find their inputs. It keeps them there, so it must outlive them.
struct BoundInputs {
  BoundInputs() = default;
  BoundInputs(BoundInputs&&) = default;
  ~BoundInputs();

  std::vector<uint64_t> slots;
  /// The arrays that reach a kernel that scans them in chunks.
  std::map<Slot, HostResidentArray> streamed;
  std::vector<std::shared_ptr<void>> held;
  std::vector<DeviceMemory> inPlace;  ///< On the host.
};

/// Which of a query's columns go to the device, beside its working memory.
class Residency {
 public:
  /// @param workingBytes  0 when unknown.
  Residency(const Executable& executable, uint64_t workingBytes);

  /// All that it expects to take of the device's budget, and the part that it left for working.
  uint64_t bytes() const { return workingBytes_ + inputBytes_; }
  uint64_t workingBytes() const { return workingBytes_; }

  bool holdsAll() const { return onHost_.empty(); }
  bool holdsNone() const { return onDevice_.empty(); }

  /// @throws OutOfMemoryError
  BoundInputs bind(const StopToken& stop) const;

 private:
  using Stored = Executable::Inputs::Stored;

  void choose(uint64_t limit);
  void bindOnDevice(BoundInputs& bound, const StopToken& stop) const;
  void bindOnHost(const Stored& stored, BoundInputs& bound, const StopToken& stop) const;

  const Executable& executable_;
  uint64_t workingBytes_;
  uint64_t inputBytes_;
  std::vector<const Stored*> onDevice_;
  std::vector<const Stored*> onHost_;
};

}  // namespace kiln
