#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Structures/FoldTree.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

// The build side is sorted by its keys, and then so that nearer rows come later. Probe rows stream
// past it, and each searches for the last row that is not beyond it.

namespace kiln {
namespace {

Key asofKey(PipelineBuilder& kernel, const AsofJoin& join, const Row& row,
            ExprPtr Join::Key::* side) {
  Key key;
  for (const Join::Key& part : join.keys)
    key.push_back(keyPart(row.evaluate(kernel, *(part.*side))));
  return key;
}

class AsofTable {
 public:
  AsofTable(Query& query, const Node& node, const AsofJoin& join)
      : join_(join),
        descending_(join.nearest->function[0] == '<'),
        strict_(join.nearest->function.size() == 1),
        estimatedRows_(node.inputs[1]->estimatedRows) {
    const Node& build = *node.inputs[1];
    const auto keysOf = [&](PipelineBuilder& kernel, const Row& row) {
      std::vector<SortKey> keys;
      for (const SqlValue& part : asofKey(kernel, join, row, &Join::Key::build)) {
        keys.push_back({part});
      }
      keys.push_back(moment(row.evaluate(kernel, *join.nearest->args[1])));
      return keys;
    };
    const RowSet sorted =
        sortRowsOf(query, build, {.deferred = build.output}, keysOf, std::nullopt, std::nullopt);
    KeptColumns kept;
    std::ranges::set_intersection(node.output, build.output, std::back_inserter(kept.deferred));
    scanRowSet(query.builder(), sorted,
               [&](PipelineBuilder& kernel, const Row& row) { store(kernel, row, kept); });
    if (keys_.domain() && static_cast<double>(*keys_.domain()) <= 8 * build.estimatedRows + 4096) {
      addDirectory(query.builder());
    }
  }

  /// Emits `probe`; if that pays, `later`, when the rows of its key have arrived.
  void afterPrefetch(PipelineBuilder& kernel, const Row& row, double rows,
                     FunctionRef<void()> probe) const {
    const auto isPlainNumber = [](const Join::Key& key) {
      return key.probe->isColumn() && !key.probe->type.isString();
    };
    if (!begins_ || join_.keys.empty() || !std::ranges::all_of(join_.keys, isPlainNumber) ||
        !kernel.gainsByPrefetching(estimatedRows_ * moments_->values->stride, rows)) {
      return probe();
    }
    Emitter& emit = kernel.emitter();
    const Variable middle = emit.variable(emit.constant(kI64, 0));
    emit.block([&](Label absent) {
      const Key given = asofKey(kernel, join_, row, &Join::Key::probe);
      const RowSpan span = candidates(kernel, keys_.adopt(kernel, given, absent));
      middle.set((span.begin + span.end) >> 1);
    });
    const auto prefetch = [&](const Value& place) {
      const int rowsInLine = 64 / moments_->values->stride;
      for (const int line : {-1, 0, 1})
        moments_->values->prefetchRecord(kernel, place + Int128{line} * rowsInLine);
    };
    kernel.later(middle.get(), prefetch, probe);
  }

  /// The position of the partner of `probe`, or NULL.
  SqlValue find(PipelineBuilder& kernel, const Row& probe) const {
    Emitter& emit = kernel.emitter();
    const Key given = asofKey(kernel, join_, probe, &Join::Key::probe);
    const SqlValue when = probe.evaluate(kernel, *join_.nearest->args[0]);
    const Variable match = emit.variable(emit.constant(kI64, -1));
    emit.block([&](Label absent) {
      emit.jumpIf(when.isNull, absent);
      for (size_t i = 0; i < given.size(); ++i) {
        if (!join_.keys[i].nullSafe) emit.jumpIf(given[i].isNull, absent);
      }
      const Key key = keys_.adopt(kernel, given, absent);
      const RowSpan span = candidates(kernel, key);
      const Value last = firstBeyond(kernel, span, key, when.assumeNotNull()) - 1;
      emit.jumpIf(last < span.begin, absent);
      emit.jumpIf(moments_->load(kernel, last).isNull, absent);
      if (!begins_) KeyLayout::requireEqual(kernel, key, keyAt(kernel, last), absent);
      match.set(last);
    });
    return LazyValue::rowNumber(match.get(), rows_.maxRows)->read(kernel).nullIf(match.get() < 0);
  }

  Row rowAt(PipelineBuilder& kernel, const SqlValue& position) const {
    return rows_.rowAt(kernel, LazyValue::of(position));
  }

 private:
  SortKey moment(const SqlValue& value) const { return {value, descending_, true}; }

  void store(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept) {
    kernel.describe("store the rows of an ASOF join");
    Key values = asofKey(kernel, join_, row, &Join::Key::build);
    keys_ = KeyLayout(values);
    values.push_back(row.evaluate(kernel, *join_.nearest->args[1]));
    RowBuffer buffer(kernel, row, kept);
    for (const SqlValue& value : values) parts_.push_back(buffer.layout().add(value.facts));
    buffer.append(kernel, 0, [&] {
      std::vector<Cell> cells;
      for (size_t i = 0; i < values.size(); ++i) {
        std::ranges::copy(parts_[i]->encode(kernel, values[i]), std::back_inserter(cells));
      }
      return cells;
    });
    moments_ = parts_.back();
    parts_.pop_back();
    rows_ = buffer.rowSet("the rows of an ASOF join");
  }

  Key keyAt(PipelineBuilder& kernel, const Value& position) const {
    Key key;
    for (const StoredPtr& part : parts_) key.push_back(part->load(kernel, position));
    return key;
  }

  /// Notes where the rows of each possible key lie, so that searches need not compare keys.
  void addDirectory(ProgramBuilder& builder) {
    Layout layout(builder, Layout::Order::Records);
    begins_ = layout.addArray(kI64);
    ends_ = layout.addArray(kI64);
    layout.seal();
    PipelineBuilder kernel(builder, "note where each key's rows lie", rows_.rows);
    kernel.pipeline().start.emplace_back(
        [layout, slots = *keys_.domain()](Frame& frame) { layout.allocateZeroed(frame, slots); });
    kernel.generate({}, false, [&](const RowCursor& cursor) {
      const Value& row = cursor.row();
      const Value last = kernel.argument(rows_.rows) - 1;
      const auto packedAt = [&](const Value& at) { return keys_.pack(kernel, keyAt(kernel, at)); };
      const Value own = packedAt(row);
      kernel.emitter().ifThen((row == 0) | (packedAt(maximum(row - 1, 0)) != own),
                              [&] { begins_->store(kernel, own, row); });
      kernel.emitter().ifThen((row == last) | (packedAt(minimum(row + 1, last)) != own),
                              [&] { ends_->store(kernel, own, row + 1); });
    });
  }

  RowSpan candidates(PipelineBuilder& kernel, const Key& key) const {
    if (!begins_) return {kernel.emitter().constant(kI64, 0), kernel.argument(rows_.rows)};
    const Value packed = keys_.pack(kernel, key);
    return {begins_->load(kernel, packed), ends_->load(kernel, packed)};
  }

  Value firstBeyond(PipelineBuilder& kernel, const RowSpan& span, const Key& key,
                    const SqlValue& when) const {
    Emitter& emit = kernel.emitter();
    const Variable low = emit.variable(span.begin);
    const Variable high = emit.variable(span.end);
    emit.whileLoop([&] { return low.get() < high.get(); },
                   [&] {
                     const Value middle = (low.get() + high.get()) >> 1;
                     const Bool beyond = isBeyond(kernel, middle, key, when);
                     low.set(select(beyond, low.get(), middle + 1));
                     high.set(select(beyond, middle, high.get()));
                   });
    return low.get();
  }

  Bool isBeyond(PipelineBuilder& kernel, const Value& position, const Key& key,
                const SqlValue& when) const {
    const SqlValue stored = moments_->load(kernel, position);
    Bool beyond = strict_ ? !sortsBefore(kernel, moment(stored), when)
                          : sortsBefore(kernel, moment(when), stored);
    if (begins_) return beyond;
    const Key other = keyAt(kernel, position);
    for (size_t i = key.size(); i-- > 0;) {
      beyond = sortsBefore(kernel, {key[i]}, other[i]) |
               (beyond & !sortsBefore(kernel, {other[i]}, key[i]));
    }
    return beyond;
  }

  const AsofJoin& join_;
  bool descending_;
  bool strict_;
  double estimatedRows_;
  KeyLayout keys_;
  RowSet rows_;
  std::vector<StoredPtr> parts_;
  StoredPtr moments_;
  ArrayPtr begins_;  ///< By packed key, if there is a directory.
  ArrayPtr ends_;
};

}  // namespace

void produceAsofJoin(Query& query, const Node& node, const AsofJoin& join, Consumer consume) {
  const size_t firstStep = query.builder().program().steps.size();
  const AsofTable table(query, node, join);
  query.builder().claimSteps(firstStep, node);
  const auto search = [&](PipelineBuilder& kernel, const Row& probe) {
    kernel.describe("search for the nearest row");
    const SqlValue match = table.find(kernel, probe);
    Row row = probe;
    kernel.emitter().block([&](Label dropped) {
      if (!join.keepsUnmatched) {
        kernel.emitter().jumpIf(match.isNull, dropped);
        row.flow.complete = false;
      }
      row.extend(table.rowAt(kernel, join.keepsUnmatched ? match : match.assumeNotNull()));
      consume(kernel, row);
    });
  };
  const Node& probes = *node.inputs[0];
  produce(query, probes, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& probe) {
    table.afterPrefetch(kernel, probe, probes.estimatedRows, [&] { search(kernel, probe); });
  });
}

}  // namespace kiln
