// The rows of all rounds lie in one table that grows. The steps of a round run in a loop, and read
// the end of that table, which the round before has added.

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Ir/Machine.h"

namespace kiln {

/// Its columns can hold any value of their types, since no range is known before the last round.
class RoundsTable : public std::enable_shared_from_this<RoundsTable> {
 public:
  RoundsTable(ProgramBuilder& builder, std::vector<Type> types)
      : types_(std::move(types)),
        layout_(builder, Layout::Order::Records),
        text_{builder.addSlot(), builder.addSlot(), builder.addSlot()} {
    for (Slot* slot : {&rows_, &latest_, &capacity_}) *slot = builder.addSlot();
    for (const Type& type : types_) columns_.push_back(layout_.add(Facts::ofAny(type)));
    layout_.seal();
    builder.program().heaps.push_back(text_);
  }

  const std::vector<Type>& types() const { return types_; }
  Slot latest() const { return latest_; }

  void clear(Frame& frame) const {
    frame[rows_] = frame[capacity_] = 0;
    frame.hold(text_.address, {std::make_shared<Blocks>(), 0});
  }

  /// Generates the steps that add `values` for each row of `node`.
  void append(Query& query, const Node& node, const std::vector<ExprPtr>& values) const {
    RowSet collected;
    produce(query, node, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& row) {
      collected = collect(kernel, row, values, node.estimatedRows);
    });
    scanRowSet(query.builder(), collected,
               [&](PipelineBuilder& kernel, const Row& row) { store(kernel, row); });
  }

  RowSet rowSet(const std::vector<ColumnId>& ids, bool ofAllRounds) const {
    const auto rowAt = [self = shared_from_this(), ids, ofAllRounds](PipelineBuilder& kernel,
                                                                     const Lazy& position) {
      const Lazy index = ofAllRounds
                             ? position
                             : LazyValue::rowNumber(self->latestRow(kernel, position), kMostRows);
      Row row;
      // Read now, since the table may move before a later step would.
      for (size_t i = 0; i < ids.size(); ++i)
        row.bind(ids[i], LazyValue::of(LazyValue::load(self->columns_[i], index)->read(kernel)));
      return row;
    };
    return {.name = ofAllRounds ? "the rows of a recursion" : "the latest rows of a recursion",
            .rows = ofAllRounds ? rows_ : latest_,
            .maxRows = kMostRows,
            .rowAt = rowAt};
  }

 private:
  using Blocks = std::vector<DeviceMemory>;
  static constexpr uint64_t kMostRows = INT32_MAX;

  Value latestRow(PipelineBuilder& kernel, const Lazy& position) const {
    return kernel.argument(rows_) - kernel.argument(latest_) + position->read(kernel).bits.to(kI64);
  }

  /// Also adds up the bytes of their strings.
  RowSet collect(PipelineBuilder& kernel, const Row& input, const std::vector<ExprPtr>& values,
                 double estimatedRows) const {
    kernel.describe("collect the rows of a round");
    Row row;
    row.flow = input.flow;
    KeptColumns kept;
    const Variable bytes = kernel.workerVariable(kI64);
    for (ColumnId i = 0; i < values.size(); ++i) {
      const SqlValue value = decode(kernel, input.evaluate(kernel, *values[i]));
      if (types_[i].isString())
        bytes.set(bytes.get() + select(!value.isNull, value.length, 0).to(kI64));
      row.bind(kept.copied.emplace_back(i), LazyValue::of(value));
    }
    RowBuffer buffer(kernel, row, kept);
    buffer.append(kernel, estimatedRows, [] { return std::vector<Cell>(); });
    const size_t counter = kernel.addCounter();
    kernel.afterLoop([&kernel, bytes, counter] { kernel.addToCounter(counter, bytes.get()); });
    kernel.pipeline().finish.emplace_back([text = text_, counter](Frame& frame, Counters counters) {
      frame[text.capacity] = counters[counter];
      return true;
    });
    return buffer.rowSet("the rows of a round");
  }

  /// Strings are copied, since those that a round makes last only until the next.
  void store(PipelineBuilder& kernel, const Row& row) const {
    kernel.describe("add them to the recursion");
    kernel.pipeline().start.emplace_back(
        [self = shared_from_this(), added = kernel.pipeline().rows](Frame& frame) {
          self->grow(frame, frame[added]);
        });
    const size_t counter = kernel.addCounter();
    for (ColumnId i = 0; i < columns_.size(); ++i) {
      SqlValue value = conform(kernel, row[i]->read(kernel), columns_[i]->facts);
      if (types_[i].isString()) {
        value.length = select(!value.isNull, value.length, 0);
        const Value offset = atomicUpdate(AtomicOp::Add, kernel.counterAddress(counter),
                                          value.length.to(kI64), kernel.atomicScope());
        const Value copy = kernel.writablePointer(text_.used) + offset;
        copyString(kernel, copy, value);
        value.bits = copy;
      }
      storeCells(kernel, columns_[i]->encode(kernel, value), latestRow(kernel, row.flow.position));
    }
    kernel.countOutput();
  }

  /// `text_.used` gets the address of room for the new strings, and `text_.address` owns all of
  /// them.
  void grow(Frame& frame, uint64_t added) const {
    const uint64_t before = frame[rows_];
    frame[latest_] = added;
    frame[rows_] += added;
    if (frame[rows_] > kMostRows) throw notSupported("a recursive CTE of over 2^31 rows");
    if (frame[rows_] >= frame[capacity_] && !columns_.empty()) {
      const Slot records = columns_[0]->values->address;
      const DeviceMemory old = frame.memory(records);
      layout_.allocate(frame, frame[capacity_] = 2 * frame[rows_] + 1024);
      if (before > 0)
        frame.queue().copy(frame[records], old.address(), before * layout_.rowBytes());
    }
    auto& blocks = *static_cast<Blocks*>(frame.memory(text_.address).owner.get());
    if (blocks.empty() || frame[text_.capacity] > 0)
      blocks.push_back(frame.queue().allocate(frame[text_.capacity] + 1));
    frame[text_.used] = blocks.back().address();
  }

  std::vector<Type> types_;
  Layout layout_;
  std::vector<StoredPtr> columns_;
  Slot rows_;
  Slot latest_;  ///< How many of those the last round added.
  Slot capacity_;
  Heap text_;
};

RowSet translate(Query& query, const Node& node, const Recursion& recursion) {
  ProgramBuilder& builder = query.builder();
  const auto table = std::make_shared<RoundsTable>(builder, typesOf(recursion.values[0]));
  builder.addArithmetic([table](Frame& frame) { table->clear(frame); });
  table->append(query, *node.inputs[0], recursion.values[0]);

  std::vector<Step>& steps = builder.program().steps;
  const size_t first = steps.size();
  const auto outer = std::exchange(query.recursions[recursion.id], table);
  table->append(query, *node.inputs[1], recursion.values[1]);
  query.recursions[recursion.id] = outer;
  steps.push_back({.description = {"repeat until a round has no rows"},
                   .work = HostWork{.run = [](Frame&) {}},
                   .loop = Step::Loop{first, table->latest()}});
  return table->rowSet(recursion.columns, true);
}

RowSet translate(Query& query, const Node& /*node*/, const WorkingRows& rows) {
  const std::shared_ptr<const RoundsTable> table = query.recursions[rows.recursion];
  const auto typeOf = [&](ColumnId column) { return query.plan().columns[column].type; };
  if (!table || !std::ranges::equal(table->types(), rows.columns, {}, {}, typeOf)) {
    throw notSupported("rows of a recursion outside it, or with other columns than it has");
  }
  return table->rowSet(rows.columns, rows.ofAllRounds);
}

}  // namespace kiln
