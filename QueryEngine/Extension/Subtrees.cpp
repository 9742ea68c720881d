#include "QueryEngine/Extension/Subtrees.h"

#include "QueryEngine/Extension/Dialect.h"
#include "duckdb/optimizer/column_binding_replacer.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/storage/data_table.hpp"
#include "duckdb/storage/table_storage_info.hpp"

namespace kiln::extension {
namespace {

/// Whether it is no part of a query: it writes, defines or explains.
bool isStatement(const LogicalOperator& op) {
  using enum LogicalOperatorType;
  return op.type >= LOGICAL_INSERT || op.type == LOGICAL_COPY_TO_FILE ||
         op.type == LOGICAL_COPY_DATABASE;
}

template <typename Test>
bool anyOperator(const LogicalOperator& op, const Test& test) {
  return test(op) || std::ranges::any_of(
                         op.children, [&](const auto& child) { return anyOperator(*child, test); });
}

/// Whether it only counts a table's rows or takes extremes, which the host's statistics may tell.
bool asksForStatistics(const LogicalAggregate& op) {
  const LogicalOperator* input = op.children[0].get();
  while (input->type == LogicalOperatorType::LOGICAL_PROJECTION) input = input->children[0].get();
  return op.groups.empty() && input->type == LogicalOperatorType::LOGICAL_GET &&
         std::ranges::all_of(op.expressions, [](const unique_ptr<duckdb::Expression>& expression) {
           const auto& call = expression->Cast<BoundAggregateExpression>();
           const Identifier& name = call.Function().GetName();
           const auto isColumn = [](const auto& argument) {
             return argument->GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF;
           };
           return (name == "count_star" || name == "min" || name == "max") && !call.GetFilter() &&
                  std::ranges::all_of(call.GetChildren(), isColumn);
         });
}

/// Whether two engines may give other rows for it: by ties, or by the last bits of a sum. All who
/// read such a WITH must get the same ones.
bool mayVary(const LogicalOperator& op) {
  using enum LogicalOperatorType;
  return op.type == LOGICAL_AGGREGATE_AND_GROUP_BY || op.type == LOGICAL_WINDOW ||
         op.type == LOGICAL_LIMIT || op.type == LOGICAL_DISTINCT || op.type == LOGICAL_ASOF_JOIN;
}

/// Whether a part of the statement may read what another has written.
bool writesEarly(const LogicalOperator& plan) {
  return anyOperator(plan, [](const LogicalOperator& op) {
    return op.type == LogicalOperatorType::LOGICAL_TRIGGER ||
           (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE &&
            anyOperator(*op.children[0], isStatement));
  });
}

}  // namespace

std::string Subtrees::Shape::describe() const {
  std::string text;
  for (const auto& [count, noun] : {std::pair{joins, " join"}, std::pair{groupings, " grouping"},
                                    std::pair{windows, " window"}, std::pair{sorts, " sort"}}) {
    if (count > 0) addTo(text, std::to_string(count) + noun + (count > 1 ? "s" : ""));
  }
  return text.empty() ? "scan" : text;
}

Subtrees::Subtrees(Binder& binder, Shared& shared, Log& log, Writes::Time began, bool onlyExplains)
    : binder_(binder),
      context_(binder.context),
      shared_(shared),
      log_(log),
      began_(began),
      onlyExplains_(onlyExplains),
      takesAll_(setting(context_, "kiln_mode").ToString() == "always"),
      leastRows_(setting(context_, "kiln_min_rows").GetValue<uint64_t>()) {}

std::optional<Subtrees::Whole> Subtrees::take(unique_ptr<LogicalOperator>& plan) {
  plan_ = &plan;
  const Shape& shape = survey(*plan);
  try {
    if (const std::string reason = whyNotWorth(shape, true); !reason.empty() && !shape.usesIndex)
      throw Declined{reason};
    if (writesEarly(*plan)) throw Declined{"the statement has a trigger, or a WITH that writes"};
    requireUsualSettings(context_);
  } catch (const Declined& declined) {
    log_.leftToHost(shape.describe(), declined.reason);
    return std::nullopt;
  }
  try {
    visit(plan, true);
  } catch (const InterruptException&) {
    throw;
  } catch (const Exception& error) {  // If it is the query's fault, the host will meet it again.
    log_.leftToHost(shape.describe(), ErrorData(error).RawMessage());
  }
  return std::move(whole_);
}

bool Subtrees::looksUpByIndex(const LogicalOperator& filter) const {
  const auto isIndexed = [&](const unique_ptr<duckdb::Expression>& operand) {
    return operand->GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF &&
           indexedColumns_.contains(operand->Cast<BoundColumnRefExpression>().Binding());
  };
  return std::ranges::any_of(filter.expressions, [&](const auto& test) {
    const ExpressionType type = test->GetExpressionType();
    if (type != ExpressionType::COMPARE_EQUAL && type != ExpressionType::COMPARE_IN) return false;
    const auto& operands = type == ExpressionType::COMPARE_IN
                               ? test->template Cast<BoundOperatorExpression>().GetChildren()
                               : test->template Cast<BoundFunctionExpression>().GetChildren();
    return (isIndexed(operands[0]) && operands[1]->IsFoldable()) ||
           (isIndexed(operands[1]) && operands[0]->IsFoldable());
  });
}

const Subtrees::Shape& Subtrees::survey(LogicalOperator& op) {
  using enum LogicalOperatorType;
  Shape shape;
  if (op.type == LOGICAL_SECURE_VIEW) return shapes_[&op];  // The log must tell nothing about it.
  const auto add = [&](const Shape& part) {
    shape.rows += std::min(part.rows, std::numeric_limits<idx_t>::max() - shape.rows);
    shape.joins += part.joins;
    shape.groupings += part.groupings;
    shape.windows += part.windows;
    shape.sorts += part.sorts;
    shape.readsAll |= part.readsAll;
    shape.usesIndex |= part.usesIndex;
  };
  bool allAreReduced = !op.children.empty();
  for (const auto& child : op.children) {
    const Shape& part = survey(*child);
    add(part);
    allAreReduced &= part.isReduced;
    if (op.type != LOGICAL_MATERIALIZED_CTE) continue;
    cteShapes_.emplace(op.Cast<LogicalCTE>().table_index.index, part);
    allAreReduced = part.isReduced;
  }
  shape.isReduced = allAreReduced;

  switch (op.type) {
    case LOGICAL_GET: {
      auto& get = op.Cast<LogicalGet>();
      auto table = get.GetTable();
      if (table && table->IsDuckTable()) {
        shape.rows = table->GetStorage().GetTotalRows();
        if (!table->GetStorage().HasIndexes()) break;
        for (const IndexInfo& index : table->GetStorageInfo(context_).index_info) {
          for (idx_t i = 0; i < get.GetColumnIds().size(); ++i) {
            if (index.column_set ==
                unordered_set<column_t>{get.GetColumnIds()[i].GetPrimaryIndex()})
              indexedColumns_.emplace(get.table_index, ProjectionIndex(i));
          }
        }
      } else if (op.children.empty() && isKnownTableFunction(get.function.GetName())) {
        shape.rows = get.EstimateSourceCardinality(context_);
      }
      break;
    }
    case LOGICAL_MATERIALIZED_CTE:
      shape.rows = shapes_[op.children[1].get()].rows;  // Its readers count the definition's.
      break;
    case LOGICAL_CTE_REF:
      if (const auto found = cteShapes_.find(op.Cast<LogicalCTERef>().cte_index.index);
          found != cteShapes_.end()) {
        shape.rows = found->second.rows;
      }
      break;
    case LOGICAL_FILTER:
      shape.usesIndex |= !indexedColumns_.empty() && looksUpByIndex(op);
      break;
    case LOGICAL_LIMIT:
      shape.readsAll = shape.groupings + shape.windows + shape.sorts > 0;
      shape.isReduced = true;
      break;
    case LOGICAL_AGGREGATE_AND_GROUP_BY:
      if (asksForStatistics(op.Cast<LogicalAggregate>())) shape.rows = 0;
      [[fallthrough]];
    case LOGICAL_DISTINCT:
    case LOGICAL_EXCEPT:
    case LOGICAL_INTERSECT:
      ++shape.groupings;
      shape.readsAll = shape.isReduced = true;
      break;
    case LOGICAL_WINDOW:
      ++shape.windows;
      shape.readsAll = true;
      break;
    case LOGICAL_ORDER_BY:
      ++shape.sorts;
      shape.readsAll = true;
      break;
    case LOGICAL_COMPARISON_JOIN:
    case LOGICAL_ANY_JOIN:
    case LOGICAL_ASOF_JOIN:
    case LOGICAL_DEPENDENT_JOIN:
    case LOGICAL_CROSS_PRODUCT:
      ++shape.joins;
      shape.readsAll = true;
      shape.isReduced = false;  // Its condition may be in a filter above.
      break;
    default:
      break;
  }
  return shapes_[&op] = shape;
}

std::string Subtrees::whyNotWorth(const Shape& shape, bool isWhole) const {
  if (takesAll_ && isWhole) return "";
  if (shape.rows < leastRows_ && !takesAll_)
    return "it needs to read fewer rows than kiln_min_rows";
  if (shape.usesIndex && !takesAll_) return "it looks rows up in an index";
  if (!shape.readsAll) return "it only passes rows on, which DuckDB does as they are read";
  // The host would move filters into such a subtree, and Kiln's rows would all have to be copied.
  return isWhole || shape.isReduced ? "" : "it has many rows";
}

void Subtrees::visit(unique_ptr<LogicalOperator>& op, bool isWhole) {
  using enum LogicalOperatorType;
  if (op->type == LOGICAL_SECURE_VIEW || op->type == LOGICAL_CREATE_INDEX) return;
  const bool isQuery = !isStatement(*op);
  if (isQuery && !declined_.contains(op.get())) {
    const Shape& shape = shapes_.at(op.get());
    const std::string reason = whyNotWorth(shape, isWhole);
    if (reason.empty() && tryToTake(op)) return;
    if (!reason.empty() && isWhole) log_.leftToHost(shape.describe(), reason);
  }
  if (op->type != LOGICAL_MATERIALIZED_CTE) {
    for (auto& child : op->children) visit(child, isWhole && !isQuery);
    return;
  }
  auto& cte = op->Cast<LogicalMaterializedCTE>();
  if (!anyOperator(*cte.children[0], mayVary)) ctes_[cte.table_index.index] = &cte;
  visit(cte.children[1], isWhole && anyOperator(*cte.children[1], isStatement));
  ctes_.erase(cte.table_index.index);
  const bool isStillRead = anyOperator(*cte.children[1], [&](const LogicalOperator& each) {
    return each.type == LOGICAL_CTE_REF && each.Cast<LogicalCTERef>().cte_index == cte.table_index;
  });
  if (isStillRead) visit(cte.children[0], false);
}

bool Subtrees::tryToTake(unique_ptr<LogicalOperator>& op) {
  const auto start = Log::Clock::now();
  const Shape shape = shapes_.at(op.get());
  SqlWriter writer(context_, shared_.tables, began_, ctes_);
  Translation query;
  try {
    query = writer.translate(*op);
  } catch (const Declined& declined) {
    log_.leftToHost(shape.describe(), declined.reason);
    declined_.insert(writer.path().begin(), writer.path().end());
    return false;
  }

  try {
    bool hasJustChanged = false;
    for (const auto& [name, use] : query.tables)
      hasJustChanged |= shared_.tables.hasJustChanged(use);
    if (hasJustChanged && !takesAll_)
      throw Declined{"a table has just changed, and is copied again if the next query finds it so"};
    shared_.failures.check(query.sql);
    Answer answer;
    try {
      for (const std::string& zone : query.timeZones)
        shared_.timeZones.requireSame(context_, shared_.guest, zone);
      for (const ParquetFiles& files : query.files)
        shared_.parquetTypes.requireSame(context_, shared_.guest, files);
      for (const auto& [name, use] : query.tables) shared_.tables.load(context_, use);
      answer = askKiln(context_, shared_.guest, query.sql, query.types, onlyExplains_);
    } catch (const Declined& declined) {
      shared_.failures.add(query.sql, declined);
      throw;
    }
    answer.work = shape.describe();
    log_.ranInKiln(answer, "it reads about " + std::to_string(shape.rows) + " rows", query.sql,
                   start);
    if (&op == plan_) whole_ = {std::move(query), answer.work};
    replace(op, std::move(answer));
  } catch (const Declined& declined) {
    log_.leftToHost(shape.describe(), declined.reason);
  }
  return true;
}

void Subtrees::replace(unique_ptr<LogicalOperator>& op, Answer answer) {
  const vector<ColumnBinding> before = op->GetColumnBindings();
  // Kept, since this object knows operators by their addresses.
  replaced_.push_back(std::exchange(op, scanOf(std::move(answer), binder_.GenerateTableIndex())));
  CorrelatedColumnBindingReplacer replacer;
  replacer.AddReplacements(before, op->GetColumnBindings());
  replacer.VisitOperator(**plan_);
}

}  // namespace kiln::extension
