#pragma once

#include "QueryEngine/Import/Substrait/Message.h"
#include "QueryEngine/Plan/Expr.h"

namespace kiln::substrait {

/// What a plan declares at its top, and the types and literals that are read in its light.
class Declarations {
 public:
  /// `plan` must outlive this.
  explicit Declarations(const Message& plan);

  /// Whose plans mean what docs/substrait.md lists, where the specification says otherwise.
  bool isDataFusion() const { return isDataFusion_; }

  /// Without its signature, and in lower case.
  /// @throws UnsupportedError  It is not of the standard extensions.
  std::string functionName(const Message& reference) const;

  /// The names of structs' members, depth first.
  using Names = std::span<const Message>;

  /// `Type::other` for one that Kiln lacks, so that a table may have such a column.
  /// @param names  Loses those that are used. Without it, members have no names.
  Type anyType(const Message& type, Names* names = nullptr) const;
  /// @throws UnsupportedError  Kiln lacks it.
  Type type(const Message& type) const;
  ExprPtr constant(const Message& literal) const;

  /// The literal that the plan binds to a parameter; or null.
  ExprPtr boundValue(int64_t parameter) const;

 private:
  Type typeOfKind(const Message& kind, Names* names) const;
  Type varied(const Type& type, int64_t variation) const;
  ExprPtr nestedConstant(const Message& value) const;

  bool isDataFusion_;
  std::map<int64_t, const Message*> functions_;
  std::map<int64_t, const Message*> bindings_;
  std::map<int64_t, std::string> types_;
  std::map<int64_t, std::string> variations_;
  std::map<int64_t, std::string> urns_;
  std::map<int64_t, std::string> uris_;
};

std::string takeName(Declarations::Names& names);

/// The same type, with these names for the members of its structs, or else with none.
Type withNames(const Type& type, Declarations::Names* names);

}  // namespace kiln::substrait
