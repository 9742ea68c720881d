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
  if (!partitionKeys_.empty()) {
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
    std::vector<SortKey> partition;
    for (const ExprPtr& key : window().partition) partition.push_back({row.evaluate(kernel, *key)});
    // The sort is stable, so it need not look at an order that the rows already have.
    const bool isSorted = followsLikeWindow(input, *node.as<Window>());
    const bool inOrder = isSorted || isStoredInOrder(row, window().order);
    const bool usesPeers = std::ranges::any_of(window().functions, mayUsePeers);
    std::vector<SortKey> order;
    for (const Sort::Key& key : window().order) {
      if (inOrder && !usesPeers) break;
      order.push_back({row.evaluate(kernel, *key.value), key.descending, key.nullsFirst});
    }

    RowBuffer buffer(kernel, row, {});
    SortWords words(kernel, buffer.layout());
    if (!isSorted || !row.flow.complete) {
      words.addAll(partition);
      if (!inOrder) words.addAll(order);
      // Rows that were filtered are collected in no fixed order, which must not show.
      const bool orderShows = (inOrder && !window().order.empty()) ||
                              orderOf(query, node) != Order::None ||
                              std::ranges::any_of(window().functions, tellsPeersApart);
      if (!row.flow.complete && orderShows) words.add({row.flow.position->read(kernel)});
    }
    sortWords_ = words.columns();

    if (!sortWords_.empty()) inOrder_ = std::make_shared<Layout>(builder_, Layout::Order::Columns);
    Layout& layout = inOrder_ ? *inOrder_ : buffer.layout();
    const auto columns = std::make_shared<RowLayout>(layout, row, keptColumns(node, row));
    SortWords partitionKeys(kernel, layout, SortWords::Use::Equality);
    SortWords peerKeys(kernel, layout, SortWords::Use::Equality);
    partitionKeys.addAll(partition);
    if (usesPeers) peerKeys.addAll(order);
    partitionKeys_ = partitionKeys.columns();
    peerKeys_ = peerKeys.columns();

    std::vector<Cell> cells = columns->encode(kernel);
    for (const SortWords* keys : {&partitionKeys, &peerKeys}) {
      cells.insert(cells.end(), keys->cells().begin(), keys->cells().end());
    }
    if (inOrder_) {
      inOrder_->seal();
      cells = unsorted_.emplace(buffer.layout(), std::move(cells)).encode();
      cells.insert(cells.end(), words.cells().begin(), words.cells().end());
    }
    buffer.append(kernel, input.estimatedRows, [&] { return cells; });
    sorted_ = {.name = "the rows of a window",
               .rows = buffer.rows(),
               .maxRows = std::clamp<uint64_t>(buffer.maxRows(), 1, UINT32_MAX),
               .rowAt = [columns](PipelineBuilder&, const Lazy& position) {
                 return columns->rowAt(position);
               }};
  });
}

void WindowRows::sort() {
  builder_.addArithmetic([rows = sorted_.rows](Frame& frame) {
    if (frame[rows] <= UINT32_MAX) return;
    throw notSupported("a window over more than ", UINT32_MAX, " rows");
  });
  if (!unsorted_ || inOrder_->empty()) return;

  const Array order{builder_.addSlot(), kI32, sizeof(uint32_t)};
  builder_.program().steps.push_back(
      {{"sort"},
       sortWork(sortWords_, sorted_.rows, UINT64_MAX, order.address, builder_.addSlot())});

  // A short loop has many loads in flight, and all later ones then read memory in order.
  PipelineBuilder kernel(builder_, "store the rows in order", sorted_.rows);
  kernel.pipeline().start.emplace_back([layout = inOrder_, rows = sorted_.rows](Frame& frame) {
    layout->allocate(frame, frame[rows]);
  });
  kernel.generate({}, false, [&](const RowCursor& cursor) {
    if (builder_.traits().prefetches) {
      constexpr int kRowsAhead = 64;
      const Value ahead = minimum(cursor.row() + kRowsAhead, kernel.endRow() - 1);
      unsorted_->prefetch(kernel, order.load(kernel, ahead));
    }
    storeCells(kernel, unsorted_->load(kernel, order.load(kernel, cursor.row())), cursor.row());
    kernel.countOutput();
  });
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
        const Value previous = maximum(position - 1, 0);
        const auto differ = [&](const SortWords::Columns& keys) {
          return !sameSortKeys(kernel, keys, position, previous);
        };
        const Bool partition = (position == 0) | differ(partitionKeys_);
        const Bool peers = partition | differ(peerKeys_);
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
