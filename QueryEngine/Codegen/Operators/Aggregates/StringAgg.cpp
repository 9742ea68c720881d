#include <algorithm>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/Structures/FoldTree.h"

namespace kiln {
namespace {

/// The strings of all groups in their order, each followed by the separator, as one long text.
/// Every row copies its own bytes there, and a group's result is a slice of it. A list is
/// the same with items for strings, and no separator.
class JoinedText {
 public:
  JoinedText(const AggregateInput& input, const Type& type, std::string separator)
      : builder_(input.kernel().builder()),
        type_(type),
        separator_(std::move(separator)),
        heap_{builder_.addSlot(), builder_.addSlot(), builder_.addSlot()} {
    builder_.program().heaps.push_back(heap_);
    std::vector<SortKey> keys = input.order();
    input.ifCounts([&](const Flow& flow) {
      // The sort keeps ties in the order in which they were collected.
      if (!flow.complete) keys.push_back({input.position()});
      sorted_.collect(input.kernel(), flow, input.grouped().key, input.unread(), keys,
                      input.grouped().estimatedRows, input.grouped().estimatedGroups);
    });
  }

  void finish() {
    sorted_.sort();
    const FoldTree::Input sizes = measure();
    offsets_.emplace(builder_, pieces_, std::vector{sizes}, FoldTree::Spans::Prefixes);
    copy();
  }

  /// Of a group of `count` rows, which are at least one.
  SqlValue of(PipelineBuilder& kernel, const Key& group, const Value& count) const {
    const Value first = sorted_.startOf(kernel, group);
    const Value begin = offsetOf(kernel, first);
    const Value size =
        offsetOf(kernel, first + count) - begin - kernel.argument(kI64, separator_.size());
    kernel.raiseIf(size > INT32_MAX, "A group makes a string or a list of 2 GiB or more");
    return SqlValue::string(kernel.pointer(heap_.address) + begin, size, INT32_MAX, ascii_)
        .as(type_);
  }

 private:
  static constexpr ColumnId kPiece = 0;

  SqlValue separator(PipelineBuilder& kernel) const {
    return literalValue(kernel, separator_, TypeId::Varchar);
  }

  Value offsetOf(PipelineBuilder& kernel, const Value& position) const {
    return offsets_->fold(kernel, {kernel.emitter().constant(kI64, 0), position})[0].to(kI64);
  }

  /// Fills `pieces_`, and counts their bytes.
  FoldTree::Input measure() {
    FoldTree::Input sizes{};
    scanRowSet(builder_, sorted_.rows(), [&](PipelineBuilder& kernel, const Row& source) {
      kernel.describe("measure the strings to join");
      SqlValue text =
          decode(kernel, sorted_.valueAt(kernel, source.flow.position->read(kernel).bits));
      text = type_.isText() ? text.assumeNotNull() : text.as(type_.element());
      ascii_ = (text.facts.ascii || !text.type().isString()) && separator(kernel).facts.ascii;
      const Bounded own = type_.isText() ? byteCount(text) : itemSize(text);
      const Value size = own.as(kI64) + kernel.argument(kI64, separator_.size());
      Row row;
      row.flow = source.flow;
      row.bind(kPiece, LazyValue::of(text));
      RowBuffer buffer(kernel, row, {.copied = {kPiece}});
      sizes = {Accumulator::sum({0, own.range().max + separator_.size()},
                                std::min<uint64_t>(row.flow.maxRows, UINT32_MAX)),
               buffer.layout().addArray(kI64)};
      buffer.append(kernel, 0, [&] { return std::vector<Cell>{{sizes.contributions, size}}; });
      pieces_ = buffer.rowSet("the strings to join");
      addToTotal(kernel, size);
    });
    return sizes;
  }

  void addToTotal(PipelineBuilder& kernel, const Value& size) const {
    const Variable own = kernel.workerVariable(kI64);
    const size_t counter = kernel.addCounter();
    own.set(own.get() + size);
    kernel.afterLoop([&kernel, own, counter] { kernel.addToCounter(counter, own.get()); });
    kernel.pipeline().finish.emplace_back([heap = heap_, counter](Frame& frame, Counters counters) {
      frame[heap.capacity] = frame[heap.used] = counters[counter];
      return true;
    });
  }

  void copy() const {
    scanRowSet(builder_, pieces_, [&](PipelineBuilder& kernel, const Row& row) {
      kernel.describe("join them");
      kernel.pipeline().start.emplace_back(
          [heap = heap_](Frame& frame) { frame.allocate(heap.address, frame[heap.capacity]); });
      const SqlValue text = row[kPiece]->read(kernel);
      const Value to = kernel.writablePointer(heap_.address) +
                       offsetOf(kernel, row.flow.position->read(kernel).bits.to(kI64));
      kernel.countOutput();
      if (!type_.isText()) return writeItem(kernel, to, text);
      copyString(kernel, to, text);
      copyString(kernel, to + text.length, separator(kernel));
    });
  }

  ProgramBuilder& builder_;
  Type type_;
  std::string separator_;
  Heap heap_;
  bool ascii_ = false;
  GroupOrder sorted_;
  RowSet pieces_;
  std::optional<FoldTree> offsets_;
};

Finalizer joinStrings(AggregateInput& input, const AggregateCall& call) {
  if (!call.type.isText() && call.type.element() != call.args[0]->type) call.unsupported();
  const auto text = std::make_shared<JoinedText>(input, call.type,
                                                 call.args.size() > 1
                                                     ? std::get<std::string>(call.constant(1).value)
                                                     : (call.type.isText() ? "," : ""));
  input.addLater(call, [text] { text->finish(); });
  return input.nullIfEmpty(
      [text, count = input.count()](PipelineBuilder& kernel, const States& states) {
        return text->of(kernel, states.key, states[count].to(kI64));
      });
}

}  // namespace

AggregateEmitters stringAggregates() { return KILN_EMITTERS(joinStrings); }

}  // namespace kiln
