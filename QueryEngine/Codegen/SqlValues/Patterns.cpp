#include <algorithm>
#include <cctype>

#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Regex.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "QueryEngine/Intrinsics/Like.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Whether `part` is at `offset` in `text`, which is long enough for that.
Bool isAt(ValueContext& context, const SqlValue& text, const Bounded& offset,
          const SqlValue& part) {
  SqlValue there = part;
  there.bits = text.bits + offset.bits();
  return equalBytes(context, there, part);
}

/// Emits `test`, which may give up by jumping to its label.
Bool unlessRejected(Emitter& emit, FunctionRef<Bool(Label reject)> test) {
  const Variable matches = emit.variable(emit.boolean(false));
  emit.block([&](Label reject) { matches.set(test(reject)); });
  return matches.test();
}

SqlValue hasAffix(const FunctionCall& call) {
  const bool atEnd = call.name == "suffix" || call.name == "ends_with";
  return SqlValue::boolean(unlessRejected(call.emitter(), [&](Label reject) {
    const Bounded spare = byteCount(call[0]) - byteCount(call[1]);
    call.emitter().jumpIf(spare < 0, reject);
    return isAt(call.context, call[0], atEnd ? spare : Bounded(call.emitter(), 0), call[1]);
  }));
}

SqlValue hasPrefix(const FunctionCall& call) {
  const auto* prefix = call.literal<std::string>(1);
  if (prefix == nullptr || !call[0].facts.isCoded()) return call.apply(Fact::None, &hasAffix);
  const CodeRange codes = codesStartingWith(*call[0].facts.dictionary, *prefix);
  return SqlValue::boolean(hasCodeIn(call.context, call[0], codes)).nullIf(call[0].isNull);
}

Bounded findFirst(const FunctionCall& call) {
  return findBytes(call.context, call[0], call[1], Bounded(call.emitter(), 0));
}

SqlValue contains(const FunctionCall& call) { return SqlValue::boolean(findFirst(call) >= 0); }

SqlValue position(const FunctionCall& call) {
  const Bounded offset = findFirst(call);
  const SqlValue before = sliceBytes(call[0], Bounded(call.emitter(), 0), maximum(offset, 0));
  return select(offset >= 0, characterCount(call.context, before) + 1, 0).typed(call.type);
}

constexpr int kNoEscape = -1;

int escapeOf(const FunctionCall& call) {
  if (call.args.size() == 2) return kNoEscape;
  const auto& escape = call.requireLiteral<std::string>(2);
  if (escape.empty()) return kNoEscape;
  const auto byte = static_cast<unsigned char>(escape[0]);
  if (escape.size() > 1 || byte == '%' || std::isalpha(byte) != 0)
    call.unsupported("with this escape");
  // DuckDB reports an escape at the end only if a match gets that far.
  if (const auto* pattern = call.literal<std::string>(1)) {
    const size_t trailing = pattern->size() - (pattern->find_last_not_of(escape) + 1);
    if (trailing % 2 != 0) call.unsupported("with a pattern that ends in its escape");
    return byte;
  }
  Emitter& emit = call.emitter();
  const Variable end = emit.variable(call[1].length);
  emit.whileLoop(
      [&] {
        return (end.get() > 0) &
               (emit.load(kI8, call[1].bits + maximum(end.get() - 1, 0)) == escape[0]);
      },
      [&] {
        end.set(end.get() - 1);
        pollIfLong(call.context, call[1].facts.range.max);
      });
  call.refuseIf(((call[1].length - end.get()) & 1) != 0, "with a pattern that ends in its escape");
  return byte;
}

/// The texts between the pattern's % signs; nothing if it has a _.
std::optional<std::vector<std::string>> literalPieces(std::string_view pattern, int escape) {
  std::vector<std::string> pieces(1);
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (static_cast<unsigned char>(pattern[i]) == escape) {
      pieces.back() += pattern[++i];
    } else if (pattern[i] == '_') {
      return std::nullopt;
    } else if (pattern[i] == '%') {
      pieces.emplace_back();
    } else {
      pieces.back() += pattern[i];
    }
  }
  return pieces;
}

/// Tests both ends, and then finds each inner piece as early as it can be.
Bool matchPieces(ValueContext& context, const SqlValue& text,
                 const std::vector<std::string>& pieces) {
  const auto piece = [&](const std::string& bytes) {
    return literalValue(context, bytes, TypeId::Varchar);
  };
  if (pieces.size() == 1) return equalValues(context, text, piece(pieces[0]));
  Emitter& emit = context.emitter();
  return unlessRejected(emit, [&](Label reject) {
    const Bounded zero(emit, 0);
    SqlValue rest = text;
    if (!pieces.front().empty()) {
      const SqlValue prefix = piece(pieces.front());
      emit.jumpIf(rest.length < prefix.length, reject);
      emit.jumpIf(!isAt(context, rest, zero, prefix), reject);
      rest = sliceBytes(rest, byteCount(prefix), byteCount(rest));
    }
    if (!pieces.back().empty()) {
      const SqlValue suffix = piece(pieces.back());
      const Bounded spare = byteCount(rest) - byteCount(suffix);
      emit.jumpIf(spare < 0, reject);
      emit.jumpIf(!isAt(context, rest, spare, suffix), reject);
      rest = sliceBytes(rest, zero, spare);
    }
    Bounded from = zero;
    for (size_t i = 1; i + 1 < pieces.size(); ++i) {
      if (pieces[i].empty()) continue;
      const SqlValue needle = piece(pieces[i]);
      const Bounded found = findBytes(context, rest, needle, from);
      emit.jumpIf(found < 0, reject);
      from = (found + byteCount(needle)).within({0, rest.facts.range.max});
    }
    return emit.boolean(true);
  });
}

Bool matchAnyPattern(const FunctionCall& call, int escape, bool ignoresCase) {
  Emitter& emit = call.emitter();
  const Value state = emit.stackBytes(sizeof(runtime::LikeState));
  for (size_t at = 0; at < sizeof(runtime::LikeState); at += 4)
    emit.store(state + at, emit.constant(kI32, 0));
  const Variable outcome = emit.variable(kI32);
  emit.loop([&](Label done) {
    call.context.poll();
    outcome.set(emit.callRuntime(
        "kiln_like", kI32,
        {call[0].bits, call[0].length, call[1].bits, call[1].length, emit.constant(kI32, escape),
         emit.constant(kI32, ignoresCase ? 1 : 0), state}));
    emit.jumpIf(outcome.get() != runtime::kLikeUnfinished, done);
  });
  return outcome.get() == runtime::kLikeMatches;
}

/// Nothing if it would be too large.
std::optional<Automaton> likeAutomaton(std::string_view pattern, int escape, bool ignoresCase) {
  std::string regex;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool escaped = static_cast<unsigned char>(pattern[i]) == escape;
    const auto byte = static_cast<unsigned char>(pattern[escaped ? ++i : i]);
    if (!escaped && (byte == '%' || byte == '_')) {
      regex += byte == '%' ? ".*" : ".";
    } else if (const int lower = byte | 0x20; ignoresCase && lower >= 'a' && lower <= 'z') {
      // Two characters outside ASCII have a lower case within it.
      const char* other = lower == 'i' ? "\\x{130}" : (lower == 'k' ? "\\x{212A}" : "");
      regex += concat('[', static_cast<char>(lower), static_cast<char>(lower ^ 0x20), other, ']');
    } else {
      regex += concat(byte < 128 && std::isalnum(byte) == 0 ? "\\" : "", static_cast<char>(byte));
    }
  }
  return compileRegex(regex, {.wholeText = true, .dotMatchesNewline = true});
}

SqlValue like(const FunctionCall& call) {
  constexpr size_t kMostPieces = 8;
  const bool negated = call.name.starts_with('!') || call.name.starts_with("not_");
  const bool ignoresCase = call.name.ends_with('*') || call.name.ends_with("ilike_escape");
  const int escape = escapeOf(call);
  if (ignoresCase && !call[1].facts.ascii) {
    FunctionCall lowered = call;
    for (const size_t i : {0, 1})
      lowered.args[i] = call.invoke("lower", TypeId::Varchar, {call[i]});
    const Bool matches = matchAnyPattern(lowered, escape, false);
    return SqlValue::boolean(negated ? !matches : matches);
  }
  const auto* pattern = call.literal<std::string>(1);
  const auto pieces =
      pattern != nullptr && !ignoresCase ? literalPieces(*pattern, escape) : std::nullopt;
  Bool matches;
  if (pieces && pieces->size() <= kMostPieces) {
    matches = matchPieces(call.context, call[0], *pieces);
  } else if (const auto automaton =
                 pattern != nullptr ? likeAutomaton(*pattern, escape, ignoresCase) : std::nullopt) {
    matches = isAccepted(call.context, *automaton, call[0]);
  } else {
    matches = matchAnyPattern(call, escape, ignoresCase);
  }
  return SqlValue::boolean(negated ? !matches : matches);
}

/// Calls `visit` for each stretch of `text` between occurrences of `separator`.
/// An empty separator occurs nowhere.
void forEachField(ValueContext& context, const SqlValue& text, const SqlValue& separator,
                  FunctionRef<void(const SqlValue& field, const Bool& isLast)> visit) {
  Emitter& emit = context.emitter();
  const Variable next = emit.variable(emit.constant(kI32, 0));
  emit.loop([&](Label done) {
    const Bounded begin(next.get(), {0, text.facts.range.max});
    const Bounded found = findBytes(context, text, separator, begin);
    const Bool isLast = (found < 0) | (separator.length == 0);
    visit(sliceBytes(text, begin, select(isLast, byteCount(text), found)), isLast);
    emit.jumpIf(isLast, done);
    next.set(found.bits() + separator.length);
    pollIfLong(context, text.facts.range.max);
  });
}

Bounded countSeparators(const FunctionCall& call) {
  const Variable count = call.emitter().variable(call.emitter().constant(kI32, -1));
  forEachField(call.context, call[0], call[1],
               [&](const SqlValue&, const Bool&) { count.set(count.get() + 1); });
  return {count.get(), {0, call[0].facts.range.max}};
}

SqlValue replace(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const Bounded growth = countSeparators(call) * (byteCount(call[2]) - byteCount(call[1]));
  const SqlValue result =
      allocateString(call, (byteCount(call[0]) + growth).within({0, kInt128Max}),
                     call[0].facts.ascii && call[2].facts.ascii);
  const Variable destination = emit.variable(result.bits);
  const auto append = [&](const SqlValue& part) {
    copyString(call.context, destination.get(), part);
    destination.set(destination.get() + part.length);
  };
  forEachField(call.context, call[0], call[1], [&](const SqlValue& field, const Bool& isLast) {
    append(field);
    emit.ifThen(!isLast, [&] { append(call[2]); });
  });
  return result;
}

/// With an empty separator each character is a field, and the empty string has one.
SqlValue characterField(const FunctionCall& call) {
  const Bounded count = maximum(characterCount(call.context, call[0]), 1);
  const Bounded wanted = select(call.integer(2) < 0, call.integer(2) + count + 1, call.integer(2));
  const SqlValue first = clamp(wanted, 1, INT32_MAX).typed(TypeId::Int64);
  const SqlValue one = Bounded(call.emitter(), 1).typed(TypeId::Int64);
  return call.invoke("substring", TypeId::Varchar, {call[0], first, one})
      .nullIf((wanted < 1) | (wanted > count));
}

/// `string_split(text, separator)[position]`: NULL if there is no such field.
SqlValue fieldAt(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  MergedValue result(call.context);
  emit.block([&](Label end) {
    const Bool hasNoSeparator = byteCount(call[1]).isOutside({1, INT32_MAX});
    if (!hasNoSeparator.isAlways(false)) {
      emit.block([&](Label otherwise) {
        emit.jumpIf(!hasNoSeparator, otherwise);
        result.assign(characterField(call));
        emit.jump(end);
      });
    }
    Bounded wanted = call.integer(2);
    if (wanted.mayBeNegative())
      wanted = select(wanted < 0, wanted + countSeparators(call) + 2, wanted);
    const Variable remaining = emit.variable(clamp(wanted, 0, INT32_MAX).bits());
    forEachField(call.context, call[0], call[1], [&](const SqlValue& field, const Bool&) {
      remaining.set(remaining.get() - 1);
      emit.ifThen(remaining.get() == 0, [&] {
        result.assign(field);
        emit.jump(end);
      });
    });
    result.assign(SqlValue::null(emit, call.type));
  });
  return result.result();
}

}  // namespace

ScalarEmitters patternFunctions() {
  return KILN_EMITTERS(hasPrefix, hasAffix, contains, position, like, replace, fieldAt);
}

}  // namespace kiln
