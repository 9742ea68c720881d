#include "QueryEngine/Plan/HostValues.h"

#include <algorithm>
#include <charconv>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

ExprPtr parameterRef(size_t index, Type type) {
  return call(concat('$', index + 1), std::move(type), {});
}

std::optional<size_t> parameterIndex(const Expr& expr) {
  if (!expr.function.starts_with('$') || !expr.args.empty()) return std::nullopt;
  const char* end = expr.function.data() + expr.function.size();
  uint16_t number = 0;
  const auto [stop, error] = std::from_chars(expr.function.data() + 1, end, number);
  if (error != std::errc() || stop != end || number == 0) return std::nullopt;
  return number - 1;
}

bool UserFunction::handlesText() const {
  return result.isString() || std::ranges::any_of(parameters, &Type::isString);
}

UserFunctionPtr requireUserFunction(const UserFunctions& functions, std::string_view call,
                                    bool isAggregate, const std::vector<Type>& args,
                                    const Type& result) {
  const std::string_view name = call.substr(UserFunction::kPrefix.size());
  for (const UserFunctionPtr& function : functions) {
    if (function->name == name && function->isAggregate() == isAggregate &&
        function->parameters == args && function->result == result) {
      return function;
    }
  }
  throw InputError(concat("No ", isAggregate ? "aggregate " : "function ", name, '(',
                          join(args, ", ", [](const Type& type) { return type.name(); }), ") -> ",
                          result.name(), " is registered"));
}

}  // namespace kiln
