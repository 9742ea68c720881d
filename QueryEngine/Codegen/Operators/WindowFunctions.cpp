#include "QueryEngine/Codegen/Operators/WindowFunctions.h"

#include <algorithm>

#include "QueryEngine/Codegen/Operators/WindowFrame.h"
#include "QueryEngine/Codegen/SqlValues/EmitterList.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"

// The window functions that number rows, and those that fetch another row's value.

namespace kiln {
namespace {

using WindowValue = std::function<SqlValue(const WindowCursor&)>;

Value sizeOf(const RowSpan& span) { return span.end - span.begin; }

SqlValue ordinal(const WindowRows& rows, const Value& number) {
  return SqlValue::integer(TypeId::Int64, number, {1, rows.sorted().maxRows});
}

SqlValue share(const Value& part, const Value& whole) {
  return SqlValue::floating(TypeId::Double, part.to(kF64) / whole.to(kF64));
}

WindowValue numberRows(WindowRows& rows, const Window::Function& /*function*/) {
  return [&rows](const WindowCursor& at) {
    return ordinal(rows, at.position - at.partition.begin + 1);
  };
}

WindowValue rankRows(WindowRows& rows, const Window::Function& /*function*/) {
  return [&rows, &peers = rows.peers()](const WindowCursor& at) {
    return ordinal(rows, peers.runAround(at.kernel, at.position).begin - at.partition.begin + 1);
  };
}

WindowValue rankDensely(WindowRows& rows, const Window::Function& /*function*/) {
  return [&rows, &peers = rows.peers()](const WindowCursor& at) {
    return ordinal(rows, peers.before(at.kernel, at.position + 1) -
                             peers.before(at.kernel, at.partition.begin));
  };
}

WindowValue percentRank(WindowRows& rows, const Window::Function& /*function*/) {
  return [&peers = rows.peers()](const WindowCursor& at) {
    return share(peers.runAround(at.kernel, at.position).begin - at.partition.begin,
                 maximum(sizeOf(at.partition) - 1, 1));
  };
}

WindowValue cumulativeShare(WindowRows& rows, const Window::Function& /*function*/) {
  return [&peers = rows.peers()](const WindowCursor& at) {
    return share(peers.runAround(at.kernel, at.position).end - at.partition.begin,
                 sizeOf(at.partition));
  };
}

/// Where rows are left over, the first tiles have one more than the others.
WindowValue numberTiles(WindowRows& rows, const Window::Function& function) {
  return [&rows, &function](const WindowCursor& at) {
    const SqlValue wanted = at.evaluate(function.call.args[0]);
    const Value asked = boundedDistance(wanted);
    at.kernel.raiseIf(!wanted.isNull & (asked < 1), "Argument for ntile must be greater than zero");
    const Value total = sizeOf(at.partition);
    const Value tiles = maximum(minimum(asked, total), 1).to(kI32);
    const Value small = divideUnsigned(total.to(kI32), tiles).toUnsigned(kI64);
    const Value large = total - small * tiles.toUnsigned(kI64);
    const Value index = at.position - at.partition.begin;
    const Bool inLarge = index < large * (small + 1);
    const Value tile = divideUnsigned(select(inLarge, index, index - large).to(kI32),
                                      (small + inLarge.toUnsigned(kI64)).to(kI32));
    SqlValue result = ordinal(rows, tile.toUnsigned(kI64) + 1).nullIf(wanted.isNull);
    result.facts.range.max = std::clamp<Int128>(wanted.facts.range.max, 1, result.facts.range.max);
    result.bits = result.bits.to(result.facts.irType());
    return result;
  };
}

/// Numbers the rows that a function may take its value from: all, unless it ignores NULLs.
class Candidates {
 public:
  Candidates(WindowRows& rows, const Window::Function& function)
      : rows_(&rows),
        value_(function.call.args[0]),
        marks_(function.ignoreNulls ? &rows.present(value_) : nullptr) {}

  Value before(PipelineBuilder& kernel, const Value& position) const {
    return marks_ != nullptr ? marks_->before(kernel, position) : position;
  }
  RowSpan within(PipelineBuilder& kernel, const RowSpan& span) const {
    return {before(kernel, span.begin), before(kernel, span.end)};
  }

  /// The value of the candidate with this number if it `exists`, or else that of the cursor's row.
  SqlValue valueOf(const WindowCursor& at, const Value& number, const Bool& exists) const {
    const Value position =
        marks_ != nullptr ? marks_->positionOf(at.kernel, select(exists, number, 0)) : number;
    return rows_->valueAt(at.kernel, *value_, select(exists, position, at.position));
  }

 private:
  const WindowRows* rows_;
  ExprPtr value_;
  const RowMarks* marks_;
};

WindowValue shiftRows(WindowRows& rows, const Window::Function& function) {
  return [&function, candidates = Candidates(rows, function)](const WindowCursor& at) {
    PipelineBuilder& kernel = at.kernel;
    const std::vector<ExprPtr>& args = function.call.args;
    Value distance = kernel.emitter().constant(kI64, 1);
    if (args.size() > 1) {
      const SqlValue given = at.evaluate(args[1]);
      kernel.refuseIf(given.isNull, "lag or lead by a NULL distance");
      distance = boundedDistance(given);
    }
    if (function.call.name == "lag") distance = -distance;

    const Value number = select(distance > 0, candidates.before(kernel, at.position + 1) - 1,
                                candidates.before(kernel, at.position)) +
                         distance;
    const RowSpan allowed = candidates.within(kernel, at.partition);
    const Bool inside = (number >= allowed.begin) & (number < allowed.end);
    const SqlValue value = candidates.valueOf(at, number, inside & (distance != 0));
    const Bool found = inside | (distance == 0);
    return args.size() > 2 ? choose(kernel, found, value, at.evaluate(args[2]))
                           : value.nullIf(!found);
  };
}

WindowValue pickFromFrame(WindowRows& rows, const Window::Function& function) {
  return [&function, frame = WindowFrame(rows, function.frame),
          candidates = Candidates(rows, function)](const WindowCursor& at) {
    Emitter& emit = at.kernel.emitter();
    Value skip = emit.constant(kI64, 0);
    if (function.call.args.size() > 1) {
      const SqlValue nth = at.evaluate(function.call.args[1]);
      skip = select(!nth.isNull, boundedDistance(nth) - 1, -1);
    }
    const bool fromEnd = function.call.name == "last_value";
    std::vector<RowSpan> spans = frame.spansAt(at);
    if (fromEnd) std::ranges::reverse(spans);

    Value number = emit.constant(kI64, -1);
    for (const RowSpan& span : spans) {
      const RowSpan numbers = candidates.within(at.kernel, span);
      number = select((skip >= 0) & (skip < sizeOf(numbers)),
                      fromEnd ? numbers.end - 1 - skip : numbers.begin + skip, number);
      skip = skip - sizeOf(numbers);
    }
    return candidates.valueOf(at, number, number >= 0).nullIf(number < 0);
  };
}

}  // namespace

WindowEmitter prepareWindowFunction(WindowRows& rows, const Window::Function& function) {
  using Prepare = WindowValue (*)(WindowRows&, const Window::Function&);
  static const auto kEmitters =
      byName<Prepare>({KILN_EMITTERS(numberRows, rankRows, rankDensely, percentRank,
                                     cumulativeShare, numberTiles, shiftRows, pickFromFrame)});
  const Prepare prepare = kEmitters.at(overloadsOf(function.call.name)[0]->emitter);
  return
      [column = function.call.column, value = prepare(rows, function)](
          const WindowCursor& at, Row& result) { result.bind(column, LazyValue::of(value(at))); };
}

}  // namespace kiln
