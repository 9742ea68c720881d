#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Target/ForeignIr.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// What a C compiler makes of the matching C type.
IrType passedAs(const Type& type) {
  if (type.isFloating()) return Facts{type}.irType();
  if (type == TypeId::Boolean) return kI1;
  return IrType::integer(8 * std::min(arrowWidth(type), 8));
}

SqlValue emitCall(const FunctionCall& call, const UserFunction& function) {
  std::vector<Value> args;
  for (const SqlValue& arg : call.args) {
    if (arg.type().isString()) {
      args.insert(args.end(), {arg.bits, arg.length});
    } else {
      args.push_back(arg.bits.to(passedAs(arg.type())));
    }
  }
  const Value result =
      callForeign(call.emitter(), function.code, function.name, passedAs(call.type), args);
  if (call.type.isFloating()) return SqlValue::floating(call.type, result);

  const int bits = result.type().bits;
  const Range allowed = call.type.range();
  const Int128 least = allowed.min < 0 ? -(Int128{1} << (bits - 1)) : 0;
  const Range possible{least, least + (Int128{1} << bits) - 1};
  const IrType wide = narrowestInteger(possible);
  const Bounded value(least < 0 ? result.to(wide) : result.toUnsigned(wide), possible);
  return call
      .checked(value, allowed,
               concat("The function ", function.name, " gave a value beyond ", call.type.name()))
      .typed(call.type);
}

}  // namespace

SqlValue callUserFunction(const FunctionCall& call) {
  const std::string_view name = call.name.substr(UserFunction::kPrefix.size());
  for (const auto& function : call.context.userFunctions()) {
    if (function->name == name && function->result == call.type &&
        std::ranges::equal(function->parameters, call.args, {}, {}, &SqlValue::type)) {
      return call.apply(Fact::None,
                        [&](const FunctionCall& strict) { return emitCall(strict, *function); });
    }
  }
  const std::string types =
      join(call.args, ", ", [](const SqlValue& arg) { return arg.type().name(); });
  throw InputError(
      concat("No function ", name, '(', types, ") -> ", call.type.name(), " is registered"));
}

}  // namespace kiln
