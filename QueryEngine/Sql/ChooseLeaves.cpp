#include "QueryEngine/Sql/ChooseLeaves.h"

#include <algorithm>

#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Text.h"

// NOLINTBEGIN(misc-no-recursion): plans and expressions have a limited depth.

namespace kiln {
namespace {

using parquet::countLeaves;

bool isEmittedBy(const Expr& expr, std::string_view emitter) {
  if (expr.kind != Expr::Kind::Call) return false;
  const Overload* row =
      findOverload(FunctionKind::Scalar, expr.function, typesOf(expr.args), expr.type);
  return row != nullptr && row->emitter == emitter;
}

/// The position of the member that `expr` takes from a struct, if it does.
std::optional<size_t> extractedMember(const Expr& expr) {
  if (!isEmittedBy(expr, "memberOf")) return std::nullopt;
  const std::vector<Field>& members = expr.args[0]->type.members();
  for (size_t i = 0; i < members.size(); ++i) {
    const Scalar& chosen = expr.args[1]->value;
    const auto* name = std::get_if<std::string>(&chosen);
    const bool isChosen = name != nullptr ? lowerCase(*name) == lowerCase(members[i].name)
                                          : chosen == Scalar(Int128{i + 1});
    if (isChosen && members[i].type == expr.type) return i;
  }
  return std::nullopt;
}

/// Follows the values of scanned columns through a plan, as long as they are only taken apart.
class LeafUses {
 public:
  LeafUses(const Plan& plan, size_t table) {
    forEachNode(plan, [&](const Node& node) { visit(node, table, plan); });
    for (const Plan::Output& output : plan.outputs) use(*plan.ref(output.column));
    std::ranges::sort(passed_, {}, &Part::leaves);  // The leaf of an inner one serves the outer.
  }

  /// Of a column of a scan.
  parquet::LeafChoice of(ColumnId scanned) const {
    parquet::LeafChoice leaves = used_.at(scanned);
    // Any leaf tells the length of the lists above it, and which values there are NULL.
    for (const Part& part : passed_) {
      const auto first = leaves.begin() + part.firstLeaf;
      if (part.scanned == scanned &&
          std::find(first, first + part.leaves, true) == first + part.leaves)
        *first = true;
    }
    return leaves;
  }

 private:
  /// Holds some leaves of a scanned column, and no others.
  struct Part {
    ColumnId scanned;
    ptrdiff_t firstLeaf;
    ptrdiff_t leaves;
  };

  void visit(const Node& node, size_t table, const Plan& plan) {
    const auto define = [&](const std::vector<Compute::Definition>& definitions) {
      for (const auto& [column, value] : definitions) columns_[column] = follow(*value);
    };
    if (const auto* scan = node.as<Scan>(); scan != nullptr && scan->table == table) {
      for (const auto& [field, column] : scan->columns) {
        used_[column].resize(countLeaves(plan.columns[column].type));
        columns_[column] = pass({column, 0, std::ssize(used_[column])});
      }
    } else if (const auto* shared = node.as<SharedScan>()) {
      for (const auto& [source, column] : shared->columns) columns_[column] = columns_[source];
    } else if (const auto* compute = node.as<Compute>()) {
      define(compute->definitions);
    } else if (const auto* unnest = node.as<Unnest>()) {
      define(unnest->lists);
    } else if (const auto* all = node.as<UnionAll>()) {
      for (const auto& sources : all->sources) {
        for (const ColumnId source : sources) use(*plan.ref(source));
      }
    } else {
      forEachExpr(node, [&](const ExprPtr& expr) { use(*expr); });
    }
  }

  Part pass(const Part& part) { return passed_.emplace_back(part); }

  void use(const Expr& expr) {
    if (const std::optional<Part> part = follow(expr))
      std::fill_n(used_[part->scanned].begin() + part->firstLeaf, part->leaves, true);
  }

  /// The part that `expr` is, if any. All else in it is used.
  std::optional<Part> follow(const Expr& expr) {
    if (expr.isColumn()) return columns_[expr.column];
    if (expr.isLambdaParameter()) return parameters_[expr.function];
    if (expr.args.empty()) return std::nullopt;

    if (const std::optional<size_t> member = extractedMember(expr)) {
      std::optional<Part> part = follow(*expr.args[0]);
      if (!part) return std::nullopt;
      for (size_t i = 0; i <= *member; ++i) {
        part->firstLeaf += i > 0 ? part->leaves : 0;
        part->leaves = static_cast<ptrdiff_t>(countLeaves(expr.args[0]->type.itemType(i)));
      }
      return pass(*part);
    }
    const bool keepsElements = isEmittedBy(expr, "elementAt") || isEmittedBy(expr, "filterList");
    const bool readsNoLeaf = expr.isCall("is_null") || isEmittedBy(expr, "countElements") ||
                             isEmittedBy(expr, "transformList");
    const bool looksInside = !keepsElements && !readsNoLeaf;
    const std::optional<Part> part = looksInside ? std::nullopt : follow(*expr.args[0]);
    for (const ExprPtr& arg : std::span(expr.args).subspan(looksInside ? 0 : 1)) {
      const bool isLambda = arg->isCall(kLambdaFunction);
      for (size_t i = 0; isLambda && i + 1 < arg->args.size(); ++i)
        parameters_[arg->args[i]->function] = i == 0 ? part : std::nullopt;
      use(isLambda ? *arg->args.back() : *arg);
    }
    return keepsElements ? part : std::nullopt;
  }

  std::map<ColumnId, std::optional<Part>> columns_;
  std::map<std::string, std::optional<Part>> parameters_;
  std::map<ColumnId, parquet::LeafChoice> used_;
  std::vector<Part> passed_;
};

void scanMembers(Plan& plan, size_t table, const ParquetFiles& files) {
  std::map<ColumnId, std::pair<Scan*, size_t>> origins;
  const auto asColumn = [&](const auto& self, const ExprPtr& expr) -> ExprPtr {
    const std::optional<size_t> member = extractedMember(*expr);
    if (!member) return expr->isColumn() && origins.contains(expr->column) ? expr : nullptr;
    const ExprPtr whole = self(self, expr->args[0]);
    if (!whole) return nullptr;
    const auto [scan, outer] = origins[whole->column];
    const size_t field = files.memberField(outer, *member);
    auto place = std::ranges::lower_bound(scan->columns, field, {}, &Scan::Binding::field);
    if (place == scan->columns.end() || place->field != field) {
      const auto& [name, type] = files.schema[field];
      place = scan->columns.insert(place, {field, plan.addColumn(name, type)});
      origins[place->column] = {scan, field};
    }
    return plan.ref(place->column);
  };
  forEachNode(plan, [&](Node& node) {
    const auto replace = [&](ExprPtr& expr) {
      expr = rewrite(expr, [&](const ExprPtr& part) { return asColumn(asColumn, part); });
    };
    if (auto* scan = node.as<Scan>(); scan != nullptr && scan->table == table) {
      for (const auto& [field, column] : scan->columns) origins[column] = {scan, field};
    } else if (auto* compute = node.as<Compute>()) {
      for (auto& [column, value] : compute->definitions) {
        replace(value);
        if (value->isColumn() && origins.contains(value->column))
          origins[column] = origins[value->column];
      }
    } else {
      forEachExpr(node, replace);
    }
  });
}

}  // namespace

void chooseLeaves(Plan& plan, size_t table, const ParquetFiles& files) {
  scanMembers(plan, table, files);
  pruneColumns(plan);
  const LeafUses uses(plan, table);
  forEachNode(plan, [&](Node& node) {
    auto* scan = node.as<Scan>();
    if (scan == nullptr || scan->table != table) return;
    for (auto& [field, column] : scan->columns) field = files.fieldWith(field, uses.of(column));
    std::ranges::sort(scan->columns, {}, &Scan::Binding::field);
  });
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
