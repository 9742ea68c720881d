#include "QueryEngine/Codegen/SqlValues/Regex.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

// A pattern becomes a graph of steps over bytes, and each set of steps that a text can reach a
// state.

namespace kiln {
namespace {

constexpr size_t kMaxRegexSteps = 20'000;
constexpr size_t kMaxStates = 2048;
/// Steps visited in all, which bounds the time that a refusal takes.
constexpr size_t kMaxRegexWork = 20'000'000;

/// What lies on one side of a position in the text.
enum class Neighbour : uint8_t { Nothing, Newline, Word, Other };

Neighbour neighbourOf(int byte) {
  if (byte == '\n') return Neighbour::Newline;
  return byte < 128 && (std::isalnum(byte) != 0 || byte == '_') ? Neighbour::Word
                                                                : Neighbour::Other;
}

class StepGraph {
 public:
  using Kind = RegexNode::Kind;
  /// A Character takes a byte from `low` to `high`, a Choice forks, and the others test a position.
  struct Step {
    Kind kind = Kind::Choice;
    std::vector<uint32_t> next;
    uint8_t low = 0;
    uint8_t high = 0;
  };
  static constexpr uint32_t kMatch = 0;

  std::vector<Step> steps{Step{}};
  bool looksAround = false;

  /// Returns the first of the steps for `node`, which lead on to `next`.
  uint32_t add(const RegexNode& node, uint32_t next) {
    if (steps.size() > kMaxRegexSteps) return next;
    Step fork;
    switch (node.kind) {
      case Kind::Sequence:
        for (const RegexNode& part : std::views::reverse(node.parts)) next = add(part, next);
        return next;
      case Kind::Choice:
        for (const RegexNode& part : node.parts) fork.next.push_back(add(part, next));
        return push(std::move(fork));
      case Kind::Character:
        for (const auto& [first, last] : node.characters) addRange(first, last, next, fork.next);
        return push(std::move(fork));
      case Kind::Repeat:
        return addRepeat(node, next);
      default:
        looksAround = looksAround || (node.kind != Kind::TextStart && node.kind != Kind::TextEnd);
        return push({node.kind, {next}});
    }
  }

 private:
  uint32_t push(Step step) {
    steps.push_back(std::move(step));
    return static_cast<uint32_t>(steps.size() - 1);
  }

  uint32_t addRepeat(const RegexNode& node, uint32_t end) {
    uint32_t next = end;
    if (node.most == RegexNode::kUnbounded) {
      next = push({});
      const uint32_t again = add(node.parts[0], next);
      steps[next].next = {again, end};
    }
    for (int i = node.fewest; i < node.most; ++i) {
      next = push({.next = {add(node.parts[0], next), end}});
    }
    for (int i = 0; i < node.fewest; ++i) next = add(node.parts[0], next);
    return next;
  }

  /// Cuts a range of code points until each byte of their UTF-8 has a range of its own.
  void addRange(uint32_t first, uint32_t last, uint32_t next, std::vector<uint32_t>& entries) {
    const auto cutAfter = [&](uint32_t point) {
      addRange(first, point, next, entries);
      addRange(point + 1, last, next, entries);
    };
    int tail = 0;  // The bytes after the first.
    for (const uint32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
      if (first <= longest && last > longest) return cutAfter(longest);
      tail += first > longest ? 1 : 0;
    }
    for (int i = 1; i <= tail; ++i) {
      const uint32_t low = (1U << 6 * i) - 1;
      if ((first | low) == (last | low)) continue;
      if ((first & low) != 0) return cutAfter(first | low);
      if ((last & low) != low) return cutAfter((last & ~low) - 1);
    }
    for (int i = 0; i <= tail; ++i) {
      const auto byte = [&](uint32_t point) {
        const uint32_t lead = tail == 0 ? 0 : 0xFF80 >> tail;
        return static_cast<uint8_t>(i < tail ? 0x80 | (point >> 6 * i & 0x3F)
                                             : lead | point >> 6 * i);
      };
      next = push({Kind::Character, {next}, byte(first), byte(last)});
    }
    entries.push_back(next);
  }
};

bool holdsBetween(RegexNode::Kind kind, Neighbour before, Neighbour after) {
  using enum RegexNode::Kind;
  const Neighbour side = kind == TextStart || kind == LineStart ? before : after;
  if (kind == TextStart || kind == TextEnd) return side == Neighbour::Nothing;
  if (kind == LineStart || kind == LineEnd) return side <= Neighbour::Newline;
  const bool isBoundary = (before == Neighbour::Word) != (after == Neighbour::Word);
  return kind == Choice || isBoundary == (kind == WordBoundary);
}

class AutomatonBuilder {
 public:
  AutomatonBuilder(const RegexNode& pattern, bool wholeText)
      : entry_(graph_.add(pattern, StepGraph::kMatch)),
        wholeText_(wholeText),
        visited_(graph_.steps.size()) {}

  std::optional<Automaton> build() {
    if (graph_.steps.size() > kMaxRegexSteps) return std::nullopt;
    const std::array<bool, 257> differs = bytesThatDiffer();
    Automaton automaton{.start = numberOf({{entry_}, Neighbour::Nothing}), .accepts = {0, 1}};
    automaton.transitions.resize(256, Automaton::kRejected);
    automaton.transitions.resize(512, Automaton::kAccepted);
    for (size_t i = 0; i < states_.size(); ++i) {
      if (states_.size() > kMaxStates || work_ > kMaxRegexWork) return std::nullopt;
      const State& state = *states_[i];
      automaton.accepts.push_back(reach(state, Neighbour::Nothing).matches ? 1 : 0);
      std::map<Neighbour, Reached> reached;
      uint16_t target = 0;
      for (int byte = 0; byte < 256; ++byte) {
        if (differs.at(byte)) {
          const Neighbour after = graph_.looksAround ? neighbourOf(byte) : Neighbour::Other;
          if (!reached.contains(after)) reached[after] = reach(state, after);
          target = advance(reached[after], byte, after);
        }
        automaton.transitions.push_back(target);
      }
    }
    return automaton;
  }

 private:
  /// The steps to take next, and what came before.
  using State = std::pair<std::vector<uint32_t>, Neighbour>;
  struct Reached {
    std::vector<uint32_t> characters;
    bool matches = false;
  };

  /// Whether each byte may lead elsewhere than the one before it.
  std::array<bool, 257> bytesThatDiffer() const {
    std::array<bool, 257> differs{true};
    for (const StepGraph::Step& step : graph_.steps) {
      if (step.kind == RegexNode::Kind::Character)
        differs.at(step.low) = differs.at(step.high + 1) = true;
    }
    for (int byte = 1; byte < 256 && graph_.looksAround; ++byte) {
      if (neighbourOf(byte) != neighbourOf(byte - 1)) differs.at(byte) = true;
    }
    return differs;
  }

  uint16_t numberOf(State state) {
    const auto [entry, isNew] = numbers_.emplace(std::move(state), states_.size() + 2);
    if (isNew) states_.push_back(&entry->first);
    return entry->second;
  }

  /// Follows every step that takes no byte.
  Reached reach(const State& state, Neighbour after) {
    Reached reached;
    std::vector<uint32_t> pending = state.first;
    for (const size_t visit = ++work_; !pending.empty(); ++work_) {
      const uint32_t index = pending.back();
      pending.pop_back();
      if (std::exchange(visited_[index], visit) == visit) continue;
      const StepGraph::Step& step = graph_.steps[index];
      reached.matches = reached.matches || index == StepGraph::kMatch;
      if (step.kind == RegexNode::Kind::Character) {
        reached.characters.push_back(index);
      } else if (holdsBetween(step.kind, state.second, after)) {
        pending.insert(pending.end(), step.next.begin(), step.next.end());
      }
    }
    return reached;
  }

  uint16_t advance(const Reached& reached, int byte, Neighbour neighbour) {
    if (reached.matches && !wholeText_) return Automaton::kAccepted;
    std::vector<uint32_t> next;
    if (!wholeText_) next.push_back(entry_);
    for (const uint32_t index : reached.characters) {
      const StepGraph::Step& step = graph_.steps[index];
      if (step.low <= byte && byte <= step.high) next.push_back(step.next[0]);
    }
    work_ += reached.characters.size();
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    return next.empty() ? Automaton::kRejected : numberOf({std::move(next), neighbour});
  }

  StepGraph graph_;
  uint32_t entry_;
  bool wholeText_;
  std::vector<size_t> visited_;
  size_t work_ = 0;
  std::map<State, uint16_t> numbers_;
  std::vector<const State*> states_;
};

/// Sends what can no longer match to `kRejected`, so that a run ends there.
void rejectEarly(Automaton& automaton) {
  std::vector<uint8_t> hopeful = automaton.accepts;
  const auto isHopeful = [&](uint16_t state) { return hopeful[state] != 0; };
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t state = hopeful.size(); state-- > 0;) {
      if (hopeful[state] != 0) continue;
      if (std::ranges::any_of(std::span(automaton.transitions).subspan(state * 256, 256),
                              isHopeful)) {
        hopeful[state] = 1;
        changed = true;
      }
    }
  }
  for (uint16_t& target : automaton.transitions) {
    if (!isHopeful(target)) target = Automaton::kRejected;
  }
}

SqlValue matchesRegex(const FunctionCall& call) {
  RegexOptions options{.wholeText = call.name == "regexp_full_match"};
  const std::string letters = call.args.size() > 2 ? call.requireLiteral<std::string>(2) : "";
  for (const char letter : letters) {
    if (letter == 'c' || letter == 'i') {
      options.ignoresCase = letter == 'i';
    } else if (letter == 's' || letter == 'm' || letter == 'n' || letter == 'p') {
      options.dotMatchesNewline = letter == 's';
    } else if (letter == 'l') {
      options.isLiteral = true;
    } else {
      call.unsupported("with these options");
    }
  }
  const auto automaton = compileRegex(call.requireLiteral<std::string>(1), options);
  if (!automaton) call.unsupported("with a pattern that makes no small automaton");
  return SqlValue::boolean(isAccepted(call.context, *automaton, call[0]));
}

}  // namespace

ScalarEmitters regexFunctions() { return KILN_EMITTERS(matchesRegex); }

std::optional<Automaton> compileRegex(std::string_view pattern, const RegexOptions& options) {
  const std::optional<RegexNode> parsed = parseRegex(pattern, options);
  if (!parsed) return std::nullopt;
  std::optional<Automaton> automaton = AutomatonBuilder(*parsed, options.wholeText).build();
  if (automaton) rejectEarly(*automaton);
  return automaton;
}

Bool isAccepted(ValueContext& context, const Automaton& automaton, const SqlValue& text) {
  Emitter& emit = context.emitter();
  const Value transitions = constantArray(context, automaton.transitions);
  const Variable state = emit.variable(context.argument(kI32, automaton.start));
  const auto run = [&](const Value& at, const Value& size, Label) {
    state.set(emit.callRuntime("kiln_run_automaton", kI32,
                               {text.bits + at, size, transitions, state.get()}));
  };
  forEachPiece(context, text, run, kBytewiseCost);
  const Value accepts = constantArray(context, automaton.accepts);
  return emit.loadInvariant(kI8, emit.element(accepts, kI8, state.get())) != 0;
}

}  // namespace kiln
