#pragma once

#include <cstdint>
#include <string>

#include "QueryEngine/Codegen/Program.h"
#include "kiln/Error.h"

namespace kiln {

/// A run did not fit its device.
class ShortageError : public OutOfMemoryError {
 public:
  ShortageError(const std::string& message, uint64_t workingBytes, const Node* owner)
      : OutOfMemoryError(message), workingBytes(workingBytes), owner(owner) {}

  /// What it wanted at once when it failed; 0 if its inputs did not fit, so that it never began.
  uint64_t workingBytes;
  /// The operator with the largest share of that; null for the result. It points into the plan.
  const Node* owner;
};

/// Of a run that was refused memory in this step.
ShortageError shortageAt(size_t step, const OutOfMemoryError& error, const Program& program,
                         const Frame& frame);

}  // namespace kiln
