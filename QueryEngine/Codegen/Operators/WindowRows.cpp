#include "QueryEngine/Codegen/Operators/WindowRows.h"

#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/Windows.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

enum BoundaryBit : uint8_t { kStartsPartition, kStartsPeers };

bool searchesOrderKey(const Window::Bound& bound) {
  return bound.value && bound.unit == Window::Unit::Range;
}

/// Whether the order of peers among themselves can show in the result.
bool tellsPeersApart(const Window::Function& function) {
  if (!function.isAggregate()) return !hasFact(function.call, Fact::SameForPeers);
  const auto countsRows = [](const Window::Bound& bound) {
    return bound.kind != Window::Bound::Kind::Unbounded && bound.unit == Window::Unit::Rows;
  };
  return countsRows(function.frame.start) || countsRows(function.frame.end);
}

/// Whether the function may ask which rows tie.
bool mayUsePeers(const Window::Function& function) {
  if (!function.isAggregate() && !hasFact(function.call, Fact::UsesFrame))
    return !tellsPeersApart(function);
  const auto followsValues = [](const Window::Bound& bound) {
    return bound.kind != Window::Bound::Kind::Unbounded && bound.unit != Window::Unit::Rows;
  };
  return followsValues(function.frame.start) || followsValues(function.frame.end) ||
         function.frame.exclusion != Window::Exclusion::None;
}

/// Whether the pipeline of `input` starts from a window whose sort serves this one too.
bool followsLikeWindow(const Node& input, const Window& window) {
  if (isDelegating(input)) return false;
  if (input.as<Compute>() || input.as<Filter>()) return followsLikeWindow(*input.inputs[0], window);
  return input.as<Window>() != nullptr && servesOrder(*input.as<Window>(), window);
}

/// Whether the table that `row` comes from is in this order, as a log is in that of its times.
bool isStoredInOrder(const Row& row, const std::vector<Sort::Key>& order) {
  return std::ranges::all_of(order, [&](const Sort::Key& key) {
    return !key.descending && key.value->isColumn() && key.value->type != TypeId::Interval &&
           row[key.value->column]->isSorted();
  });
}

}  // namespace

WindowRows::WindowRows(Query& query, const Node& node)
    : builder_(query.builder()), hoisted_{.op = node.op} {
  collect(query, node);
  sort();
  if (!partitionWords_.empty()) {
    partitions_.emplace(builder_, sorted_, boundaries(), kStartsPartition);
  }
}

/// Each is evaluated once for each row of the input, before the sort, into a column of its own.
WindowRows::Definitions WindowRows::hoistExpressions(ColumnId firstFree) {
  Definitions definitions;
  forEachExpr(hoisted_, [&](ExprPtr& expr) {
    if (expr->kind != Expr::Kind::Call) return;
    const auto same = [&](const Compute::Definition& each) { return sameExpr(*each.value, *expr); };
    const auto column =
        static_cast<ColumnId>(std::ranges::find_if(definitions, same) - definitions.begin());
    if (column == definitions.size()) definitions.push_back({firstFree + column, expr});
    expr = columnRef(firstFree + column, expr->type);
  });
  return definitions;
}

KeptColumns WindowRows::keptColumns(const Node& node, const Row& row) const {
  KeptColumns kept;
  const auto keep = [&](ColumnId column) {
    (row[column]->facts().isPlainString() ? kept.deferred : kept.copied).push_back(column);
  };
  for (const ColumnId column : node.output) {
    if (std::ranges::binary_search(node.inputs[0]->output, column)) keep(column);
  }
  Window read{.functions = window().functions};
  for (const Window::Function& function : window().functions) {
    if (searchesOrderKey(function.frame.start) || searchesOrderKey(function.frame.end)) {
      read.order = window().order;
    }
  }
  const Node reader{.op = std::move(read)};
  forEachExpr(reader, [&](const ExprPtr& expr) { forEachColumn(*expr, keep); });
  return kept;
}

void WindowRows::collect(Query& query, const Node& node) {
  const Definitions definitions =
      hoistExpressions(static_cast<ColumnId>(query.plan().columns.size()));
  const Node& input = *node.inputs[0];
  produce(query, input, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& source) {
    Row row = source;
    for (const auto& [column, value] : definitions) {
      row.bind(column, row.evaluateLazily(kernel, *value));
    }
    kernel.describe("collect rows for a window");
    kept_ = keptColumns(node, row);
    RowBuffer buffer(kernel, row, kept_);
    SortWords words(kernel, buffer.layout());
    for (const ExprPtr& key : window().partition) words.add({row.evaluate(kernel, *key)});
    partitionWords_ = words.columns();

    // The sort is stable, so it need not look at an order that the rows already have.
    const bool isSorted = followsLikeWindow(input, *node.as<Window>());
    const bool inOrder = isSorted || isStoredInOrder(row, window().order);
    SortWords presorted(kernel, buffer.layout());
    if (!inOrder || std::ranges::any_of(window().functions, mayUsePeers)) {
      for (const Sort::Key& key : window().order) {
        (inOrder ? presorted : words)
            .add({row.evaluate(kernel, *key.value), key.descending, key.nullsFirst});
      }
    }
    peerWords_ = words.columns();
    presortedWords_ = presorted.columns();

    // Rows that were filtered are collected in no fixed order, which must not show.
    const bool orderShows = (inOrder && !window().order.empty()) ||
                            orderOf(query, node) != Order::None ||
                            std::ranges::any_of(window().functions, tellsPeersApart);
    if (!row.flow.complete && orderShows) words.add({row.flow.position->read(kernel)});
    sortWords_ = words.columns();
    needsSort_ = !sortWords_.empty() && !(isSorted && row.flow.complete);

    buffer.append(kernel, input.estimatedRows, [&] {
      std::vector<Cell> cells = words.cells();
      cells.insert(cells.end(), presorted.cells().begin(), presorted.cells().end());
      return cells;
    });
    sorted_ = buffer.rowSet("the rows of a window");
  });
}

void WindowRows::sort() {
  sorted_.maxRows = std::clamp<uint64_t>(sorted_.maxRows, 1, UINT32_MAX);
  sorted_.stored = nullptr;
  builder_.addArithmetic([rows = sorted_.rows](Frame& frame) {
    if (frame[rows] <= UINT32_MAX) return;
    throw notSupported("a window over more than ", UINT32_MAX, " rows");
  });
  if (!needsSort_) return;

  const Array order{builder_.addSlot(), kI32, sizeof(uint32_t)};
  order_ = order;
  builder_.program().steps.push_back(
      {{"sort"},
       sortWork(sortWords_, sorted_.rows, UINT64_MAX, order.address, builder_.addSlot())});
  sorted_.rowAt = [collected = sorted_, order](PipelineBuilder& kernel, const Lazy& position) {
    const Value row = order.load(kernel, position->read(kernel).bits);
    return collected.rowAt(kernel, LazyValue::rowNumber(row, collected.maxRows));
  };
  if (kept_.copied.empty() && kept_.deferred.empty()) return;

  // A short loop has many loads in flight, and all later ones then read memory in order.
  RowSet gathered;
  scanRowSet(builder_, sorted_, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("store them in order");
    RowBuffer buffer(kernel, row, kept_);
    buffer.append(kernel, 0, [] { return std::vector<Cell>(); });
    gathered = buffer.rowSet(sorted_.name);
  });
  sorted_.rowAt = gathered.rowAt;
}

Value WindowRows::sourceOf(PipelineBuilder& kernel, const Value& position) const {
  return order_ ? order_->load(kernel, position) : position;
}

SqlValue WindowRows::valueAt(PipelineBuilder& kernel, const Expr& expr,
                             const Value& position) const {
  const Row row = sorted_.rowAt(kernel, LazyValue::rowNumber(position, sorted_.maxRows));
  return row.evaluate(kernel, expr);
}

RowSpan WindowRows::partitionAround(PipelineBuilder& kernel, const Value& position) const {
  if (partitions_) return partitions_->runAround(kernel, position);
  return {kernel.emitter().constant(kI64, 0), kernel.argument(sorted_.rows)};
}

ArrayPtr WindowRows::storeFlags(std::string what,
                                FunctionRef<Value(PipelineBuilder&, const Value&)> flagsAt) {
  ArrayPtr flags;
  scanRowSet(builder_, sorted_, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe(std::move(what));
    const Value value = flagsAt(kernel, row.flow.position->read(kernel).bits.toUnsigned(kI64));
    RowBuffer buffer(kernel, row, {});
    flags = buffer.layout().addArray(kI8);
    buffer.append(kernel, 0, [&] { return std::vector<Cell>{{flags, value}}; });
  });
  return flags;
}

const ArrayPtr& WindowRows::boundaries() {
  if (boundaries_) return boundaries_;
  boundaries_ =
      storeFlags("mark where keys change", [&](PipelineBuilder& kernel, const Value& position) {
        const Value own = sourceOf(kernel, position);
        const Value previous = sourceOf(kernel, maximum(position - 1, 0));
        const auto differ = [&](const SortWords::Columns& all, const SortWords::Columns& leading) {
          return !sameSortKeys(kernel, all, leading, own, previous);
        };
        const Bool partition = (position == 0) | differ(sortWords_, partitionWords_);
        const Bool peers =
            partition | differ(sortWords_, peerWords_) | differ(presortedWords_, presortedWords_);
        return (partition.toUnsigned(kI8) << kStartsPartition) |
               (peers.toUnsigned(kI8) << kStartsPeers);
      });
  return boundaries_;
}

const RowMarks& WindowRows::peers() {
  if (!peers_) peers_.emplace(builder_, sorted_, boundaries(), kStartsPeers);
  return *peers_;
}

const RowMarks& WindowRows::present(const ExprPtr& expr) {
  for (const auto& [known, marks] : present_) {
    if (sameExpr(*known, *expr)) return *marks;
  }
  const ArrayPtr flags = storeFlags(
      "mark values that are not NULL", [&](PipelineBuilder& kernel, const Value& position) {
        return (!valueAt(kernel, *expr, position).isNull).toUnsigned(kI8);
      });
  present_.emplace_back(expr, std::make_unique<RowMarks>(builder_, sorted_, flags, 0));
  return *present_.back().second;
}

StoredPtr WindowRows::orderKey() {
  if (orderKey_) return orderKey_;
  scanRowSet(builder_, sorted_, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("store the order key");
    const SqlValue key = row.evaluate(kernel, *window().order[0].value);
    RowBuffer buffer(kernel, row, {});
    orderKey_ = buffer.layout().add(key.facts);
    buffer.append(kernel, 0, [&] { return orderKey_->encode(kernel, key); });
  });
  return orderKey_;
}

}  // namespace kiln
