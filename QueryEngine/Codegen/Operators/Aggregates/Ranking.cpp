#include "QueryEngine/Codegen/Operators/Aggregates/Ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "Shared/Text.h"

namespace kiln {
namespace {

/// Fewer rows are sorted in less time than further kernels take.
constexpr double kMinHistogramRows = 50'000;
constexpr double kRowsPerBucket = 4;
constexpr double kMaxHistogramSlots = 1 << 26;
/// Histograms of this many slots stay in a cache.
constexpr double kCachedHistogramSlots = 1 << 18;
/// One worker walks through the buckets of a group.
constexpr double kMaxExactBuckets = 4096;
constexpr double kMaxBuckets = 1024;
constexpr double kMinBuckets = 16;

// The columns of `Ranking::rows_`.
constexpr ColumnId kRankedGroup = 0;
constexpr ColumnId kRankedValue = 1;

}  // namespace

Ranking::Ranking(const AggregateInput& input)
    : builder_(input.kernel().builder()),
      groups_(input.grouped().key),
      facts_(input.value().facts),
      estimatedRows_(std::min<double>(input.grouped().estimatedRows, input.maxRows())) {
  chooseBuckets(input);
  input.ifCounts([&](const Flow& flow) {
    if (buckets_ != 0) {
      countInHistogram(input, flow);
    } else {
      sorted_.collect(input.kernel(), flow, input.grouped().key, LazyValue::of(input.value()),
                      {{input.value()}}, estimatedRows_, input.grouped().estimatedGroups);
    }
  });
}

void Ranking::chooseBuckets(const AggregateInput& input) {
  if (!groups_.domain() || estimatedRows_ < kMinHistogramRows) return;
  if (facts_.isPlainString() || facts_.type == TypeId::Interval) return;
  const auto groups = static_cast<double>(*groups_.domain());
  const double affordable = std::min(estimatedRows_ / kRowsPerBucket, kMaxHistogramSlots) / groups;
  const UInt128 span = facts_.range.span();
  isExact_ = !facts_.type.isFloating() &&
             static_cast<double>(span) + 1 <= std::min(affordable, kMaxExactBuckets);
  if (isExact_) {
    buckets_ = static_cast<uint64_t>(span) + 1;
    return;
  }
  if (affordable < kMinBuckets) return;
  const auto most = static_cast<uint64_t>(std::min(
      affordable, std::clamp(kCachedHistogramSlots / groups, 4 * kMinBuckets, kMaxBuckets)));
  if (!facts_.type.isFloating()) {
    while ((span >> shift_) >= most) ++shift_;
    buckets_ = static_cast<uint64_t>(span >> shift_) + 1;
  } else if (const ColumnPtr origin = input.unread()->origin()) {
    floatOrigin_ = origin->statistics().floatMin;
    floatScale_ = static_cast<double>(most) / (origin->statistics().floatMax - floatOrigin_);
    if (std::isnormal(floatScale_) && floatScale_ > 0) buckets_ = most;
  }
}

SqlValue Ranking::numberOf(PipelineBuilder& kernel, const Key& group) const {
  return SqlValue::integer(TypeId::Int32, groups_.pack(kernel, group), {0, *groups_.domain() - 1});
}

Value Ranking::bucketOf(PipelineBuilder& kernel, const SqlValue& value) const {
  if (!facts_.type.isFloating()) {
    const IrType type = facts_.irType();
    const Value distance = offsetFrom(kernel, value.bits, facts_.range.min, type);
    return shiftRightUnsigned(distance, kernel.argument(type, shift_)).to(kI32);
  }
  const auto number = [&](double x) { return kernel.argument(kF64, std::bit_cast<uint64_t>(x)); };
  const Value scaled = (value.bits.to(kF64) - number(floatOrigin_)) * number(floatScale_);
  const Value last = number(static_cast<double>(buckets_ - 1));
  // A NaN fails the comparison, and belongs in the last bucket.
  return select(scaled < last, select(scaled > 0, scaled, 0), last).to(kI32);
}

Value Ranking::slotOf(PipelineBuilder& kernel, const SqlValue& group, const Value& bucket) const {
  return group.bits * kernel.argument(kI32, buckets_) + bucket;
}

void Ranking::countInHistogram(const AggregateInput& input, const Flow& flow) {
  PipelineBuilder& kernel = input.kernel();
  const SqlValue group = numberOf(kernel, input.grouped().key);
  const Value slot = slotOf(kernel, group, bucketOf(kernel, input.value()));
  const Range slots{0, *groups_.domain() * buckets_ - 1};
  // Values crowd into few buckets, and it is those that workers contend for.
  const double busySlots = input.grouped().estimatedGroups * kMinBuckets;
  histogram_ = aggregateAside(kernel,
                              {.row = input.grouped().row,
                               .key = {SqlValue::integer(TypeId::Int32, slot, slots)},
                               .accumulators = {Accumulator::sum({1, 1}, input.maxRows())},
                               .contributions = {kernel.emitter().constant(kI32, 1)},
                               .estimatedRows = estimatedRows_,
                               .estimatedGroups = busySlots},
                              true);
  kernel.describe(concat("count values in ", buckets_, " buckets for each group"));
  if (isExact_) return;

  Row row;
  row.flow = flow;
  row.bind(kRankedGroup, LazyValue::of(group));
  row.bind(kRankedValue, LazyValue::of(input.value()));
  RowBuffer buffer(kernel, row, {.copied = {kRankedGroup, kRankedValue}});
  buffer.append(kernel, estimatedRows_, [] { return std::vector<Cell>(); });
  rows_ = buffer.rowSet("the values to rank");
}

void Ranking::finish() {
  if (buckets_ != 0) histogram_ = mergeReplicas(builder_, histogram_);
  if (isExact_) return;
  if (buckets_ != 0) {
    markWantedBuckets();
    sortMarkedBuckets();
  }
  sorted_.sort();
}

Value Ranking::countAt(PipelineBuilder& kernel, const Value& slot) const {
  const Lazy position = LazyValue::rowNumber(slot, *groups_.domain() * buckets_);
  return histogram_->groupAt(kernel, position).states[0].to(kI64);
}

void Ranking::forEachBucket(PipelineBuilder& kernel, const SqlValue& group,
                            FunctionRef<void(const Value&)> visit) const {
  Emitter& emit = kernel.emitter();
  const Value first = slotOf(kernel, group, emit.constant(kI32, 0));
  emit.forRange(first, first + kernel.argument(kI32, buckets_), 1, visit);
}

std::vector<Ranking::Place> Ranking::locate(PipelineBuilder& kernel, const SqlValue& group,
                                            const std::vector<Value>& ranks) const {
  Emitter& emit = kernel.emitter();
  const Variable seen = emit.variable(emit.constant(kI64, 0));
  std::vector<std::pair<Variable, Variable>> walks;
  for (size_t i = 0; i < ranks.size(); ++i) {
    walks.emplace_back(emit.variable(emit.constant(kI32, 0)), emit.variable(seen.get()));
  }
  // With no early exit, no load waits for another.
  forEachBucket(kernel, group, [&](const Value& slot) {
    const Value count = countAt(kernel, slot);
    const Bool isLeftOut = marks_ ? marks_->load(kernel, slot) == 0 : emit.boolean(false);
    seen.set(seen.get() + count);
    for (size_t i = 0; i < ranks.size(); ++i) {
      const auto& [bucket, unsorted] = walks[i];
      const Bool isEarlier = seen.get() <= ranks[i];
      bucket.set(bucket.get() + isEarlier.toUnsigned(kI32));
      unsorted.set(unsorted.get() + select(isEarlier & isLeftOut, count, 0));
    }
  });
  std::vector<Place> places;
  for (const auto& [bucket, unsorted] : walks) places.push_back({bucket.get(), unsorted.get()});
  return places;
}

void Ranking::markWantedBuckets() {
  const uint64_t groups = *groups_.domain();
  const auto layout = std::make_shared<Layout>(builder_, Layout::Order::Columns);
  const ArrayPtr marks = layout->addArray(kI8);
  layout->seal();

  PipelineBuilder kernel(builder_, "scan the histograms", builder_.addSlot(groups));
  kernel.describe("mark the buckets of the wanted ranks");
  kernel.pipeline().start.emplace_back(
      [layout, slots = groups * buckets_](Frame& frame) { layout->allocateZeroed(frame, slots); });
  kernel.generate({}, false, [&](const RowCursor& cursor) {
    Emitter& emit = kernel.emitter();
    const SqlValue group = SqlValue::integer(TypeId::Int32, cursor.row(), {0, groups - 1});
    const Variable count = emit.variable(emit.constant(kI64, 0));
    forEachBucket(kernel, group,
                  [&](const Value& slot) { count.set(count.get() + countAt(kernel, slot)); });
    emit.ifThen(count.get() != 0, [&] {
      std::vector<Value> ranks;
      for (const Ranks& wanted : wanted_) {
        for (const Value& rank : wanted(kernel, count.get())) ranks.push_back(rank);
      }
      for (const Place& place : locate(kernel, group, ranks)) {
        marks->store(kernel, slotOf(kernel, group, place.bucket), emit.constant(kI8, 1));
      }
      kernel.countOutput();
    });
  });
  marks_ = marks;
}

void Ranking::sortMarkedBuckets() {
  const double share = std::min(8.0 * static_cast<double>(wanted_.size()) / buckets_, 1.0);
  scanRowSet(builder_, rows_, [&](PipelineBuilder& kernel, const Row& row) {
    const SqlValue group = row[kRankedGroup]->read(kernel);
    const SqlValue value = row[kRankedValue]->read(kernel);
    const Value slot = slotOf(kernel, group, bucketOf(kernel, value));
    kernel.describe("keep those in marked buckets");
    kernel.emitter().ifThen(marks_->load(kernel, slot) != 0, [&] {
      Flow flow = row.flow;
      flow.complete = false;
      sorted_.collect(kernel, flow, {group}, LazyValue::of(value), {{value}},
                      estimatedRows_ * share, static_cast<double>(*groups_.domain()));
    });
  });
}

std::vector<SqlValue> Ranking::at(PipelineBuilder& kernel, const Key& group,
                                  const std::vector<Value>& ranks) const {
  std::vector<SqlValue> values;
  if (buckets_ == 0) {
    const Value start = sorted_.startOf(kernel, group);
    for (const Value& rank : ranks) values.push_back(sorted_.valueAt(kernel, start + rank));
    return values;
  }
  const SqlValue number = numberOf(kernel, group);
  const std::vector<Place> places = locate(kernel, number, ranks);
  if (isExact_) {
    const IrType type = facts_.irType();
    for (const Place& place : places) {
      values.push_back({.facts = facts_,
                        .bits = place.bucket.to(type) + kernel.argument(type, facts_.range.min),
                        .isNull = kernel.emitter().boolean(false)});
    }
    return values;
  }
  const Value start = sorted_.startOf(kernel, {number});
  for (size_t i = 0; i < ranks.size(); ++i) {
    values.push_back(sorted_.valueAt(kernel, start + ranks[i] - places[i].unsorted));
  }
  return values;
}

}  // namespace kiln
