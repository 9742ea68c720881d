#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Intrinsics/Search.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr int kPieceBytes = ValueContext::kBytesPerPoll;

/// The result of kiln_equal or kiln_compare, which is `same` for equal strings.
Value compareWith(ValueContext& context, std::string_view function, int same, const SqlValue& a,
                  const SqlValue& b) {
  Emitter& emit = context.emitter();
  if (const Int128 most = std::min(a.facts.range.max, b.facts.range.max); most < kPieceBytes) {
    context.countPass(most);
    return emit.callRuntime(function, kI32, {a.bits, a.length, b.bits, b.length});
  }
  const Variable result = emit.variable(kI32);
  forEachPiece(context, a, [&](const Value& at, const Value& size, Label done) {
    result.set(emit.callRuntime(
        function, kI32, {a.bits + at, size, b.bits + at, minimum(b.length - at, kPieceBytes)}));
    emit.jumpIf(result.get() != same, done);
  });
  return result.get();
}

/// The first 8 bytes as a little-endian word, with zeros after the end.
Value firstWord(ValueContext& context, const SqlValue& text) {
  const std::string* known = literalText(text);
  if (known == nullptr) {
    return context.emitter().callRuntime("kiln_first_word", kI64, {text.bits, text.length});
  }
  uint64_t word = 0;
  known->copy(reinterpret_cast<char*>(&word), sizeof word);
  return context.argument(kI64, word);
}

}  // namespace

SqlValue sliceBytes(const SqlValue& text, const Bounded& begin, const Bounded& end) {
  const Bounded size = (end - begin).within({0, text.facts.range.max});
  return SqlValue::string(text.bits + begin.bits(), size.bits(), size.range().max,
                          text.facts.ascii);
}

void forEachPiece(ValueContext& context, const SqlValue& text,
                  FunctionRef<void(const Value&, const Value&, Label)> visit, int cost) {
  Emitter& emit = context.emitter();
  const Value start = emit.constant(kI32, 0);
  if (text.facts.range.max < kPieceBytes) {
    context.countPass(text.facts.range.max * cost);
    emit.block([&](Label done) { visit(start, text.length, done); });
    return;
  }
  const Variable at = emit.variable(start);
  emit.loop([&](Label done) {
    context.poll();
    const Value size = minimum(text.length - at.get(), kPieceBytes);
    visit(at.get(), size, done);
    emit.jumpIf(size < kPieceBytes, done);
    at.set(at.get() + kPieceBytes);
  });
}

void pollIfLong(ValueContext& context, Int128 mostBytes) {
  if (mostBytes * kBytewiseCost >= kPieceBytes) context.poll();
}

Bool equalBytes(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  return compareWith(context, "kiln_equal", 1, a, b) != 0;
}

Bool lessBytes(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  return compareWith(context, "kiln_compare", 0, a, b) < 0;
}

Value hashString(ValueContext& context, const SqlValue& text) {
  Emitter& emit = context.emitter();
  const Variable hash = emit.variable(emit.constant(kI64, 0));
  forEachPiece(context, text, [&](const Value& at, const Value& size, Label) {
    hash.set(emit.callRuntime("kiln_hash_bytes", kI64, {hash.get(), text.bits + at, size}));
  });
  return hash.get();
}

void copyString(ValueContext& context, const Value& destination, const SqlValue& text) {
  forEachPiece(context, text, [&](const Value& at, const Value& size, Label) {
    text.emitter().callRuntime("kiln_copy_bytes", kVoid, {destination + at, text.bits + at, size});
  });
}

Bounded characterCount(ValueContext& context, const SqlValue& text) {
  if (text.facts.ascii) return byteCount(text);
  Emitter& emit = context.emitter();
  const Variable count = emit.variable(emit.constant(kI32, 0));
  forEachPiece(context, text, [&](const Value& at, const Value& size, Label) {
    count.set(count.get() +
              emit.callRuntime("kiln_count_characters", kI32, {text.bits + at, size}));
  });
  return {count.get(), {0, text.facts.range.max}};
}

Bounded skipCharacters(ValueContext& context, const SqlValue& text, const Bounded& from,
                       const Bounded& count) {
  Emitter& emit = context.emitter();
  const SqlValue rest = sliceBytes(text, from, byteCount(text));
  const Variable remaining = emit.variable(count.bits());
  const Variable offset = emit.variable(kI32);
  forEachPiece(context, rest, [&](const Value& at, const Value& size, Label done) {
    const Value piece = rest.bits + at;
    const Value found =
        emit.callRuntime("kiln_skip_characters", kI32, {piece, size, remaining.get()});
    offset.set(at + found);
    emit.jumpIf(found < kPieceBytes, done);
    if (rest.facts.range.max < kPieceBytes) return;
    remaining.set(remaining.get() - emit.callRuntime("kiln_count_characters", kI32, {piece, size}));
  });
  return {from.bits() + offset.get(), {0, text.facts.range.max}};
}

Bounded findBytes(ValueContext& context, const SqlValue& text, const SqlValue& needle,
                  const Bounded& from) {
  Emitter& emit = context.emitter();
  const Value head = firstWord(context, needle);
  const auto search = [&](const Value& begin, const Value& size, const Value& needleSize) {
    const Int128 shortest = needle.facts.range.min;
    const bool isBrief = needle.facts.range.max <= runtime::kBriefNeedle &&
                         text.facts.range.max <= runtime::kBriefText;
    const std::string function =
        concat("kiln_find_", isBrief ? "brief_" : "", shortest >= 7 ? 7 : (shortest >= 4 ? 4 : 0));
    const Value found =
        emit.callRuntime(function, kI32, {text.bits + begin, size, needle.bits, needleSize, head});
    return select(found < 0, found, found + begin);
  };
  // At worst, a search compares each word of the needle at each offset.
  constexpr int kMostComparisons = 2 * kPieceBytes;
  const Range offsets{-1, text.facts.range.max};
  if (text.facts.range.max * (needle.facts.range.max / 8 + 1) <= kMostComparisons) {
    context.countPass(text.facts.range.max);
    return {search(from.bits(), text.length - from.bits(), needle.length), offsets};
  }

  // It goes window by window, and looks for no more than the needle's first piece.
  const Value sought = minimum(needle.length, kPieceBytes);
  const Value step = divideUnsigned(emit.constant(kI32, kMostComparisons), (sought >> 3) + 1);
  const Variable begin = emit.variable(from.bits());
  const Variable found = emit.variable(kI32);
  emit.loop([&](Label done) {
    context.poll();
    const Value spare = text.length - begin.get() - needle.length;
    found.set(search(begin.get(), maximum(minimum(spare, step) + sought, 0), sought));
    emit.ifThenElse(
        found.get() < 0,
        [&] {
          emit.jumpIf(spare <= step, done);
          begin.set(begin.get() + step);
        },
        [&] {
          if (needle.facts.range.max <= kPieceBytes) return emit.jump(done);
          SqlValue candidate = needle;
          candidate.bits = text.bits + found.get();
          emit.jumpIf(sought == needle.length, done);
          emit.jumpIf(equalBytes(context, candidate, needle), done);
          begin.set(found.get() + 1);
        });
  });
  return {found.get(), offsets};
}

}  // namespace kiln
