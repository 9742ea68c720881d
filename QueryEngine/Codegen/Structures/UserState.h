#pragma once

#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Target/ForeignIr.h"

namespace kiln {

/// The state of a host's aggregate as one integer: its bytes, XORed with those that NAME_init
/// gives. So 0 is neutral, as for every accumulator.
///
/// A row's contribution may instead be its arguments, in an integer of another width, which spares
/// it a merge. That is 0 for a row that does not count.
class UserState {
 public:
  UserState(Emitter& emit, UserFunctionPtr function);

  const UserFunction& function() const { return *function_; }
  IrType type() const;
  /// Whether merging only adds numbers, which atomic operations can do one by one.
  bool onlyAdds() const { return added_.has_value(); }

  /// The contribution of a row whose arguments, none of them text, are passed as these.
  Value pack(const std::vector<Value>& passed) const;
  /// The state after a row whose arguments are passed as these.
  Value update(const Value& state, const std::vector<Value>& passed) const;
  /// `other` is a state or a contribution.
  Value combine(const Value& state, const Value& other) const;
  /// The same in memory that other workers update, for a state that `onlyAdds` or is one word.
  void combineShared(const Value& address, const Value& other, std::string_view scope) const;

  /// The address of a copy of the state as the host's code knows it.
  Value unpack(const Value& state) const;

 private:
  Value initial(Emitter& emit) const;
  Value repack(const Value& address) const;
  void invoke(std::string_view step, const std::vector<Value>& args) const;
  size_t words() const { return (function_->stateBytes + 7) / 8; }

  UserFunctionPtr function_;
  std::optional<std::vector<AddedField>> added_;
};

}  // namespace kiln
