#include "QueryEngine/Readers/Parquet/ChooseRowGroups.h"

#include <algorithm>
#include <cmath>

// NOLINTBEGIN(misc-no-recursion): plans and expressions have a limited depth.

namespace kiln {
namespace {

/// Holds a scan's conditions against the statistics of one row group.
class GroupTest {
 public:
  GroupTest(const Scan& scan, const ParquetFiles::Group& group) : scan_(scan), group_(group) {}

  bool mayPass(const ExprPtr& condition) const {
    const Expr& test = *condition;
    const auto part = [this](const ExprPtr& operand) { return mayPass(operand); };
    if (test.isCall("and")) return std::ranges::all_of(test.args, part);
    if (test.isCall("or")) return std::ranges::any_of(test.args, part);
    if (test.isColumn()) return mayCompare(test, "=", *literal(Int128{1}, TypeId::Boolean));
    if (test.isCall("in")) {
      return std::any_of(test.args.begin() + 1, test.args.end(), [&](const ExprPtr& candidate) {
        return mayCompare(*test.args[0], "=", *candidate);
      });
    }
    if (test.kind != Expr::Kind::Call || test.args.size() != 2) return true;
    std::string mirrored = test.function;
    if (mirrored[0] == '<' || mirrored[0] == '>') mirrored[0] = mirrored[0] == '<' ? '>' : '<';
    return mayCompare(*test.args[0], test.function, *test.args[1]) &&
           mayCompare(*test.args[1], mirrored, *test.args[0]);
  }

 private:
  bool mayCompare(const Expr& column, std::string_view comparison, const Expr& constant) const {
    if (!column.isColumn() || !constant.isLiteral() || column.type != constant.type) return true;
    const auto binding = std::ranges::find(scan_.columns, column.column, &Scan::Binding::column);
    const parquet::Leaf* leaf =
        binding == scan_.columns.end() ? nullptr : group_.file->leaves[binding->field];
    if (leaf == nullptr) return true;

    const parquet::Chunk& chunk = group_.rows->chunks[leaf->chunk];
    const Scalar min = parquet::boundOf(*leaf, chunk.min);
    const Scalar max = parquet::boundOf(*leaf, chunk.max);
    const Scalar& value = constant.value;
    if (isNull(min) || isNull(max) || value.index() != min.index() || max < min) return true;
    // A NaN lies above all other floats, and outside their bounds.
    const auto* real = std::get_if<double>(&value);
    if (real != nullptr && (std::isnan(*real) || comparison.starts_with('>'))) return true;
    if (comparison == "=") return min <= value && value <= max;
    if (comparison == "<") return min < value;
    if (comparison == "<=") return min <= value;
    if (comparison == ">") return max > value;
    return comparison != ">=" || max >= value;
  }

  const Scan& scan_;
  const ParquetFiles::Group& group_;
};

/// @param conditions  Those of the filters directly above `node`.
void addNeeds(const Node& node, std::vector<ExprPtr> conditions, size_t table,
              const ParquetFiles& files, ParquetNeeds& needs) {
  if (const auto* scan = node.as<Scan>(); scan != nullptr && scan->table == table) {
    for (const Scan::Binding& binding : scan->columns) needs.fields.insert(binding.field);
    for (size_t i = 0; i < files.groups.size(); ++i) {
      const GroupTest test(*scan, files.groups[i]);
      needs.groups[i] = needs.groups[i] || std::ranges::all_of(conditions, [&](const ExprPtr& one) {
                          return test.mayPass(one);
                        });
    }
  }
  if (const auto* filter = node.as<Filter>()) {
    conditions.insert(conditions.end(), filter->conditions.begin(), filter->conditions.end());
  } else {
    conditions.clear();
  }
  for (const NodePtr& input : node.inputs) addNeeds(*input, conditions, table, files, needs);
}

}  // namespace

ParquetNeeds findNeeds(const Plan& plan, size_t table, const ParquetFiles& files) {
  ParquetNeeds needs{.groups = RowGroupChoice(files.groups.size())};
  for (const NodePtr& node : plan.shared) {
    if (node) addNeeds(*node, {}, table, files, needs);
  }
  addNeeds(*plan.root, {}, table, files, needs);
  return needs;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
