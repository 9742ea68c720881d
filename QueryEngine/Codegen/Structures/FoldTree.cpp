#include "QueryEngine/Codegen/Structures/FoldTree.h"

#include <algorithm>

#include "QueryEngine/Codegen/Structures/RowMarks.h"

namespace kiln {

namespace {

/// Each level begins at a multiple of it.
constexpr int kRowsAtOnce = 4;

}  // namespace

/// The accumulators' states in a worker's registers, at first 0.
class FoldTree::State {
 public:
  /// With the types of `like`.
  State(PipelineBuilder& kernel, const std::vector<Accumulator>& accumulators, const Arrays& like)
      : kernel_(kernel), accumulators_(accumulators) {
    Emitter& emit = kernel.emitter();
    for (const ArrayPtr& array : like)
      parts_.push_back(emit.variable(emit.constant(array->type, 0)));
  }

  void add(const Arrays& arrays, const Value& index) const {
    for (size_t i = 0; i < parts_.size(); ++i) add(i, arrays[i]->load(kernel_, index));
  }

  /// Adds the `kRowsAtOnce` rows of `from` at `index`, but for those from `end` on, and stores the
  /// state after each in `to`. That takes one access to each array.
  /// @param restarts  For each of those rows, whether the state is cleared before it.
  void addSeveral(const Arrays& from, const Arrays& to, const Value& index, const Value& end,
                  std::span<const Bool> restarts, bool backward) const {
    Emitter& emit = kernel_.emitter();
    const auto several = [](IrType type) { return IrType::integer(type.bits * kRowsAtOnce); };
    for (size_t i = 0; i < parts_.size(); ++i) {
      const IrType in = from[i]->type;
      const IrType out = to[i]->type;
      const Value address = from[i]->element(kernel_, index);
      const Value values = kernel_.writes(from[i]->address)
                               ? emit.load(several(in), address)
                               : emit.loadInvariant(several(in), address);
      Value states = emit.constant(several(out), 0);
      for (int step = 0; step < kRowsAtOnce; ++step) {
        const int row = backward ? kRowsAtOnce - 1 - step : step;
        if (!restarts.empty()) parts_[i].set(select(!restarts[row], parts_[i].get(), 0));
        add(i,
            select(index + row < end, shiftRightUnsigned(values, Int128{row} * in.bits).to(in), 0));
        states = states | (parts_[i].get().toUnsigned(states.type()) << Int128{row} * out.bits);
      }
      kernel_.writablePointer(to[i]->address);
      emit.store(to[i]->element(kernel_, index), states);
    }
  }

  void store(const Arrays& arrays, const Value& index) const {
    for (size_t i = 0; i < parts_.size(); ++i) {
      arrays[i]->store(kernel_, index, accumulators_[i].convert(parts_[i].get(), arrays[i]->type));
    }
  }

  std::vector<Value> values() const {
    std::vector<Value> values;
    for (const Variable& part : parts_) values.push_back(part.get());
    return values;
  }

 private:
  void add(size_t i, const Value& value) const {
    const Value state = parts_[i].get();
    const Accumulator& accumulator = accumulators_[i];
    parts_[i].set(accumulator.combine(kernel_, state, accumulator.convert(value, state.type())));
  }

  PipelineBuilder& kernel_;
  const std::vector<Accumulator>& accumulators_;
  std::vector<Variable> parts_;
};

FoldTree::FoldTree(ProgramBuilder& builder, const RowSet& rows, std::vector<Input> inputs,
                   Spans spans, const RowMarks* restarts)
    // A span that lies within one block is folded row by row, so for those blocks are small.
    : rows_(rows.rows), spans_(spans), blockBits_(spans == Spans::Any ? 4 : 6) {
  const uint64_t blockRows = uint64_t{1} << blockBits_;
  Layout leaves(builder, Layout::Order::Columns);
  Layout upper(builder, Layout::Order::Columns);
  for (const auto& [accumulator, contributions] : inputs) {
    accumulators_.push_back(accumulator);
    leaves_.values.push_back(contributions);
    leaves_.prefixes.push_back(leaves.addArray(accumulator.typeFor(blockRows)));
    upper_.values.push_back(upper.addArray(accumulator.type));
    upper_.prefixes.push_back(upper.addArray(accumulator.type));
    if (spans != Spans::Any) continue;
    leaves_.suffixes.push_back(leaves.addArray(accumulator.typeFor(blockRows)));
    upper_.suffixes.push_back(upper.addArray(accumulator.type));
  }
  leaves.seal();
  upper.seal();
  if (spans == Spans::Short) return;

  std::vector<Place> places{{builder.addSlot(), rows_}};
  uint64_t maxSize = std::min<uint64_t>(rows.maxRows, UINT32_MAX);
  do {
    places.push_back({builder.addSlot(), builder.addSlot()});
    maxSize = (maxSize + blockRows - 1) / blockRows;
  } while (maxSize > 1);

  builder.addArithmetic([leaves, upper, places, blockRows](Frame& frame) {
    uint64_t total = 0;
    for (size_t i = 1; i < places.size(); ++i) {
      frame[places[i].first] = total;
      frame[places[i].size] = (frame[places[i - 1].size] + blockRows - 1) / blockRows;
      total += (frame[places[i].size] + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce;
    }
    leaves.allocate(frame, frame[places[0].size]);
    upper.allocate(frame, total);
  });
  for (size_t depth = 0; depth + 1 < places.size(); ++depth) {
    build(builder, static_cast<int>(depth), places[depth], places[depth + 1], restarts);
  }
}

void FoldTree::build(ProgramBuilder& builder, int depth, Place own, Place above,
                     const RowMarks* restarts) const {
  const Level& level = depth == 0 ? leaves_ : upper_;
  PipelineBuilder kernel(builder, depth == 0 ? "fold blocks of rows" : "fold blocks of totals",
                         above.size);
  Emitter& emit = kernel.emitter();
  for (const ArrayPtr& totals : upper_.values) kernel.writablePointer(totals->address);

  const auto restartsAt = [&](const Value& index) {
    if (depth == 0) return restarts->isMarked(kernel, index);
    const Value shift = kernel.argument(kI64, Int128{depth} * blockBits_);
    const Value end = minimum((index + 1) << shift, kernel.argument(rows_));
    return restarts->before(kernel, end) != restarts->before(kernel, index << shift);
  };

  kernel.generate({}, false, [&](const RowCursor& block) {
    const Value first = kernel.argument(own.first);
    const Value begin = block.row() << blockBits_;
    const Value end = minimum(begin + (1 << blockBits_), kernel.argument(own.size));
    const State forward(kernel, accumulators_, level.prefixes);
    emit.forRange(begin, end, kRowsAtOnce, [&](const Value& index) {
      std::vector<Bool> cleared;
      for (int row = 0; restarts != nullptr && row < kRowsAtOnce; ++row) {
        cleared.push_back((index + row < end) & restartsAt(minimum(index + row, end - 1)));
      }
      forward.addSeveral(level.values, level.prefixes, first + index, first + end, cleared, false);
    });
    forward.store(upper_.values, kernel.argument(above.first) + block.row());
    kernel.countOutput();
    if (spans_ != Spans::Any) return;

    const State backward(kernel, accumulators_, level.suffixes);
    emit.forRange(begin, end, kRowsAtOnce, [&](const Value& index) {
      const Value mirrored = ((end - 1) & -kRowsAtOnce) - (index - begin);
      backward.addSeveral(level.values, level.suffixes, first + mirrored, first + end, {}, true);
    });
  });
}

Value FoldTree::blocksOf(const Value& size) const {
  return (size + ((1 << blockBits_) - 1)) >> blockBits_;
}

std::vector<Value> FoldTree::fold(PipelineBuilder& kernel, const RowSpan& span) const {
  const State state(kernel, accumulators_, upper_.values);
  kernel.emitter().ifThen(span.begin < span.end, [&] {
    if (spans_ == Spans::Short) {
      return kernel.emitter().forRange(
          span.begin, span.end, 1, [&](const Value& row) { state.add(leaves_.values, row); },
          Unroll::Never);
    }
    spans_ == Spans::Any ? foldAny(kernel, span, state) : foldPrefix(kernel, span, state);
  });
  return state.values();
}

void FoldTree::foldPrefix(PipelineBuilder& kernel, const RowSpan& span, const State& state) const {
  Emitter& emit = kernel.emitter();
  const Variable first = emit.variable(span.begin);
  const Variable last = emit.variable(span.end - 1);
  const Variable size = emit.variable(kernel.argument(rows_));
  const Variable level = emit.variable(emit.constant(kI64, 0));
  state.add(leaves_.prefixes, last.get());
  emit.whileLoop([&] { return (first.get() >> blockBits_) != (last.get() >> blockBits_); },
                 [&] {
                   first.set(first.get() >> blockBits_);
                   last.set((last.get() >> blockBits_) - 1);
                   state.add(upper_.prefixes, level.get() + last.get());
                   size.set(blocksOf(size.get()));
                   level.set(level.get() + ((size.get() + (kRowsAtOnce - 1)) & -kRowsAtOnce));
                 });
}

void FoldTree::foldAny(PipelineBuilder& kernel, const RowSpan& span, const State& state) const {
  Emitter& emit = kernel.emitter();
  const Variable first = emit.variable(span.begin);
  const Variable last = emit.variable(span.end - 1);

  // Folds what the span has of its outer blocks, and leaves the blocks between those.
  const auto foldEnds = [&](const Level& arrays, const Value& level, Label done) {
    emit.ifThen((first.get() >> blockBits_) == (last.get() >> blockBits_), [&] {
      emit.forRange(
          level + first.get(), level + last.get() + 1, 1,
          [&](const Value& index) { state.add(arrays.values, index); }, Unroll::Never);
      emit.jump(done);
    });
    state.add(arrays.suffixes, level + first.get());
    state.add(arrays.prefixes, level + last.get());
    first.set((first.get() >> blockBits_) + 1);
    last.set((last.get() >> blockBits_) - 1);
    emit.jumpIf(first.get() > last.get(), done);
  };

  emit.block([&](Label done) {
    const Variable size = emit.variable(kernel.argument(rows_));
    const Variable level = emit.variable(emit.constant(kI64, 0));
    foldEnds(leaves_, level.get(), done);
    emit.loop([&](Label exit) {
      foldEnds(upper_, level.get(), exit);
      size.set(blocksOf(size.get()));
      level.set(level.get() + ((size.get() + (kRowsAtOnce - 1)) & -kRowsAtOnce));
    });
  });
}

}  // namespace kiln
