#include "QueryEngine/Api/UserCode.h"

#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Type passableType(const std::string& function, const std::string& name, std::string_view verb) {
  Type type = parseType(name);
  const bool isWord = type.isIntegral() && type.range().span() <= UINT64_MAX;
  if (isWord || type.isFloating() || type == TypeId::Varchar) return type;
  throw UnsupportedError(concat("The function ", function, " cannot ", verb, " a ", type.name()));
}

/// A query that calls the function once.
QueryInput callOf(const UserFunctionPtr& function) {
  std::vector<ExprPtr> args;
  for (const Type& type : function->parameters) args.push_back(parameterRef(args.size(), type));
  QueryInput input{.functions = {function}};
  const ColumnId column = input.plan.addColumn(function->name, function->result);
  const std::string name = concat(UserFunction::kPrefix, function->name);
  input.plan.root = makeNode(function->isAggregate()
                                 ? Node::Operator(Aggregate{.functions = {{column, name, args}}})
                                 : Compute{{{column, call(name, function->result, args)}}},
                             makeNode(Values{.rows = {{}}}));
  input.plan.outputs = {{function->name, column}};
  return input;
}

UserFunctionPtr typedAndCompiled(Engine& engine, UserFunction function,
                                 const std::vector<std::string>& parameterTypes,
                                 const std::string& resultType) {
  static std::atomic<uint64_t> registered = 0;
  if (parameterTypes.empty()) {
    throw InputError(concat("The function ", function.name, " needs a parameter"));
  }
  for (const std::string& type : parameterTypes) {
    function.parameters.push_back(passableType(function.name, type, "take"));
  }
  function.result = passableType(function.name, resultType, "return");
  function.serial = ++registered;
  const auto typed = std::make_shared<const UserFunction>(std::move(function));
  rehearse(engine, ExplainStage::Ir, [&] { return callOf(typed); });
  return typed;
}

}  // namespace

void rehearse(Engine& engine, ExplainStage stage, FunctionRef<QueryInput()> input) {
  const CallPtr call = engine.calls().begin(&engine);
  runAside(call, false, [&] {
    QueryInput query = input();
    query.timeZone = engine.timeZone();
    explainQuery(std::move(query), *engine.devices()->toolchains[0], stage, 0, call->stop);
  });
}

UserFunctionPtr checkUserCode(Engine& engine, const BitcodeFunction& function) {
  return typedAndCompiled(
      engine, {.name = function.name, .code = function.code, .seesNulls = function.seesNulls},
      function.parameterTypes, function.resultType);
}

UserFunctionPtr checkUserCode(Engine& engine, const BitcodeAggregate& aggregate) {
  if (aggregate.stateBytes == 0 || aggregate.stateBytes > BitcodeAggregate::kMostStateBytes) {
    throw InputError(concat("The state of ", aggregate.name, " must have from 1 to ",
                            BitcodeAggregate::kMostStateBytes, " bytes, not ",
                            aggregate.stateBytes));
  }
  return typedAndCompiled(
      engine, {.name = aggregate.name, .code = aggregate.code, .stateBytes = aggregate.stateBytes},
      aggregate.parameterTypes, aggregate.resultType);
}

}  // namespace kiln
