#include "QueryEngine/Codegen/SqlValues/CaptureAutomaton.h"

#include <algorithm>
#include <bit>
#include <map>

#include "QueryEngine/Codegen/SqlValues/RegexSteps.h"
#include "QueryEngine/Intrinsics/Captures.h"

namespace kiln {
namespace {

using Kind = RegexNode::Kind;

// NOLINTBEGIN(misc-no-recursion): groups nest to a limited depth.

bool canBeEmpty(const RegexNode& node) {
  if (node.kind == Kind::Choice) return std::ranges::any_of(node.parts, canBeEmpty);
  if (node.kind == Kind::Repeat && node.fewest == 0) return true;
  return node.kind != Kind::Character && std::ranges::all_of(node.parts, canBeEmpty);
}

/// Which groups RE2 then reports depends on how it has rewritten the pattern.
bool repeatsNothing(const RegexNode& node) {
  return (node.kind == Kind::Repeat && node.most != 1 && canBeEmpty(node.parts[0])) ||
         std::ranges::any_of(node.parts, repeatsNothing);
}

// NOLINTEND(misc-no-recursion)

class CaptureBuilder {
 public:
  CaptureBuilder(const RegexNode& pattern, const std::vector<int>& groups)
      : groups_(groups),
        entry_{graph_.add({.kind = Kind::Group, .parts = {pattern}}, StepGraph::kMatch),
               Places(2 * groups.size(), kUnset)},
        visited_(graph_.steps.size()) {}

  std::optional<CaptureAutomaton> build() {
    if (graph_.steps.size() > kMaxRegexSteps || !listClasses()) return std::nullopt;
    isAnchored_ = !startsAfterAByte();
    for (int byte = 0; byte <= 256; ++byte) {
      const bool searches = byte == 256 || !isAnchored_;
      result_.starts.push_back(
          entryOf({.before = byte == 256 ? Neighbour::Nothing : graph_.neighbourOf(byte),
                   .searches = searches}));
    }
    for (size_t i = 0; i < states_.size(); ++i) {
      if (states_.size() * bytes_.size() > kMostEntries || work_ > kMaxRegexWork || isTooWide_)
        return std::nullopt;
      addRow(*states_[i]);
    }
    return isTooWide_ ? std::nullopt : std::optional(std::move(result_));
  }

 private:
  static constexpr size_t kMostEntries = 1 << 18;
  static constexpr int8_t kUnset = CaptureAutomaton::kUnset;
  static constexpr int8_t kHere = runtime::kCaptureRegisters;
  static constexpr int kEnd = -1;

  /// The register with each end of each group.
  using Places = std::vector<int8_t>;
  /// One way for the pattern to go on: its next step, and what it has noted.
  using Way = std::pair<uint32_t, Places>;

  struct State {
    std::vector<Way> ways;        ///< The preferred one first.
    std::optional<Places> match;  ///< The best so far, to which all of `ways` are preferred.
    Neighbour before = Neighbour::Other;
    bool searches = false;  ///< A match may also start here.

    bool ends() const { return ways.empty() && !searches; }
    auto operator<=>(const State&) const = default;
  };

  bool listClasses() {
    const std::array<bool, 257> differs = graph_.bytesThatDiffer();
    for (int byte = 0; byte < 256; ++byte) {
      if (differs.at(byte)) bytes_.push_back(byte);
      result_.classes.push_back(static_cast<uint8_t>(bytes_.size() - 1));
    }
    result_.stateEntries = static_cast<uint32_t>(bytes_.size());
    return bytes_.size() <= 256;
  }

  bool startsAfterAByte() {
    using enum Neighbour;
    for (const Neighbour before : {Newline, Word, Other}) {
      for (const Neighbour after : {Nothing, Newline, Word, Other}) {
        const State reached = reach({.before = before, .searches = true}, after);
        if (!reached.ways.empty() || reached.match) return true;
      }
    }
    return false;
  }

  uint32_t entryOf(State state) {
    if (state.ends()) state.before = Neighbour::Other;
    const auto [known, isNew] = numbers_.emplace(std::move(state), states_.size());
    if (isNew) states_.push_back(&known->first);
    return known->second * result_.stateEntries | (known->first.ends() ? runtime::kEndsSearch : 0);
  }

  /// Follows every step that takes no byte, in the order of preference, up to a match.
  State reach(const State& state, Neighbour after) {
    State reached{.match = state.match, .searches = state.searches && !isAnchored_};
    std::vector<Way> pending;
    if (state.searches) pending.push_back(entry_);
    pending.insert(pending.end(), state.ways.rbegin(), state.ways.rend());
    for (const size_t visit = ++work_; !pending.empty(); work_ += 8) {
      auto [index, places] = std::move(pending.back());
      pending.pop_back();
      if (std::exchange(visited_[index], visit) == visit) continue;
      if (index == StepGraph::kMatch) return {std::move(reached.ways), std::move(places)};
      const StepGraph::Step& step = graph_.steps[index];
      if (step.kind == Kind::Character) {
        reached.ways.emplace_back(index, std::move(places));
      } else if (holdsBetween(step.kind, state.before, after)) {
        const size_t group = std::ranges::find(groups_, step.edge / 2) - groups_.begin();
        if (step.kind == Kind::Group && group < groups_.size())
          places[2 * group + step.edge % 2] = kHere;
        for (size_t i = step.next.size(); i-- > 0;) pending.emplace_back(step.next[i], places);
      }
    }
    return reached;
  }

  void addRow(const State& state) {
    std::map<Neighbour, State> reached;
    for (const int byte : bytes_) {
      const Neighbour after = byte == kEnd ? Neighbour::Nothing : graph_.neighbourOf(byte);
      if (!reached.contains(after)) reached[after] = reach(state, after);
      const State& from = reached[after];
      State next{.match = from.match, .before = after, .searches = from.searches && byte != kEnd};
      for (const auto& [index, places] : from.ways) {
        const StepGraph::Step& step = graph_.steps[index];
        if (byte >= step.low && byte <= step.high &&
            std::ranges::count(next.ways, step.next[0], &Way::first) == 0) {
          next.ways.emplace_back(step.next[0], places);
        }
      }
      work_ += from.ways.size();
      addTransition(std::move(next));
    }
    result_.outcomes.push_back(state.match ? int8_t{0} : kUnset);
    std::ranges::copy(state.match.value_or(entry_.second), std::back_inserter(result_.outcomes));
  }

  /// Closes the gaps among the registers that are still in use.
  void addTransition(State next) {
    const auto forEachPlace = [&](const auto& visit) {
      for (Way& way : next.ways) std::ranges::for_each(way.second, visit);
      if (next.match) std::ranges::for_each(*next.match, visit);
    };
    uint64_t used = 0;
    forEachPlace([&](int8_t place) { used |= place == kUnset ? 0 : uint64_t{1} << place; });
    const auto kept = static_cast<uint32_t>(used);
    isTooWide_ |= std::popcount(kept) >= runtime::kCaptureRegisters - 1;
    forEachPlace([&](int8_t& place) {
      if (place != kUnset)
        place = static_cast<int8_t>(std::popcount(used & ((uint64_t{1} << place) - 1)));
    });
    result_.kept.push_back(kept);
    result_.transitions.push_back(entryOf(std::move(next)) |
                                  std::popcount(kept) << runtime::kStateBits |
                                  ((kept & (kept + 1)) != 0 ? runtime::kDropsRegisters : 0));
  }

  const std::vector<int>& groups_;
  StepGraph graph_;
  Way entry_;
  std::vector<size_t> visited_;
  std::vector<int> bytes_{kEnd};  ///< One of each class.
  size_t work_ = 0;
  bool isAnchored_ = false;
  bool isTooWide_ = false;
  std::map<State, uint32_t> numbers_;
  std::vector<const State*> states_;
  CaptureAutomaton result_;
};

}  // namespace

std::optional<CaptureAutomaton> compileCaptures(const RegexNode& pattern,
                                                const std::vector<int>& groups) {
  return repeatsNothing(pattern) ? std::nullopt : CaptureBuilder(pattern, groups).build();
}

}  // namespace kiln
