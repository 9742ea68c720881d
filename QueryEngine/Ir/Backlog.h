#pragma once

#include <vector>

#include "QueryEngine/Ir/Emitter.h"

namespace llvm {
class Function;
class Value;
}  // namespace llvm

namespace kiln {

/// Code that runs later than where it stands: each visit only notes the values that it uses, and
/// once some hundred visits have been noted, it runs for them all, in their order.
class Backlog {
 public:
  /// Emits a visit. `body` may use any earlier value, and any variable that the entry sets. It may
  /// not jump out, nor share another variable with the code around it.
  /// @param prefetch  Gets each visit's `place`, a kI64, some runs before that visit's. It may use
  ///        only values of the entry.
  Backlog(const Value& place, FunctionRef<void(const Value&)> prefetch, Emitter::Body body);

  /// Emits the run for the visits noted so far.
  void workOff() const;

 private:
  struct Region;
  /// A variable of the caller's, and the memory through which it is lent.
  struct Loan {
    llvm::Value* variable;
    llvm::Value* box;
  };

  /// Returns how many visits there is room for.
  size_t noteValues(const Region& region, Anchor visit, const Value& visits, Anchor run,
                    const Value& index);
  void lendVariables(const Region& region);
  void moveToFunction(const Region& region);

  Emitter* emit_;
  std::vector<Loan> loans_;
  llvm::Function* function_ = nullptr;
  std::vector<llvm::Value*> arguments_;
};

}  // namespace kiln
