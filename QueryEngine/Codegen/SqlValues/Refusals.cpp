#include "QueryEngine/Codegen/SqlValues/Refusals.h"

#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Gives the arguments that vary as one string, and has `rare` take them from column 0.
SqlValue packArguments(const FunctionCall& asked, std::span<const ExprPtr> args, RareCall& rare) {
  std::vector<SqlValue> values;
  std::vector<Field> members;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i]->isLiteral() && !(members.empty() && i + 1 == args.size())) continue;
    values.push_back(asked[i]);
    members.push_back({concat(i), asked[i].type()});
  }
  const bool isAlone = values.size() == 1 && values[0].facts.isPlainString();
  rare.argumentType = isAlone ? values[0].type() : Type::structure(members);
  const ExprPtr packed = columnRef(0, rare.argumentType);
  const ExprPtr value = rewrite(rare.written, [&](const ExprPtr& part) -> ExprPtr {
    const auto arg = std::ranges::find(args, part);
    if (arg == args.end() || part->isLiteral()) return nullptr;
    const ExprPtr name = literal(concat(arg - args.begin()), TypeId::Varchar);
    return isAlone ? packed : call("struct_extract", part->type, {packed, name});
  });
  const Type wrapped = Type::structure({{"value", value->type}});
  rare.attempt = call("try", wrapped, {call("struct_pack", wrapped, {value})});
  return isAlone ? values[0] : packItems(asked, values, rare.argumentType);
}

/// The host has checked that it has the `facts`.
SqlValue readAnswer(const FunctionCall& call, const Value& item, const Facts& facts) {
  const SqlValue packed =
      SqlValue::string(item, call.emitter().constant(kI32, INT32_MAX), INT32_MAX, false);
  const SqlValue found = itemAt(packed, call.emitter().constant(kI32, 0), facts.type).value;
  SqlValue value = found.assumeNotNull();
  if (facts.type.isIntegral()) {
    value = Bounded(value).within(facts.range).typed(facts.type);
  } else if (facts.isPlainString()) {  // The table of answers does not last.
    value.length = select(found.isNull, call.emitter().constant(kI32, 0), value.length);
    const Value copy = call.context.allocateBytes(value.length);
    copyString(call.context, copy, value);
    value.bits = copy;
    value.facts.range = facts.range;
    value.facts.ascii = facts.ascii;
  }
  return facts.nullable ? value.nullIf(found.isNull) : value;
}

}  // namespace

SqlValue delegatingRefusals(const FunctionCall& call, const Expr& expr,
                            std::span<const ExprPtr> args, bool isTried,
                            FunctionRef<SqlValue()> dispatch) {
  ValueContext& context = call.context;
  if (call.lambda || !context.answersRareValues() || !mayRefuseValues(expr)) return dispatch();
  Emitter& emit = call.emitter();
  RareCall rare{.written = std::make_shared<Expr>(expr), .mayFail = isTried};
  MergedValue merged(context);
  SqlValue usual;
  emit.block([&](Label end) {
    emit.block([&](Label refused) {
      rare.reason = context.catchRefusals(refused, [&] { usual = dispatch(); });
      if (!rare.reason.empty()) merged.assign(usual);
      emit.jump(end);
    });
    if (rare.reason.empty()) return;
    if (usual.facts.isCoded()) return context.refuseIf(emit.boolean(true), rare.reason);
    rare.result = usual.facts;
    const SqlValue arguments = packArguments(call, args, rare);
    const Value answer = context.askFor(rare, arguments);
    if (isTried) context.raiseIf(emit.load(kI8, answer) == 0, rare.reason);
    merged.assign(readAnswer(call, answer + 1, usual.facts));
  });
  return rare.reason.empty() ? usual : merged.result();
}

}  // namespace kiln
