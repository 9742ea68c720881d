// The steps that read more than one plan.

#include <algorithm>
#include <array>
#include <boost/scope/scope_exit.hpp>
#include <ranges>

#include "QueryEngine/Import/Builder/Binder.h"
#include "QueryEngine/Import/JoinOn.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Has the readers of the shared node `copy` read `original`, which comes before it and differs
/// only in its ids, and removes it.
void mergeShared(QueryPlan::Draft& draft, size_t copy, size_t original) {
  Plan& plan = draft.document.plan;
  const Columns from = availableColumns(*plan.shared[copy]);
  const Columns to = availableColumns(*plan.shared[original]);
  plan.shared.erase(plan.shared.begin() + static_cast<ptrdiff_t>(copy));
  forEachNode(plan, [&](Node& node) {
    auto* scan = node.as<SharedScan>();
    if (scan == nullptr || scan->index < copy) return;
    if (scan->index-- != copy) return;
    scan->index = original;
    for (auto& [source, column] : scan->columns)
      source = to[std::ranges::find(from, source) - from.begin()];
  });
  for (auto& [call, index] : draft.sharedRows) index -= index > copy ? 1 : 0;
}

/// The two sides of a join. Until it is made, the draft has the outputs of both.
struct Sides {
  Sides(const QueryPlan& left, const QueryPlan& right)
      : draft(left.draft().clone()), width(plan.outputs.size()) {
    Relation rows = draft.absorb(right.draft());
    build = std::move(rows.node);
    for (size_t i = 0; i < rows.columns.size(); ++i) {
      plan.outputs.push_back({right.draft().document.plan.outputs[i].name, rows.columns[i]});
      draft.qualifiers.push_back(right.draft().qualifiers[i]);
    }
  }

  Join on(std::string_view step, JoinKind kind, const Expression& condition) const {
    return joinOn(kind, Binder(step, draft).condition(condition), *plan.root, *build);
  }

  void join(Node::Operator op) {
    plan.root = makeNode(std::move(op), std::move(plan.root), std::move(build));
    const auto dropSide = [&](auto& list) {
      const auto middle = list.begin() + static_cast<ptrdiff_t>(width);
      if (!yieldsInput(*plan.root, 0))
        list.erase(list.begin(), middle);
      else if (!yieldsInput(*plan.root, 1))
        list.erase(middle, list.end());
    };
    dropSide(plan.outputs);
    dropSide(draft.qualifiers);
  }

  QueryPlan::Draft draft;
  Plan& plan = draft.document.plan;
  size_t width;
  NodePtr build;
};

using SetOperation = Relation (*)(Relation, Relation, bool keepsCopies, Plan&);

Relation unionOfTwo(Relation left, Relation right, bool keepsCopies, Plan& plan) {
  std::vector<Relation> both;
  both.push_back(std::move(left));
  both.push_back(std::move(right));
  Relation all = unionOf(std::move(both), plan);
  return keepsCopies ? std::move(all) : deduplicate(std::move(all), plan);
}

QueryPlan combined(std::string_view step, SetOperation operation, bool keepsCopies,
                   const QueryPlan& left, const QueryPlan& right) {
  QueryPlan::Draft draft = left.draft().clone();
  Relation second = draft.absorb(right.draft());
  std::array sides{draft.take(), std::move(second)};
  try {
    castToCommonTypes(sides, draft.document.plan);
  } catch (const InputError& error) {
    Binder(step, draft).fail(error.what());
  }
  draft.put(operation(std::move(sides[0]), std::move(sides[1]), keepsCopies, draft.document.plan));
  return QueryPlan(std::move(draft));
}

QueryPlan recursive(std::string_view step, const QueryPlan& start, const QueryPlan::Round& round,
                    bool keepsCopies) {
  // An id need only differ from those of the recursions around it.
  thread_local size_t depth = 0;
  const size_t id = depth++;
  const boost::scope::scope_exit leave([] { --depth; });

  const Plan& first = start.draft().document.plan;
  QueryPlan::Draft previous{.qualifiers = start.draft().qualifiers};
  Plan& plan = previous.document.plan;
  WorkingRows rows{id};
  std::vector<Type> types;
  for (const auto& [name, column] : first.outputs) {
    rows.columns.push_back(plan.addColumn(name, types.emplace_back(first.columns[column].type)));
    plan.outputs.push_back({name, rows.columns.back()});
  }
  plan.root = makeNode(std::move(rows));

  QueryPlan::Draft draft = start.draft().clone();
  Relation next = draft.absorb(round(QueryPlan(std::move(previous))).draft());
  if (next.columns.size() != types.size()) {
    Binder(step, draft)
        .fail(
            concat("the start has ", types.size(), " columns, and a round ", next.columns.size()));
  }
  castColumns(next, types, draft.document.plan);
  draft.put(recursionOf(id, draft.take(), std::move(next), keepsCopies, draft.document.plan));
  return QueryPlan(std::move(draft));
}

}  // namespace

Relation QueryPlan::Draft::take() {
  Relation rows{std::move(document.plan.root)};
  for (const Plan::Output& output : document.plan.outputs) rows.columns.push_back(output.column);
  return rows;
}

void QueryPlan::Draft::put(Relation rows) {
  document.plan.root = std::move(rows.node);
  for (size_t i = 0; i < rows.columns.size(); ++i)
    document.plan.outputs[i].column = rows.columns[i];
}

Relation QueryPlan::Draft::absorb(const Draft& other) {
  const size_t known = document.plan.shared.size();
  auto [root, outputs] = document.absorb(other.document.clone());
  std::map<size_t, size_t> originals;
  for (const auto& [call, index] : other.sharedRows) {
    const auto [entry, isNew] = sharedRows.emplace(call, known + index);
    if (!isNew) originals[known + index] = entry->second;
  }
  std::swap(root, document.plan.root);  // Only the other's nodes read the copies.
  for (const auto& [copy, original] : std::views::reverse(originals))
    mergeShared(*this, copy, original);
  std::swap(root, document.plan.root);
  Relation rows{std::move(root)};
  for (const Plan::Output& output : outputs) rows.columns.push_back(output.column);
  return rows;
}

QueryPlan QueryPlan::shared() const {
  Draft draft = draft_->clone();
  Plan& plan = draft.document.plan;
  const SharedRows rows = shareRows(plan, draft.take());
  draft.sharedRows.emplace(std::make_shared<char>(), rows.index);
  draft.put(readRows(plan, rows));
  return QueryPlan(std::move(draft));
}

QueryPlan QueryPlan::join(const QueryPlan& right, const Expression& condition,
                          JoinType type) const {
  using enum JoinKind;
  static constexpr std::array kKinds{Inner, Left,      Right,     Full,  Semi,
                                     Anti,  RightSemi, RightAnti, Single};
  Sides sides(*this, right);
  sides.join(sides.on("join", kKinds.at(static_cast<size_t>(type)), condition));
  return QueryPlan(std::move(sides.draft));
}

QueryPlan QueryPlan::asofJoin(const QueryPlan& right, const Expression& condition,
                              JoinType type) const {
  Sides sides(*this, right);
  const Binder binder("asofJoin", sides.draft);
  if (type != JoinType::Inner && type != JoinType::Left)
    binder.fail("it is an inner or a left join");
  const Join join = sides.on("asofJoin", JoinKind::Inner, condition);
  if (join.conditions.size() != 1 ||
      !optimizer::callsAny(*join.conditions[0], {"<", "<=", ">", ">="}) ||
      std::ranges::any_of(join.keys, &Join::Key::nullSafe)) {
    binder.fail("the condition must be equalities and one inequality, each between the two sides");
  }
  ExprPtr nearest = join.conditions[0];
  if (!optimizer::columnsOf(*sides.plan.root).covers(*nearest->args[0])) {
    std::string mirrored = nearest->function;
    mirrored[0] = mirrored[0] == '<' ? '>' : '<';
    nearest = call(mirrored, TypeId::Boolean, {nearest->args[1], nearest->args[0]});
  }
  sides.join(AsofJoin{join.keys, nearest, type == JoinType::Left});
  return QueryPlan(std::move(sides.draft));
}

QueryPlan QueryPlan::markJoin(const QueryPlan& right, std::string_view name,
                              const Expression& condition,
                              const std::optional<Expression>& comparison) const {
  Sides sides(*this, right);
  Join join = sides.on("markJoin", JoinKind::Mark, condition);
  std::erase_if(join.conditions,
                [](const ExprPtr& test) { return test->value == Scalar(Int128{1}); });
  if (comparison) join.markCondition = Binder("markJoin", sides.draft).condition(*comparison);
  const ColumnId mark = join.mark = sides.plan.addColumn(std::string(name), TypeId::Boolean);
  sides.join(std::move(join));
  sides.plan.outputs.push_back({std::string(name), mark});
  sides.draft.qualifiers.emplace_back();
  return QueryPlan(std::move(sides.draft));
}

QueryPlan QueryPlan::unionAll(const QueryPlan& other) const {
  return combined("unionAll", unionOfTwo, true, *this, other);
}

QueryPlan QueryPlan::unionDistinct(const QueryPlan& other) const {
  return combined("unionDistinct", unionOfTwo, false, *this, other);
}

QueryPlan QueryPlan::intersect(const QueryPlan& other) const {
  return combined("intersect", intersectionOf, false, *this, other);
}

QueryPlan QueryPlan::intersectAll(const QueryPlan& other) const {
  return combined("intersectAll", intersectionOf, true, *this, other);
}

QueryPlan QueryPlan::except(const QueryPlan& other) const {
  return combined("except", differenceOf, false, *this, other);
}

QueryPlan QueryPlan::exceptAll(const QueryPlan& other) const {
  return combined("exceptAll", differenceOf, true, *this, other);
}

QueryPlan QueryPlan::recurse(const Round& round) const {
  return recursive("recurse", *this, round, true);
}

QueryPlan QueryPlan::recurseDistinct(const Round& round) const {
  return recursive("recurseDistinct", *this, round, false);
}

}  // namespace kiln
