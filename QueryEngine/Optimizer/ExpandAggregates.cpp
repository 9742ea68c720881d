// Aggregates that are formulas over others have no code of their own.

#include <map>
#include <set>

#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Packed.h"

namespace kiln::optimizer {
namespace {

using Exprs = std::vector<ExprPtr>;

ExprPtr test(const char* name, Exprs args) { return call(name, TypeId::Boolean, std::move(args)); }
ExprPtr orderBy(const ExprPtr& key, bool descending, bool nullsFirst = false) {
  return call(std::string(kSortKeyFunction), TypeId::Blob,
              {key, sortDirection(descending, nullsFirst)});
}

/// Empty unless it is a constant list without a NULL.
std::vector<Scalar> elementsOf(const Expr& list) {
  const auto* packed = std::get_if<std::string>(&list.value);
  if (packed == nullptr || list.type.id() != TypeId::List) return {};
  const std::vector<Scalar> elements = unpackScalars(*packed, list.type);
  return std::ranges::any_of(elements, isNull) ? std::vector<Scalar>() : elements;
}

/// Each formula gives null for a call that it does not serve, before it has added anything.
class Expansion {
 public:
  Expansion(Plan& plan, Node& node, Aggregate::Function function, bool isAlone,
            FunctionRef<void(Aggregate::Function)> add)
      : plan_(plan),
        node_(node),
        function_(std::move(function)),
        args_(withoutOrder(function_.args)),
        type_(plan.columns[function_.column].type),
        isAlone_(isAlone),
        add_(add) {}

  ExprPtr formula() {
    using Formula = ExprPtr (Expansion::*)();
    static const std::map<std::string_view, Formula> kFormulas{
        {"quantile", &Expansion::quantiles},
        {"quantile_disc", &Expansion::quantiles},
        {"quantile_cont", &Expansion::quantiles},
        {"approx_quantile", &Expansion::quantiles},
        {"skewness", &Expansion::moments},
        {"kurtosis", &Expansion::moments},
        {"kurtosis_pop", &Expansion::moments},
        {"mad", &Expansion::deviation},
        {"histogram", &Expansion::histogram},
        {"product", &Expansion::product},
        {"approx_count_distinct", &Expansion::sketch},
        {"min", &Expansion::extremes},
        {"max", &Expansion::extremes},
        {"arg_min", &Expansion::extremes},
        {"arg_max", &Expansion::extremes},
        {"min_by", &Expansion::extremes},
        {"max_by", &Expansion::extremes}};
    const auto found = kFormulas.find(function_.name);
    return found == kFormulas.end() || args_.empty() ? nullptr : (this->*found->second)();
  }

 private:
  /// Another aggregate over the same rows, or those of them that pass `condition`.
  ExprPtr aggregate(const std::string& name, const Type& type, Exprs args,
                    ExprPtr condition = nullptr, bool distinct = false) {
    if (function_.filter)
      condition = condition ? test("and", {function_.filter, condition}) : function_.filter;
    const ColumnId column = plan_.addColumn(name, type);
    add_({column, name, std::move(args), distinct || function_.distinct, condition});
    return plan_.ref(column);
  }

  Exprs groupKeys(Exprs keys = {}) const {
    for (const Aggregate::Key& key : node_.as<Aggregate>()->keys) keys.push_back(key.value);
    return keys;
  }

  /// Gives each input row an aggregate of the rows in its group that also share `keys`.
  ExprPtr overGroup(const std::string& name, const Type& type, Exprs args, Exprs keys = {}) {
    const ColumnId column = plan_.addColumn(name, type);
    const Window::Function whole{{column, name, std::move(args), false, function_.filter},
                                 {.end = {}}};
    node_.inputs[0] =
        makeNode(Window{groupKeys(std::move(keys)), {}, {whole}}, std::move(node_.inputs[0]));
    return plan_.ref(column);
  }

  bool isPlainGrouping() const { return node_.as<Aggregate>() != nullptr && !function_.distinct; }

  ExprPtr nullIfEmpty(const ExprPtr& value) {
    const ExprPtr any = test(">", {aggregate("count", TypeId::Int64, {args_[0]}), bigint(0)});
    return call("case", type_, {any, value, literal({}, type_)});
  }

  /// An exact quantile is as quick here as an approximate one would be.
  ExprPtr quantiles() {
    if (args_.size() != 2) return nullptr;
    const bool isApproximate = function_.name == "approx_quantile";
    const std::string name = isApproximate ? "quantile_disc" : function_.name;
    if (!args_[1]->type.isNested()) {
      if (!isApproximate) return nullptr;
      const ExprPtr exact = aggregate(name, args_[0]->type, {args_[0], args_[1]});
      return exact->type == type_ ? exact : call("cast", type_, {exact});
    }
    const std::vector<Scalar> fractions = elementsOf(*args_[1]);
    if (fractions.empty() || type_.id() != TypeId::List) return nullptr;
    Exprs values;
    for (const Scalar& fraction : fractions) {
      values.push_back(aggregate(name, type_.element(),
                                 {args_[0], literal(fraction, args_[1]->type.element())}));
    }
    return nullIfEmpty(call("list_value", type_, std::move(values)));
  }

  ExprPtr moments() {
    if (function_.distinct || args_[0]->type != TypeId::Double) return nullptr;
    Exprs sums{aggregate("count", TypeId::Int64, {args_[0]})};
    ExprPtr power = args_[0];
    while (sums.size() <= (function_.name == "skewness" ? 3 : 4)) {
      sums.push_back(aggregate("sum", type_, {power}));
      power = call("*", type_, {power, args_[0]});
    }
    return call(function_.name + "_of_sums", type_, std::move(sums));
  }

  ExprPtr deviation() {
    if (!isPlainGrouping() || type_ != args_[0]->type || !type_.isNumeric()) return nullptr;
    const ExprPtr distance = call("-", type_, {args_[0], overGroup("median", type_, {args_[0]})});
    return aggregate("median", type_, {call("abs", type_, {distance})});
  }

  ExprPtr histogram() {
    if (type_.id() != TypeId::Map || type_.element().itemType(0) != args_[0]->type) return nullptr;
    if (args_.size() == 2) return binnedHistogram();
    const ExprPtr& value = args_[0];
    if (!isPlainGrouping() || value->type.isNested()) return nullptr;
    const ExprPtr entry = entryOf(value, overGroup(kCountRows, TypeId::Int64, {}, {value}));
    return call("map_from_entries", type_,
                {aggregate("list", Type::list(entry->type), {entry, orderBy(value, false)},
                           isNotNull(value), true)});
  }

  ExprPtr entryOf(const ExprPtr& key, const ExprPtr& count) const {
    return call("struct_pack", type_.element(), {key, call("cast", TypeId::UInt64, {count})});
  }

  /// A bin takes the values up to its bound. One for those above all appears only if there are any.
  ExprPtr binnedHistogram() {
    constexpr size_t kMostBins = 64;
    const ExprPtr& value = args_[0];
    const Type& type = value->type;
    const std::vector<Scalar> given = elementsOf(*args_[1]);
    const std::set<Scalar> bounds(given.begin(), given.end());
    if (bounds.empty() || bounds.size() > kMostBins || !(type.isInteger() || type.isFloating()) ||
        args_[1]->type.element() != type) {
      return nullptr;
    }
    // DuckDB counts NaN in the first bin.
    const ExprPtr binned =
        !type.isFloating()
            ? value
            : call("case", type, {test("isnan", {value}), literal(*bounds.begin(), type), value});
    Exprs entries;
    ExprPtr above = booleanLiteral(true);
    for (const Scalar& each : bounds) {
      const ExprPtr bound = literal(each, type);
      entries.push_back(
          entryOf(bound, aggregate("count", TypeId::Int64, {value},
                                   test("and", {above, test("<=", {binned, bound})}))));
      above = test(">", {binned, bound});
    }
    const Type list = Type::list(type_.element());
    const ExprPtr within = call("list_value", list, entries);
    const ExprPtr rest = aggregate("count", TypeId::Int64, {value}, above);
    entries.push_back(
        entryOf(literal(type.isFloating() ? Scalar(HUGE_VAL) : type.range().max, type), rest));
    const ExprPtr all = call(
        "case", list, {test(">", {rest, bigint(0)}), call("list_value", list, entries), within});
    return nullIfEmpty(call("map_from_entries", type_, {all}));
  }

  /// In the order of the rows, since that shows in the last bits.
  ExprPtr product() {
    if (node_.as<Aggregate>() == nullptr) return nullptr;
    return call("list_aggr", type_,
                {aggregate("list", Type::list(args_[0]->type), function_.args),
                 literal("product", TypeId::Varchar)});
  }

  /// Each value marks one of a few thousand entries, from which DuckDB's own estimate follows.
  ExprPtr sketch() {
    if (node_.as<Aggregate>() == nullptr) return nullptr;
    const ExprPtr entry =
        call("sketch_entry", TypeId::Int32, {call("hash", TypeId::UInt64, {args_[0]})});
    const ExprPtr entries =
        aggregate("list", Type::list(TypeId::Int32), {entry}, isNotNull(args_[0]), true);
    return call("coalesce", type_, {call("sketch_estimate", type_, {entries}), bigint(0)});
  }

  /// Of each group. `dropLowRanks` then spares most others the sort.
  void keepFirstRows(const Sort::Key& order, Int128 count) {
    const ColumnId number = plan_.addColumn("row_number", TypeId::Int64);
    NodePtr& input = node_.inputs[0];
    input = makeNode(Window{groupKeys(), {order}, {{{number, "row_number"}}}}, std::move(input));
    input = makeNode(Filter{{test("<=", {plan_.ref(number), bigint(count)})}}, std::move(input));
  }

  /// `max(x, n)` and `arg_max(x, by, n)`.
  ExprPtr extremes() {
    constexpr Range kCounts{1, 999'999};
    const size_t operands = function_.name.size() == 3 ? 1 : 2;
    const auto* count = std::get_if<Int128>(&args_.back()->value);
    if (args_.size() != operands + 1 || count == nullptr || !kCounts.contains(*count) ||
        node_.as<Aggregate>() == nullptr) {
      return nullptr;
    }
    const ExprPtr& key = args_[operands - 1];
    const bool descending = function_.name.find("max") != std::string::npos;
    if (isAlone_ && operands == 1 && isPlainGrouping() && !function_.filter)
      keepFirstRows({key, descending}, *count);
    const ExprPtr all = aggregate("list", type_, {args_[0], orderBy(key, descending)},
                                  test("and", {isNotNull(args_[0]), isNotNull(key)}));
    return call("array_slice", type_, {all, bigint(1), bigint(*count)});
  }

  Plan& plan_;
  Node& node_;
  const Aggregate::Function function_;
  const std::span<const ExprPtr> args_;
  const Type type_;
  const bool isAlone_;  ///< The node has no other function.
  FunctionRef<void(Aggregate::Function)> add_;
};

Aggregate::Function& callOf(Aggregate::Function& function) { return function; }
Aggregate::Function& callOf(Window::Function& function) { return function.call; }

template <typename Function>
void expandAll(Plan& plan, NodePtr& node, std::vector<Function>& functions) {
  std::vector<Compute::Definition> formulas;
  const bool isAlone = functions.size() == 1;
  for (Function& function : std::exchange(functions, {})) {
    const auto add = [&](Aggregate::Function part) {
      callOf(functions.emplace_back(function)) = std::move(part);
    };
    if (const ExprPtr formula = Expansion(plan, *node, callOf(function), isAlone, add).formula()) {
      formulas.push_back({callOf(function).column, formula});
    } else {
      functions.push_back(function);
    }
  }
  node = computed(std::move(node), std::move(formulas));
}

/// One worker goes through a list, but all of them through the rows of a group. So a group's list
/// is sorted, or rid of repeats, while it is collected. DuckDB writes `list(x ORDER BY x)` so too.
class ListFusion {
 public:
  ListFusion(Plan& plan, Node& grouping)
      : plan_(plan), input_(grouping.inputs[0]), functions_(grouping.as<Aggregate>()->functions) {}

  ExprPtr operator()(const ExprPtr& expr) const {
    const bool sorts = callsAny(*expr, {"list_sort", "array_sort"});
    if (!sorts &&
        !callsAny(*expr, {"list_distinct", "array_distinct", "list_unique", "array_unique"}))
      return nullptr;
    Exprs args = expr->args;
    const bool flattens = !sorts && args[0]->isCall("flatten");
    const ExprPtr list = flattens ? args[0]->args[0] : args[0];
    const auto found = std::ranges::find(functions_, list->column, &Aggregate::Function::column);
    if (!list->isColumn() || found == functions_.end() ||
        (found->name != "list" && found->name != "array_agg") ||
        (flattens && found->args[0]->type.id() != TypeId::List))
      return nullptr;
    Aggregate::Function fused{
        0, found->name, {found->args[0]}, found->distinct || !sorts, found->filter};
    if (sorts) {
      const std::optional<SortDirection> direction =
          listSortDirection(expr->function, std::span(args).subspan(1));
      if (!direction) return nullptr;
      fused.args.push_back(orderBy(fused.args[0], direction->descending, direction->nullsFirst));
    }
    if (flattens) fused.args[0] = eachElement(fused.args[0]);
    fused.column = plan_.addColumn(fused.name, args[0]->type);
    ExprPtr collected = plan_.ref(functions_.emplace_back(std::move(fused)).column);
    return sorts ? collected : call(expr->function, expr->type, {collected});
  }

 private:
  /// Repeats each input row for a NULL, and then for each element. The grouping's functions so far
  /// see only the first of these.
  ExprPtr eachElement(const ExprPtr& list) const {
    const Type marks = Type::list(TypeId::Boolean);
    const ExprPtr null = call("list_value", list->type, {literal({}, list->type.element())});
    const ColumnId element = plan_.addColumn("element", list->type.element());
    const ColumnId isFirst = plan_.addColumn("is_first", TypeId::Boolean);
    input_ = makeNode(Unnest{{{element, call("list_concat", list->type, {null, list})},
                              {isFirst, call("list_value", marks, {booleanLiteral(true)})}}},
                      std::move(input_));
    for (Aggregate::Function& other : functions_)
      other.filter =
          other.filter ? test("and", {plan_.ref(isFirst), other.filter}) : plan_.ref(isFirst);
    return plan_.ref(element);
  }

  Plan& plan_;
  NodePtr& input_;
  std::vector<Aggregate::Function>& functions_;
};

}  // namespace

void expandAggregates(Plan& plan) {
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (node->as<Compute>() != nullptr) {
      Node* below = node.get();
      while (below->as<Compute>() != nullptr || below->as<Filter>() != nullptr)
        below = below->inputs[0].get();
      if (below->as<Aggregate>() == nullptr) return;
      ListFusion fusion(plan, *below);
      forEachExpr(*node, [&](ExprPtr& expr) { expr = rewrite(expr, fusion); });
    } else if (auto* aggregate = node->as<Aggregate>()) {
      expandAll(plan, node, aggregate->functions);
    } else if (auto* window = node->as<Window>()) {
      expandAll(plan, node, window->functions);
    }
  });
}

}  // namespace kiln::optimizer
