#include "QueryEngine/Codegen/Operators/RangeJoin.h"

#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

// The rows are sorted by one value, so that its bounds leave a span of them. For a bound on a
// second value, a tree names the row of each aligned block that passes it most easily, and a block
// whose best row fails is skipped. With P the rows rounded up to a power of two, the node for the
// block of 8^level rows around position i is (P + i) / 8^level.

namespace kiln {
namespace {

constexpr int kLevelBits = 3;
constexpr ColumnId kSortedValue = UINT32_MAX;
constexpr ColumnId kTreeValue = UINT32_MAX - 1;

class RangeTable final : public MarkableJoinTable {
 public:
  RangeTable(PipelineBuilder& kernel, const BuildRow& build, std::vector<RangeBound> bounds)
      : bounds_(std::move(bounds)),
        hasTree_(!sameExpr(*bounds_.front().value, *bounds_.back().value)),
        markable_(build.markable),
        kept_(build.payload) {
    Row row = build.row;
    const auto keep = [&](ColumnId id, const RangeBound& bound) {
      row.bind(id, row.evaluateLazily(kernel, *bound.value));
      kept_.copied.push_back(id);
    };
    keep(kSortedValue, bounds_.front());
    if (hasTree_) keep(kTreeValue, bounds_.back());
    sort_ = collectForSort(kernel, row, kept_, {{row[kSortedValue]->read(kernel)}},
                           build.estimatedRows);
    maxEntries_ = std::min<uint64_t>(row.flow.maxRows, UINT32_MAX);
  }

  std::string kind() const override { return hasTree_ ? "interval tree" : "sorted rows"; }
  bool unique() const override { return false; }
  uint64_t maxEntries() const override { return maxEntries_; }
  Slot entryCount() const override { return rows_.rows; }
  Row rowAt(const Lazy& entry) const override { return columns_.rowAt(entry); }

  void finish(ProgramBuilder& builder) override {
    scanRowSet(builder, sort_(std::nullopt), [&](PipelineBuilder& kernel, const Row& row) {
      kernel.describe("store the rows of a range join");
      RowBuffer buffer(kernel, row, kept_);
      buffer.append(kernel, 0, [] { return std::vector<Cell>(); });
      columns_ = buffer.columns();
      rows_ = buffer.rowSet("");
    });
    if (markable_) addMarks(builder, rows_);
    if (hasTree_) addTree(builder);
  }

  /// `progress` holds the end of the span above the next position.
  void forEachEntry(PipelineBuilder& kernel, const Key& limits,
                    FunctionRef<void(const Value&)> body, const Variable* progress) const override {
    Emitter& emit = kernel.emitter();
    const Variable next = emit.variable(emit.constant(kI64, 0));
    const Variable end = emit.variable(emit.constant(kI64, 0));
    const auto search = [&] { findSpan(kernel, limits, next, end); };
    if (progress == nullptr) {
      search();
    } else {
      next.set(progress->get() & UINT32_MAX);
      end.set(shiftRightUnsigned(progress->get(), 32));
      emit.ifThen(progress->get() == kNotStarted, search);
    }
    emit.loop([&](Label done) {
      if (hasTree_) skipFailing(kernel, limits.back(), next, end.get());
      const Value entry = next.get();
      emit.jumpIf(entry >= end.get(), done);
      next.set(entry + 1);
      if (progress != nullptr) progress->set((end.get() << 32) | next.get());
      kernel.poll();
      body(entry);
    });
  }

 private:
  SqlValue valueAt(PipelineBuilder& kernel, ColumnId column, const Value& position) const {
    return columns_.copyOf(column)->load(kernel, position);
  }

  /// The values that pass a bound come first, and NULLs last.
  static SortKey easiestFirst(const RangeBound& bound, const SqlValue& value) {
    return {value, bound.isLower};
  }
  static Bool passes(PipelineBuilder& kernel, const RangeBound& bound, const SqlValue& value,
                     const SqlValue& limit) {
    return bound.isStrict ? sortsBefore(kernel, easiestFirst(bound, value), limit)
                          : !sortsBefore(kernel, easiestFirst(bound, limit), value);
  }

  void findSpan(PipelineBuilder& kernel, const Key& limits, const Variable& begin,
                const Variable& end) const {
    Emitter& emit = kernel.emitter();
    const auto firstWhere = [&](FunctionRef<Bool(const SqlValue&)> isPast) {
      const Variable low = emit.variable(begin.get());
      const Variable high = emit.variable(end.get());
      emit.whileLoop([&] { return low.get() < high.get(); },
                     [&] {
                       const Value middle = (low.get() + high.get()) >> 1;
                       const Bool past = isPast(valueAt(kernel, kSortedValue, middle));
                       low.set(select(past, low.get(), middle + 1));
                       high.set(select(past, middle, high.get()));
                     });
      return low.get();
    };
    begin.set(0);
    end.set(kernel.argument(rows_.rows));
    bool endsBeforeNulls = !columns_.copyOf(kSortedValue)->facts.nullable;
    for (size_t i = 0; i < bounds_.size() - (hasTree_ ? 1 : 0); ++i) {
      const RangeBound& bound = bounds_[i];
      endsBeforeNulls |= !bound.isLower;
      (bound.isLower ? begin : end).set(firstWhere([&](const SqlValue& value) {
        const Bool within = passes(kernel, bound, value, limits[i]);
        return bound.isLower ? within | value.isNull : !within;
      }));
    }
    if (!endsBeforeNulls) end.set(firstWhere([](const SqlValue& value) { return value.isNull; }));
  }

  /// The position of the best row of a block.
  Value bestOf(PipelineBuilder& kernel, const Value& position, const Value& shift) const {
    const Value node = select(shift != 0, (kernel.argument(padded_) + position) >> shift, 0);
    return select(shift != 0, nodes_.load(kernel, node).toUnsigned(kI64), position);
  }

  /// Moves `next` to the first row that passes, or to `end` or beyond.
  void skipFailing(PipelineBuilder& kernel, const SqlValue& limit, const Variable& next,
                   const Value& end) const {
    Emitter& emit = kernel.emitter();
    const auto largestBlock = [&] {
      const Value zeros = countTrailingZeros(next.get() | kernel.argument(padded_));
      return (zeros.to(kI32) / kLevelBits * kLevelBits).toUnsigned(kI64);
    };
    const Variable shift = emit.variable(largestBlock());
    emit.loop([&](Label found) {
      emit.jumpIf(next.get() >= end, found);
      const SqlValue best = valueAt(kernel, kTreeValue, bestOf(kernel, next.get(), shift.get()));
      const Bool mayPass = passes(kernel, bounds_.back(), best, limit);
      emit.jumpIf(mayPass & (shift.get() == 0), found);
      next.set(select(mayPass, next.get(), next.get() + (emit.constant(kI64, 1) << shift.get())));
      shift.set(select(mayPass, shift.get() - kLevelBits, largestBlock()));
    });
  }

  void addTree(ProgramBuilder& builder) {
    padded_ = builder.addSlot();
    nodes_ = {builder.addSlot(), kI32, sizeof(uint32_t)};
    std::vector<Slot> blocks(bitWidth(maxEntries_) / kLevelBits);
    for (Slot& count : blocks) count = builder.addSlot();
    builder.addArithmetic(
        [rows = rows_.rows, padded = padded_, nodes = nodes_.address, blocks](Frame& frame) {
          frame[padded] = std::bit_ceil(frame[rows]);
          frame.allocate(nodes, (frame[padded] / 4 + 1) * sizeof(uint32_t));
          for (size_t level = 0; level < blocks.size(); ++level) {
            const uint64_t size = uint64_t{1} << (level + 1) * kLevelBits;
            frame[blocks[level]] = size <= frame[padded] ? (frame[rows] + size - 1) / size : 0;
          }
        });
    for (size_t level = 0; level < blocks.size(); ++level) {
      PipelineBuilder kernel(builder, "find the best row of each block", blocks[level]);
      kernel.writablePointer(nodes_.address);
      kernel.generate({}, false, [&](const RowCursor& block) {
        findBest(kernel, block.row(), kernel.argument(kI64, Int128{level} * kLevelBits));
      });
    }
  }

  /// @param below  The shift of the blocks that make up this one.
  void findBest(PipelineBuilder& kernel, const Value& block, const Value& below) const {
    Emitter& emit = kernel.emitter();
    const Value shift = below + kLevelBits;
    const Value first = block << shift;
    const Value last =
        minimum(first + (emit.constant(kI64, 1) << shift), kernel.argument(rows_.rows)) - 1;
    const Variable best = emit.variable(bestOf(kernel, first, below));
    emit.forRange(
        emit.constant(kI64, 1), ((last - first) >> below) + 1, 1,
        [&](const Value& child) {
          const Value other = bestOf(kernel, first + (child << below), below);
          const Bool isBetter =
              sortsBefore(kernel, easiestFirst(bounds_.back(), valueAt(kernel, kTreeValue, other)),
                          valueAt(kernel, kTreeValue, best.get()));
          best.set(select(isBetter, other, best.get()));
        },
        Unroll::Never);
    nodes_.store(kernel, (kernel.argument(padded_) + first) >> shift, best.get().to(kI32));
    kernel.countOutput();
  }

  std::vector<RangeBound> bounds_;
  bool hasTree_;  ///< For the last bound.
  bool markable_;
  KeptColumns kept_;
  PendingSort sort_;
  uint64_t maxEntries_ = 0;
  RowLayout columns_;
  RowSet rows_;
  Slot padded_;
  Array nodes_;
};

std::optional<RangeBound> asBound(const Expr& condition, std::span<const ColumnId> buildColumns) {
  const bool isLess = condition.isCall("<") || condition.isCall("<=");
  if (!isLess && !condition.isCall(">") && !condition.isCall(">=")) return std::nullopt;
  const auto isOfSide = [&](const ExprPtr& expr, bool isBuild) {
    bool any = false;
    bool all = true;
    forEachColumn(*expr, [&](ColumnId id) {
      any = true;
      all &= (std::ranges::count(buildColumns, id) > 0) == isBuild;
    });
    return any && all;
  };
  for (const size_t side : {0, 1}) {
    if (!isOfSide(condition.args[side], true) || !isOfSide(condition.args[1 - side], false))
      continue;
    return RangeBound{condition.args[side], condition.args[1 - side], isLess == (side == 1),
                      condition.function.size() == 1};
  }
  return std::nullopt;
}

}  // namespace

std::vector<RangeBound> findRangeBounds(std::span<const ExprPtr> conditions,
                                        std::span<const ColumnId> buildColumns) {
  std::vector<RangeBound> all;
  for (const ExprPtr& condition : conditions) {
    if (auto bound = asBound(*condition, buildColumns)) all.push_back(std::move(*bound));
  }
  if (all.empty()) return {};
  std::vector<RangeBound> chosen{all[0]};
  for (const RangeBound& lower : all) {
    for (const RangeBound& upper : all) {
      if (lower.isLower && !upper.isLower && sameExpr(*lower.value, *upper.value))
        chosen = {lower, upper};
    }
  }
  const auto other = std::ranges::find_if(
      all, [&](const RangeBound& bound) { return !sameExpr(*bound.value, *chosen[0].value); });
  if (other != all.end()) chosen.push_back(*other);
  return chosen;
}

std::unique_ptr<MarkableJoinTable> buildRangeTable(PipelineBuilder& kernel, const BuildRow& build,
                                                   std::vector<RangeBound> bounds) {
  return std::make_unique<RangeTable>(kernel, build, std::move(bounds));
}

}  // namespace kiln
