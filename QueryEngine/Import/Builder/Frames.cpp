#include "QueryEngine/Import/Builder/Frames.h"

#include "QueryEngine/Import/Builder/Overloads.h"
#include "QueryEngine/Plan/Functions.h"
#include "kiln/Error.h"

namespace kiln {

void resolveFrame(Window& single) {
  Window::Extent& frame = single.functions[0].frame;
  std::vector<TypedOperand> edges;
  for (Window::Bound* bound : {&frame.start, &frame.end}) {
    if (!bound->value) continue;
    if (bound->unit != Window::Unit::Range) {
      if (!bound->value->type.isInteger())
        throw InputError("a frame counts rows or groups by an integer");
      bound->value = castTo(bound->value, TypeId::Int64);
      continue;
    }
    if (single.order.size() != 1)
      throw InputError("a RANGE frame with a distance needs one order key");
    const Sort::Key& key = single.order[0];
    // The frame of the least or the greatest integer reaches past its type.
    ExprPtr value = key.value;
    if (value->type.isInteger() && value->type.range().span() <= UINT32_MAX)
      value = castTo(value, TypeId::Int64);
    const bool subtracts = (bound->kind == Window::Bound::Kind::Preceding) != key.descending;
    bound->value = resolveCall(subtracts ? "-" : "+", {{value}, {bound->value}});
    edges.push_back({bound->value});
  }
  if (edges.empty()) return;
  edges.push_back({single.order[0].value});
  const std::optional<Type> type = commonType(edges);
  if (!type) throw InputError("the distances of a RANGE frame do not suit its order key");
  single.order[0].value = castTo(single.order[0].value, *type);
  for (Window::Bound* bound : {&frame.start, &frame.end}) {
    if (bound->value && bound->unit == Window::Unit::Range)
      bound->value = castTo(bound->value, *type);
  }
}

void orderAggregate(Aggregate::Function& function, const std::vector<Sort::Key>& order) {
  if (order.empty() || !hasFact(function, Fact::UsesOrder)) return;
  std::vector<ExprPtr> args;
  for (const Sort::Key& key : order) {
    args.push_back(key.value);
    args.push_back(sortDirection(key.descending, key.nullsFirst));
  }
  function.args.push_back(call(std::string(kSortKeyFunction), TypeId::Blob, std::move(args)));
}

}  // namespace kiln
