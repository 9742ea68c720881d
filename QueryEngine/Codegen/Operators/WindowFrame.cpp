#include "QueryEngine/Codegen/Operators/WindowFrame.h"

namespace kiln {
namespace {

using BoundKind = Window::Bound::Kind;

constexpr Int128 kBeyondAnyPartition = Int128{1} << 33;

Value clampTo(const Value& position, const RowSpan& span) {
  return minimum(maximum(position, span.begin), span.end);
}

/// The first position of `span` that `isPast`, or its end. Steps double away from `near`, which is
/// in it, until they overshoot, so a near answer is found without leaving the cache.
Value searchFrom(const Value& near, const RowSpan& span, FunctionRef<Bool(const Value&)> isPast) {
  Emitter& emit = near.emitter();
  const Variable low = emit.variable(span.begin - 1);
  const Variable high = emit.variable(span.end);
  const Variable probe = emit.variable(near);
  const Variable step = emit.variable(emit.constant(kI64, 1));
  emit.whileLoop([&] { return high.get() - low.get() > 1; },
                 [&] {
                   const Value at = probe.get();
                   const Bool past = isPast(at);
                   low.set(select(past, low.get(), at));
                   high.set(select(past, at, high.get()));
                   const Value middle = (low.get() + high.get()) >> 1;
                   probe.set(clampTo(middle, {at - step.get(), at + step.get()}));
                   step.set(minimum(step.get() * 2, kBeyondAnyPartition));
                 });
  return high.get();
}

bool sameBound(const Window::Bound& a, const Window::Bound& b) {
  if (a.kind != b.kind) return false;
  return a.kind == BoundKind::Unbounded ||
         (a.unit == b.unit && (!a.value || sameExpr(*a.value, *b.value)));
}

}  // namespace

bool sameExtent(const Window::Extent& a, const Window::Extent& b) {
  return sameBound(a.start, b.start) && sameBound(a.end, b.end) && a.exclusion == b.exclusion;
}

Value boundedDistance(const SqlValue& distance) {
  return maximum(minimum(distance.bits.to(kI64), kBeyondAnyPartition), -kBeyondAnyPartition);
}

WindowFrame::WindowFrame(WindowRows& rows, Window::Extent extent)
    : window_(rows.window()), extent_(std::move(extent)) {
  for (Window::Bound* bound : {&extent_.start, &extent_.end}) {
    if (bound->kind == BoundKind::Unbounded || bound->unit == Window::Unit::Rows) continue;
    if (bound->kind == BoundKind::Current && window_.order.empty()) {
      bound->kind = BoundKind::Unbounded;
    } else if (bound->kind == BoundKind::Current || bound->unit == Window::Unit::Groups) {
      peers_ = &rows.peers();
    } else {
      orderKey_ = rows.orderKey();
    }
  }
  using enum Window::Exclusion;
  if (extent_.exclusion == Group || extent_.exclusion == Ties) peers_ = &rows.peers();
}

bool WindowFrame::hasAtMost(uint64_t rows) const {
  Int128 others = 0;
  for (const Window::Bound* bound : {&extent_.start, &extent_.end}) {
    if (bound->kind == BoundKind::Unbounded || bound->unit != Window::Unit::Rows) return false;
    if (bound->kind == BoundKind::Current) continue;
    const auto* distance =
        bound->value->isLiteral() ? std::get_if<Int128>(&bound->value->value) : nullptr;
    if (distance == nullptr || *distance < 0) return false;
    others += *distance;
  }
  return others < rows;
}

bool WindowFrame::isPrefix() const {
  return extent_.start.kind == BoundKind::Unbounded && extent_.exclusion == Window::Exclusion::None;
}

std::vector<RowSpan> WindowFrame::spansAt(const WindowCursor& cursor) const {
  const Value begin = edge(cursor, extent_.start, false);
  const Value end = edge(cursor, extent_.end, true);
  const RowSpan all{begin, extent_.start.kind == BoundKind::Unbounded ? end : maximum(begin, end)};

  using enum Window::Exclusion;
  if (extent_.exclusion == None) return {all};
  const RowSpan own{cursor.position, cursor.position + 1};
  const RowSpan excluded =
      extent_.exclusion == CurrentRow ? own : peers_->runAround(cursor.kernel, cursor.position);
  std::vector<RowSpan> spans{{all.begin, clampTo(excluded.begin, all)}};
  if (extent_.exclusion == Ties) spans.push_back({clampTo(own.begin, all), clampTo(own.end, all)});
  spans.push_back({clampTo(excluded.end, all), all.end});
  return spans;
}

Value WindowFrame::edge(const WindowCursor& cursor, const Window::Bound& bound, bool isEnd) const {
  if (bound.kind == BoundKind::Unbounded) {
    return isEnd ? cursor.partition.end : cursor.partition.begin;
  }
  if (bound.kind != BoundKind::Current) {
    return bound.unit == Window::Unit::Range ? searchedEdge(cursor, bound, isEnd)
                                             : countedEdge(cursor, bound, isEnd);
  }
  if (bound.unit == Window::Unit::Rows) return cursor.position + (isEnd ? 1 : 0);
  const RowSpan peers = peers_->runAround(cursor.kernel, cursor.position);
  return isEnd ? peers.end : peers.begin;
}

Value WindowFrame::countedEdge(const WindowCursor& cursor, const Window::Bound& bound,
                               bool isEnd) const {
  PipelineBuilder& kernel = cursor.kernel;
  const SqlValue given = cursor.evaluate(bound.value);
  const Value distance = boundedDistance(given);
  kernel.refuseIf(given.isNull | (distance < 0), "a frame with a NULL or negative distance");
  const Value shift = (bound.kind == BoundKind::Preceding ? -distance : distance) + (isEnd ? 1 : 0);
  if (bound.unit == Window::Unit::Rows) return clampTo(cursor.position + shift, cursor.partition);

  const Value group = peers_->before(kernel, cursor.position + 1) - 1;
  const RowSpan groups{peers_->before(kernel, cursor.partition.begin),
                       peers_->before(kernel, cursor.partition.end)};
  return peers_->positionOf(kernel, clampTo(group + shift, groups));
}

/// The bound of a row whose key is NULL is NULL too, and so finds that row's peers.
Value WindowFrame::searchedEdge(const WindowCursor& cursor, const Window::Bound& bound,
                                bool isEnd) const {
  PipelineBuilder& kernel = cursor.kernel;
  const Sort::Key& order = window_.order[0];
  const auto isBefore = [&](const SqlValue& a, const SqlValue& b) {
    return sortsBefore(kernel, {a, order.descending, order.nullsFirst}, b);
  };
  const SqlValue limit = cursor.evaluate(bound.value);
  const SqlValue own = orderKey_->load(kernel, cursor.position);
  kernel.refuseIf(limit.isNull ^ own.isNull, "a frame with a NULL distance");
  if (bound.kind == BoundKind::Preceding) {
    kernel.raiseIf(isBefore(own, limit), "Invalid RANGE PRECEDING value");
  } else {
    kernel.raiseIf(isBefore(limit, own), "Invalid RANGE FOLLOWING value");
  }
  return searchFrom(cursor.position, cursor.partition, [&](const Value& position) {
    const SqlValue key = orderKey_->load(kernel, position);
    return isEnd ? isBefore(limit, key) : !isBefore(key, limit);
  });
}

}  // namespace kiln
