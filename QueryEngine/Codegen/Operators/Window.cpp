#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Operators/WindowFrame.h"
#include "QueryEngine/Codegen/Operators/WindowFunctions.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

// A window sorts its input once and indexes it. The pipeline that reads the result works out each
// function from its row's position alone, so the sizes of partitions and frames play no part in
// how the work is shared.

namespace kiln {
namespace {

bool sameButForFrame(const Window::Function* a, const Window::Function* b) {
  const auto same = [](const ExprPtr& x, const ExprPtr& y) {
    return x && y ? sameExpr(*x, *y) : x == y;
  };
  return a->call.name == b->call.name && same(a->call.filter, b->call.filter) &&
         std::ranges::equal(a->call.args, b->call.args, same);
}

/// `row_number() OVER ()` of a table needs no copy of its rows.
std::optional<RowSet> tryNumberInPlace(Query& query, const Node& input, const Window& window) {
  if (input.as<Scan>() == nullptr || !keyFiltersOf(input).empty() || !window.partition.empty() ||
      !window.order.empty() || window.functions.size() != 1 ||
      window.functions[0].call.name != "row_number") {
    return std::nullopt;
  }
  const RowSet table = rowSetOf(query, input);
  const ColumnId number = window.functions[0].call.column;
  RowSet numbered = table;
  numbered.stored = [=](ColumnId id) { return id == number ? nullptr : table.stored(id); };
  numbered.rowAt = [=](PipelineBuilder& kernel, const Lazy& position) {
    Row row = table.rowAt(kernel, position);
    const Value index = position->read(kernel).bits.toUnsigned(kI64);
    row.bind(number, LazyValue::rowNumber(index + 1, table.maxRows + 1));
    return row;
  };
  return numbered;
}

std::vector<WindowEmitter> prepareFunctions(WindowRows& rows, const Plan& plan) {
  std::vector<WindowEmitter> emitters;
  std::vector<FunctionsOfFrame> byFrame;
  for (const Window::Function& function : rows.window().functions) {
    if (!function.isAggregate()) {
      emitters.push_back(prepareWindowFunction(rows, function));
      continue;
    }
    const auto same = std::ranges::find_if(
        byFrame, [&](const auto& others) { return sameExtent(others[0]->frame, function.frame); });
    (same != byFrame.end() ? *same : byFrame.emplace_back()).push_back(&function);
  }
  for (auto first = byFrame.begin(); first != byFrame.end();) {
    const auto end = std::stable_partition(first + 1, byFrame.end(), [&](const auto& others) {
      return std::ranges::equal(*first, others, sameButForFrame);
    });
    emitters.push_back(prepareWindowAggregates(rows, plan, {first, end}));
    first = end;
  }
  return emitters;
}

}  // namespace

RowSet translate(Query& query, const Node& node, const Window& window) {
  if (auto numbered = tryNumberInPlace(query, *node.inputs[0], window)) return std::move(*numbered);
  const auto rows = std::make_shared<WindowRows>(query, node);
  std::vector<WindowEmitter> emitters;
  try {
    emitters = prepareFunctions(*rows, query.plan());
  } catch (const UnsupportedError& error) {
    throw LackingCall(error, *query.plan().ref(window.functions.at(0).call.column));
  }

  RowSet result = rows->sorted();
  result.rowAt = [rows, emitters](PipelineBuilder& kernel, const Lazy& position) {
    const Row row = rows->sorted().rowAt(kernel, position);
    const Value index = position->read(kernel).bits.toUnsigned(kI64);
    const WindowCursor cursor{kernel, row, index, rows->partitionAround(kernel, index)};
    Row extended = row;
    for (const WindowEmitter& emit : emitters) emit(cursor, extended);
    return extended;
  };
  return result;
}

}  // namespace kiln
