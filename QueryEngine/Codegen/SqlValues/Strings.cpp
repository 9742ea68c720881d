#include "QueryEngine/Codegen/SqlValues/Strings.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/LetterCase.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Bounded offsetWithin(const SqlValue& text, const Value& bits) {
  return {bits, {0, text.facts.range.max}};
}

/// The characters from `begin` up to `end`, counted from 0. Either may lie outside the text.
SqlValue sliceCharacters(ValueContext& context, const SqlValue& text, const Bounded& begin,
                         const Bounded& end) {
  const Bounded first = clamp(begin, 0, byteCount(text));
  const Bounded last = clamp(end, first, byteCount(text));
  SqlValue slice = sliceBytes(text, first, last);
  if (text.facts.ascii) return slice;
  const Bounded firstByte = skipCharacters(context, text, Bounded(text.emitter(), 0), first);
  return sliceBytes(text, firstByte, skipCharacters(context, text, firstByte, byteCount(slice)));
}

/// The same string, known to have at most `characters`.
SqlValue atMost(SqlValue text, const Bounded& characters) {
  const Int128 count = std::max({characters.range().max, -characters.range().min});
  text.facts.range = intersect(text.facts.range, {0, count * (text.facts.ascii ? 1 : 4)});
  return text;
}

/// The place of a position that counts from 1, or backward from -1.
Bounded placeOf(ValueContext& context, const SqlValue& text, const Bounded& position) {
  if (!position.mayBeNegative()) return position - 1;
  return select(position < 0, characterCount(context, text) + position, position - 1);
}

Bounded positionArgument(const FunctionCall& call, size_t position) {
  constexpr Range kSupported{-(Int128{1} << 32), UINT32_MAX};
  return call.checked(call.integer(position), kSupported,
                      "Substring offset or length {} is outside of the supported range",
                      &call[position]);
}

/// A negative length takes the characters before the position.
SqlValue substring(const FunctionCall& call) {
  const Bounded start = placeOf(call.context, call[0], positionArgument(call, 1));
  if (call.args.size() == 2)
    return sliceCharacters(call.context, call[0], start, start + UINT32_MAX);
  const Bounded length = positionArgument(call, 2);
  const Bounded other = start + length;
  if (!length.mayBeNegative())
    return atMost(sliceCharacters(call.context, call[0], start, other), length);
  return atMost(
      sliceCharacters(call.context, call[0], minimum(start, other), maximum(start, other)), length);
}

SqlValue characterAt(const FunctionCall& call) {
  return call.invoke("substring", call.type,
                     {call[0], call[1], Bounded(call.emitter(), 1).typed(TypeId::Int64)});
}

/// A negative count leaves that many out at the other end.
SqlValue left(const FunctionCall& call) {
  const Bounded count = call.integer(1);
  const Bounded zero(call.emitter(), 0);
  if (!count.mayBeNegative()) {
    return atMost(sliceCharacters(call.context, call[0], zero, positionArgument(call, 1)), count);
  }
  call.checked(count, {INT64_MIN, UINT32_MAX},
               "Substring offset or length {} is outside of the supported range", &call[1]);
  return sliceCharacters(call.context, call[0], zero,
                         select(count < 0, characterCount(call.context, call[0]) + count, count));
}

SqlValue right(const FunctionCall& call) {
  const Bounded count = call.integer(1);
  const Bounded all = characterCount(call.context, call[0]);
  return sliceCharacters(call.context, call[0], select(count < 0, -count, all - count), all);
}

SqlValue length(const FunctionCall& call) {
  return characterCount(call.context, call[0]).typed(call.type);
}
SqlValue lengthInBytes(const FunctionCall& call) { return byteCount(call[0]).typed(call.type); }

SqlValue firstCodePoint(const FunctionCall& call) {
  const Value point =
      call.emitter().callRuntime("kiln_first_code_point", kI32, {call[0].bits, call[0].length});
  const Bounded result(point, {-1, call[0].facts.ascii ? 127 : 0x1F'FFFF});
  return (call.name == "ascii" ? maximum(result, 0) : result).typed(call.type);
}

SqlValue changeCase(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const SqlValue& text = call[0];
  const auto ofAscii = [&](const Value& to) {
    const Value firstLetter = emit.constant(kI32, call.name.starts_with('u') ? 'a' : 'A');
    forEachPiece(call.context, text, [&](const Value& at, const Value& size, Label) {
      emit.callRuntime("kiln_flip_case", kVoid, {to + at, text.bits + at, size, firstLetter});
    });
  };
  if (text.facts.ascii) {
    const SqlValue result = allocateString(call, byteCount(text), true);
    ofAscii(result.bits);
    return result;
  }
  // A character of one byte stays so, and a longer one gains at most a byte.
  const Bounded extra =
      (byteCount(text) - characterCount(call.context, text)).within({0, text.facts.range.max});
  SqlValue result = allocateString(call, byteCount(text) + extra, false);
  const Variable written = emit.variable(select(extra == 0, text.length, 0));
  const Variable read = emit.variable(written.get());
  emit.ifThen(extra == 0, [&] { ofAscii(result.bits); });
  emit.whileLoop(
      [&] { return read.get() < text.length; },
      [&] {
        const Value point = emit.callRuntime("kiln_first_code_point", kI32,
                                             {text.bits + read.get(), text.length - read.get()});
        read.set(read.get() + emit.callRuntime("kiln_code_point_bytes", kI32, {point}));
        const Value changed = changeCaseOf(call.context, point, call.name.starts_with('u'));
        written.set(written.get() + emit.callRuntime("kiln_write_code_point", kI32,
                                                     {result.bits + written.get(), changed}));
        pollIfLong(call.context, text.facts.range.max);
      });
  result.length = written.get();
  result.facts.range.min = 0;
  return result;
}

/// How many bytes at one end of `text` are characters of `set`.
Bounded trimmedBytes(ValueContext& context, const SqlValue& text, const SqlValue& set, bool atEnd) {
  Emitter& emit = context.emitter();
  const auto trimUpTo = [&](const Value& done, const Value& enough) {
    return emit.callRuntime(
        atEnd ? "kiln_trim_end" : "kiln_trim_start", kI32,
        {atEnd ? text.bits : text.bits + done, text.length - done, set.bits, set.length, enough});
  };
  const Value none = emit.constant(kI32, 0);
  // Each character is sought in the whole set.
  const Int128 mostSteps = text.facts.range.max * set.facts.range.max;
  if (mostSteps < ValueContext::kBytesPerPoll) {
    context.countPass(mostSteps * kBytewiseCost);
    return offsetWithin(text, trimUpTo(none, text.length));
  }
  const Value enough =
      divideUnsigned(emit.constant(kI32, ValueContext::kBytesPerPoll), set.length + 1) + 1;
  const Variable trimmed = emit.variable(none);
  emit.loop([&](Label done) {
    context.poll();
    const Value more = trimUpTo(trimmed.get(), enough);
    trimmed.set(trimmed.get() + more);
    emit.jumpIf(more < enough, done);
  });
  return offsetWithin(text, trimmed.get());
}

SqlValue trim(const FunctionCall& call) {
  constexpr int kLongestSet = 2048;
  // Unicode's space separators.
  static constexpr std::string_view kSpaces =
      " \u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u202F\u205F"
      "\u3000";
  SqlValue text = call[0];
  const std::string spaces(text.facts.ascii ? " " : kSpaces);
  const SqlValue set =
      call.args.size() == 2 ? call[1] : literalValue(call.context, spaces, TypeId::Varchar);
  call.refuseIf(byteCount(set).isOutside({0, kLongestSet}), "of so many characters");
  if (call.name != "rtrim") {
    text = sliceBytes(text, trimmedBytes(call.context, text, set, false), byteCount(text));
  }
  if (call.name != "ltrim") {
    text = sliceBytes(text, Bounded(call.emitter(), 0),
                      byteCount(text) - trimmedBytes(call.context, text, set, true));
  }
  return text;
}

SqlValue concatenateAll(const FunctionCall& call) { return concatenate(call, call.args); }

SqlValue emptyIf(const Bool& condition, SqlValue text) {
  text.length = select(!condition, text.length, 0);
  text.facts.range.min = 0;
  return text.assumeNotNull();
}

SqlValue concatenateSkippingNulls(const FunctionCall& call) {
  return computeIf(call.live, [&] {
    std::vector<SqlValue> parts;
    parts.reserve(call.args.size());
    for (const SqlValue& arg : call.args)
      parts.push_back(emptyIf(arg.isNull, decode(call.context, arg)));
    return concatenate(call, parts);
  });
}

SqlValue concatenateWithSeparator(const FunctionCall& call) {
  const auto join = [&] {
    const SqlValue separator = decode(call.context, call[0]);
    std::vector<SqlValue> parts;
    Bool isFirst = call.emitter().boolean(true);
    for (size_t i = 1; i < call.args.size(); ++i) {
      if (i > 1) parts.push_back(emptyIf(isFirst | call[i].isNull, separator));
      parts.push_back(emptyIf(call[i].isNull, decode(call.context, call[i])));
      isFirst = isFirst & call[i].isNull;
    }
    return concatenate(call, parts);
  };
  return computeIf(call.live & !call[0].isNull, join).nullIf(call[0].isNull);
}

SqlValue repeat(const FunctionCall& call) {
  const Bounded size = byteCount(call[0]);
  const SqlValue result =
      allocateString(call, size * maximum(call.integer(1), 0), call[0].facts.ascii);
  call.emitter().forRange(call.emitter().constant(kI32, 0), result.length, size.bits(),
                          [&](const Value& at) {
                            copyString(call.context, result.bits + at, call[0]);
                            pollIfLong(call.context, result.facts.range.max);
                          });
  return result;
}

/// Counts bytes, as DuckDB does.
SqlValue editDistance(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  call.refuseIf(byteCount(call[0]).isOutside({0, 1 << 20}), "of over 1 MiB");
  const Value row = allocateWords(call, byteCount(call[0]) + 1);
  emit.forRange(emit.constant(kI32, 0), call[1].length, 1, [&](const Value& i) {
    pollIfLong(call.context, call[0].facts.range.max * call[1].facts.range.max);
    emit.callRuntime(
        "kiln_edit_row", kVoid,
        {row, call[0].bits, call[0].length, emit.load(kI8, call[1].bits + i).toUnsigned(kI32), i});
  });
  const Value last = emit.load(kI32, emit.element(row, kI32, maximum(call[0].length - 1, 0)));
  const Bool isTrivial = (call[0].length == 0) | (call[1].length == 0);
  return SqlValue::integer(call.type, select(isTrivial, call[0].length + call[1].length, last),
                           {0, std::max(call[0].facts.range.max, call[1].facts.range.max)});
}

/// Cuts the text to a number of characters, or fills it up to that.
SqlValue pad(const FunctionCall& call) {
  const Bounded zero(call.emitter(), 0);
  const Bounded wanted = maximum(call.integer(1), 0);
  const SqlValue kept = atMost(sliceCharacters(call.context, call[0], zero, wanted), wanted);
  const Bounded missing = (wanted - characterCount(call.context, kept)).within({0, INT32_MAX});
  call.raiseIf((missing > 0) & (call[2].length == 0),
               concat("Insufficient padding in ", call.name));
  const SqlValue plenty = call.invoke("repeat", call.type, {call[2], missing.typed(TypeId::Int64)});
  const SqlValue filling = atMost(sliceCharacters(call.context, plenty, zero, missing), missing);
  return call.name == "lpad" ? concatenate(call, {filling, kept})
                             : concatenate(call, {kept, filling});
}

}  // namespace

ScalarEmitters stringFunctions() {
  return KILN_EMITTERS(length, lengthInBytes, substring, characterAt, left, right, firstCodePoint,
                       changeCase, trim, concatenateAll, concatenateSkippingNulls,
                       concatenateWithSeparator, repeat, pad, editDistance);
}

SqlValue allocateString(const FunctionCall& call, const Bounded& length, bool ascii) {
  const Bounded size = call.checked(length, {0, INT32_MAX}, "A string cannot be longer than 2 GiB");
  return SqlValue::string(call.context.allocateBytes(size.bits()), size.bits(), size.range().max,
                          ascii);
}

Value allocateWords(const FunctionCall& call, const Bounded& count) {
  const Value start = allocateString(call, count * 4 + 3, false).bits;
  return start + (-start.to(kI64) & 3);
}

SqlValue concatenate(const FunctionCall& call, const std::vector<SqlValue>& parts) {
  if (parts.size() == 1) return parts[0];
  Bounded total(call.emitter(), 0);
  bool ascii = true;
  for (const SqlValue& part : parts) {
    total = total + byteCount(part);
    ascii = ascii && part.facts.ascii;
  }
  const SqlValue result = allocateString(call, total, ascii);
  Value destination = result.bits;
  for (const SqlValue& part : parts) {
    copyString(call.context, destination, part);
    destination = destination + part.length;
  }
  return result;
}

}  // namespace kiln
