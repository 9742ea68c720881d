// The functions that need to know where a regular expression matches.

#include "QueryEngine/Intrinsics/Captures.h"

#include <numeric>

#include "QueryEngine/Codegen/SqlValues/CaptureAutomaton.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/Regex.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"

namespace kiln {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): groups nest to a limited depth.
int groupsIn(const RegexNode& node) {
  int last = node.group;
  for (const RegexNode& part : node.parts) last = std::max(last, groupsIn(part));
  return last;
}

/// Searches for the pattern that is a call's second argument.
class Matcher {
 public:
  /// @param groups  Those whose places are wanted; 0 is the whole match.
  Matcher(const FunctionCall& call, std::string_view letters, std::vector<int> groups)
      : context_(call.context),
        emit_(call.emitter()),
        groups_(std::move(groups)),
        registers_(emit_.stackBytes(sizeof(int32_t) * runtime::kCaptureRegisters)) {
    const auto pattern =
        parseRegex(call.requireLiteral<std::string>(1), regexOptions(call, letters));
    if (pattern && std::ranges::max(groups_) > groupsIn(*pattern))
      call.unsupported("with a group that its pattern lacks");
    auto automaton = pattern ? compileCaptures(*pattern, groups_) : std::nullopt;
    if (!automaton) call.unsupported("with a pattern that makes no small automaton");
    automaton_ = std::move(*automaton);
  }

  /// Whether there is a match at or after an offset. What follows is of that match.
  Bool find(const SqlValue& text, const Bounded& from) {
    text_ = text;
    const Value before = emit_.load(kI8, text.bits + maximum(from - 1, 0).bits()).toUnsigned(kI32);
    const Value start = emit_.element(constantArray(context_, automaton_.starts), kI32,
                                      select(from > 0, before, 256));
    const Variable transition = emit_.variable(emit_.loadInvariant(kI32, start));
    const auto run = [&](const Value& at, const Value& size, Label done) {
      const Value begin = from.bits() + at;
      transition.set(emit_.callRuntime(
          "kiln_run_captures", kI32,
          {text.bits, begin, begin + size, (size < ValueContext::kBytesPerPoll).toUnsigned(kI32),
           constantArray(context_, automaton_.classes),
           constantArray(context_, automaton_.transitions),
           constantArray(context_, automaton_.kept), registers_, transition.get()}));
      emit_.jumpIf(transition.get() < 0, done);
    };
    forEachPiece(context_, sliceBytes(text, from, byteCount(text)), run, kBytewiseCost);
    const Value state = divideUnsigned(transition.get() & ((1 << runtime::kStateBits) - 1),
                                       context_.argument(kI32, automaton_.stateEntries));
    outcome_ = constantArray(context_, automaton_.outcomes) + state * (1 + 2 * groups_.size());
    return emit_.loadInvariant(kI8, outcome_) == 0;
  }

  /// Both are 0 for a group that took no part, or where there is no match.
  Bounded begin(int group) const { return place(group, 0); }
  Bounded end(int group) const { return place(group, 1); }
  Bool tookPart(int group) const { return registerOf(group, 1) >= 0; }
  SqlValue text(int group) const { return sliceBytes(text_, begin(group), end(group)); }

 private:
  Value registerOf(int group, int edge) const {
    return emit_.loadInvariant(
        kI8, outcome_ + (1 + 2 * (std::ranges::find(groups_, group) - groups_.begin()) + edge));
  }

  Bounded place(int group, int edge) const {
    const Value index = registerOf(group, edge);
    return {
        select(index >= 0, emit_.load(kI32, emit_.element(registers_, kI32, maximum(index, 0))), 0),
        {0, text_.facts.range.max}};
  }

  ValueContext& context_;
  Emitter& emit_;
  std::vector<int> groups_;
  Value registers_;
  CaptureAutomaton automaton_;
  SqlValue text_;
  Value outcome_;
};

std::string lettersAt(const FunctionCall& call, size_t position) {
  return call.args.size() > position ? call.requireLiteral<std::string>(position) : "";
}

int groupOf(const FunctionCall& call) {
  const Int128 group = call.args.size() > 2 ? call.requireLiteral<Int128>(2) : 0;
  if (group < 0) call.unsupported("with a negative group");
  return static_cast<int>(group);
}

SqlValue extractMatch(const FunctionCall& call) {
  const bool makesStruct = call.type.id() == TypeId::Struct;
  std::vector<int> groups(makesStruct ? call.type.members().size() : 1);
  std::iota(groups.begin(), groups.end(), makesStruct ? 1 : groupOf(call));
  Matcher matcher(call, lettersAt(call, 3), groups);
  matcher.find(call[0], Bounded(call.emitter(), 0));
  if (!makesStruct) return matcher.text(groups[0]);
  std::vector<SqlValue> members;
  members.reserve(groups.size());
  for (const int group : groups)
    members.push_back(call.ofType(matcher.text(group), call.type.itemType(members.size())));
  return packItems(call, members, call.type);
}

/// One past the end, from the end.
Bounded afterCharacter(const FunctionCall& call, const SqlValue& text, const Bounded& at) {
  return maximum(skipCharacters(call.context, text, at, Bounded(call.emitter(), 1)), at + 1);
}

SqlValue extractAllMatches(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const SqlValue& text = call[0];
  const int group = groupOf(call);
  Matcher matcher(call, lettersAt(call, 3), group == 0 ? std::vector{0} : std::vector{0, group});
  GrowingString list(call, byteCount(text) + 16);
  const Variable next = emit.variable(emit.constant(kI32, 0));
  emit.loop([&](Label done) {
    const Bounded from(next.get(), {0, text.facts.range.max});
    emit.jumpIf(!matcher.find(text, from), done);
    list.appendItem(
        call.ofType(matcher.text(group).nullIf(!matcher.tookPart(group)), call.type.element()));
    next.set(matcher.end(0).bits());
    emit.ifThen(matcher.end(0) == from,
                [&] { next.set(afterCharacter(call, text, from).as(kI32)); });
    emit.jumpIf(!lessEqualUnsigned(next.get(), text.length), done);
    call.context.poll();
  });
  return list.value(call.type, text.facts.range.max * 6 + 1);
}

/// The text that takes a match's place, in which \1 is a group.
class Replacement {
 public:
  explicit Replacement(const FunctionCall& call) : call_(call) {
    const auto& text = call.requireLiteral<std::string>(2);
    for (size_t i = 0; i < text.size(); ++i) {
      const bool isEscaped = text[i] == '\\';
      if (isEscaped) ++i;
      if (isEscaped && text[i] != '\\') {
        const int group = text[i] - '0';
        if (group < 0 || group > 9) call.unsupported("with this replacement");
        parts_.emplace_back(group);
        if (std::ranges::count(groups, group) == 0) groups.push_back(group);
        continue;
      }
      if (parts_.empty() || parts_.back().index() == 0) parts_.emplace_back(std::string());
      std::get<std::string>(parts_.back()) += text[i];
    }
  }

  std::vector<SqlValue> parts(const Matcher& match) const {
    std::vector<SqlValue> values;
    for (const auto& part : parts_) {
      values.push_back(part.index() == 0 ? match.text(std::get<int>(part))
                                         : literalValue(call_.context, std::get<std::string>(part),
                                                        TypeId::Varchar));
    }
    return values;
  }

  std::vector<int> groups{0};

 private:
  const FunctionCall& call_;
  std::vector<std::variant<int, std::string>> parts_;
};

SqlValue replaceFirst(const FunctionCall& call, Matcher& matcher, const Replacement& replacement) {
  Emitter& emit = call.emitter();
  const SqlValue& text = call[0];
  MergedValue result(call.context);
  emit.block([&](Label done) {
    const auto giveIf = [&](const Bool& condition, const SqlValue& value) {
      emit.ifThen(condition, [&] {
        result.assign(value);
        emit.jump(done);
      });
    };
    giveIf(!matcher.find(text, Bounded(emit, 0)), text);
    std::vector<SqlValue> parts = replacement.parts(matcher);
    if (parts.size() == 1) giveIf(matcher.text(0).length == text.length, parts[0]);
    parts.insert(parts.begin(), sliceBytes(text, Bounded(emit, 0), matcher.begin(0)));
    parts.push_back(sliceBytes(text, matcher.end(0), byteCount(text)));
    result.assign(concatenate(call, parts));
  });
  return result.result();
}

/// An empty match right after another is passed over.
SqlValue replaceAll(const FunctionCall& call, Matcher& matcher, const Replacement& replacement) {
  Emitter& emit = call.emitter();
  const SqlValue& text = call[0];
  const Range offsets{0, text.facts.range.max};
  GrowingString result(call, byteCount(text) + 16);
  const Variable next = emit.variable(emit.constant(kI32, 0));
  const Variable lastEnd = emit.variable(emit.constant(kI32, -1));
  Int128 growth = 0;
  emit.loop([&](Label done) {
    const Bounded from(next.get(), offsets);
    emit.jumpIf(!matcher.find(text, from), done);
    call.context.poll();
    emit.ifThenElse(
        matcher.end(0).bits() == lastEnd.get(),
        [&] {
          emit.jumpIf(from == byteCount(text), done);
          next.set(afterCharacter(call, text, from).as(kI32));
        },
        [&] {
          const Bounded copied(maximum(lastEnd.get(), 0), offsets);
          result.append(sliceBytes(text, copied, matcher.begin(0)));
          for (const SqlValue& part : replacement.parts(matcher)) {
            result.append(part);
            growth += part.constant ? part.facts.range.max : 1;
          }
          next.set(matcher.end(0).bits());
          lastEnd.set(next.get());
        });
  });
  result.append(sliceBytes(text, Bounded(maximum(lastEnd.get(), 0), offsets), byteCount(text)));
  return result.value(call.type, (offsets.max + 1) * (growth + 1));
}

SqlValue replaceMatches(const FunctionCall& call) {
  std::string letters = lettersAt(call, 3);
  const bool isGlobal = std::erase(letters, 'g') != 0;
  const Replacement replacement(call);
  Matcher matcher(call, letters, replacement.groups);
  return (isGlobal ? replaceAll : replaceFirst)(call, matcher, replacement);
}

/// `findIn` gives the start and the end of the first separator, or jumps to its label. One of no
/// bytes at the very start is taken to be after the first character.
SqlValue split(const FunctionCall& call, const SqlValue& text,
               FunctionRef<std::pair<Bounded, Bounded>(const SqlValue&, Label)> findIn) {
  Emitter& emit = call.emitter();
  const Bounded zero(emit, 0);
  GrowingString list(call, byteCount(text) + 16);
  const Variable next = emit.variable(emit.constant(kI32, 0));
  const auto rest = [&] {
    return sliceBytes(text, Bounded(next.get(), {0, text.facts.range.max}), byteCount(text));
  };
  emit.loop([&](Label done) {
    const SqlValue left = rest();
    emit.jumpIf(left.length == 0, done);
    pollIfLong(call.context, text.facts.range.max);
    const auto [begin, end] = findIn(left, done);
    const Variable skipped = emit.variable(zero.bits());
    emit.ifThen(end == 0, [&] {
      skipped.set(afterCharacter(call, left, zero).as(kI32));
      emit.jumpIf(skipped.get() == left.length, done);
    });
    list.appendItem(
        sliceBytes(left, zero, Bounded(begin.bits() + skipped.get(), {0, text.facts.range.max})));
    next.set(next.get() + end.bits() + skipped.get());
  });
  list.appendItem(rest());
  return call.ofType(list.value(Type::list(TypeId::Varchar), text.facts.range.max * 2 + 5),
                     call.type);
}

/// A NULL separator occurs nowhere.
SqlValue splitFields(const FunctionCall& call) {
  const auto fields = [&] {
    const SqlValue separator = decode(call.context, call[1]);
    return split(
        call, decode(call.context, call[0]).assumeNotNull(), [&](const SqlValue& text, Label none) {
          call.emitter().jumpIf(separator.isNull, none);
          const Bounded found =
              findBytes(call.context, text, separator.assumeNotNull(), Bounded(call.emitter(), 0));
          call.emitter().jumpIf(found < 0, none);
          return std::pair(found, (found + byteCount(separator)).within({0, text.facts.range.max}));
        });
  };
  return computeIf(call.live & !call[0].isNull, fields).nullIf(call[0].isNull);
}

SqlValue splitAtMatches(const FunctionCall& call) {
  Matcher matcher(call, lettersAt(call, 2), {0});
  return call.apply(Fact::None, [&](const FunctionCall& strict) {
    return split(strict, strict[0], [&](const SqlValue& text, Label none) {
      call.emitter().jumpIf(!matcher.find(text, Bounded(call.emitter(), 0)), none);
      return std::pair(matcher.begin(0), matcher.end(0));
    });
  });
}

}  // namespace

ScalarEmitters captureFunctions() {
  return KILN_EMITTERS(extractMatch, extractAllMatches, replaceMatches, splitFields,
                       splitAtMatches);
}

}  // namespace kiln
