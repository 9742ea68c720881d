#include "QueryEngine/Codegen/SqlValues/Regex.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

// Each set of a pattern's steps that a text can reach becomes a state.
#include "QueryEngine/Codegen/SqlValues/RegexSteps.h"

namespace kiln {
namespace {

constexpr size_t kMaxStates = 2048;

class AutomatonBuilder {
 public:
  AutomatonBuilder(const RegexNode& pattern, bool wholeText)
      : entry_(graph_.add(pattern, StepGraph::kMatch)),
        wholeText_(wholeText),
        visited_(graph_.steps.size()) {}

  std::optional<Automaton> build() {
    if (graph_.steps.size() > kMaxRegexSteps) return std::nullopt;
    const std::array<bool, 257> differs = graph_.bytesThatDiffer();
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
          const Neighbour after = graph_.neighbourOf(byte);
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
  const RegexOptions options =
      regexOptions(call, call.args.size() > 2 ? call.requireLiteral<std::string>(2) : "");
  const auto automaton = compileRegex(call.requireLiteral<std::string>(1), options);
  if (!automaton) call.unsupported("with a pattern that makes no small automaton");
  return SqlValue::boolean(isAccepted(call.context, *automaton, call[0]));
}

}  // namespace

ScalarEmitters regexFunctions() { return KILN_EMITTERS(matchesRegex); }

RegexOptions regexOptions(const FunctionCall& call, std::string_view letters) {
  RegexOptions options{.wholeText = call.name == "regexp_full_match"};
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
  return options;
}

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
