#pragma once

// A pattern as a graph of steps over bytes, from which automata are made.

#include <array>
#include <cctype>
#include <map>
#include <ranges>

#include "QueryEngine/Codegen/SqlValues/RegexSyntax.h"

namespace kiln {

// NOLINTBEGIN(misc-no-recursion): groups nest to a limited depth.

inline constexpr size_t kMaxRegexSteps = 20'000;
/// Steps visited in all, which bounds the time that a refusal takes.
inline constexpr size_t kMaxRegexWork = 20'000'000;

/// What lies on one side of a position in the text.
enum class Neighbour : uint8_t { Nothing, Newline, Word, Other };

class StepGraph {
 public:
  using Kind = RegexNode::Kind;
  /// A Character takes a byte from `low` to `high`, a Choice forks with its preferred way first, a
  /// Group notes a position, and the others test one.
  struct Step {
    Kind kind = Kind::Choice;
    std::vector<uint32_t> next;
    uint8_t low = 0;
    uint8_t high = 0;
    int edge = 0;  ///< Twice the group's number, and one more at its end.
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
      case Kind::Character: {
        std::vector<ByteRanges> spellings;
        for (const auto& [first, last] : node.characters) spell(first, last, spellings);
        return addSpellings(spellings, next);
      }
      case Kind::Repeat:
        return addRepeat(node, next);
      case Kind::Group:
        next = add(node.parts[0],
                   push({.kind = Kind::Group, .next = {next}, .edge = 2 * node.group + 1}));
        return push({.kind = Kind::Group, .next = {next}, .edge = 2 * node.group});
      default:
        looksAround = looksAround || (node.kind != Kind::TextStart && node.kind != Kind::TextEnd);
        return push({node.kind, {next}});
    }
  }

  Neighbour neighbourOf(int byte) const {
    if (!looksAround) return Neighbour::Other;
    if (byte == '\n') return Neighbour::Newline;
    return byte < 128 && (std::isalnum(byte) != 0 || byte == '_') ? Neighbour::Word
                                                                  : Neighbour::Other;
  }

  /// Whether each byte may lead elsewhere than the one before it.
  std::array<bool, 257> bytesThatDiffer() const {
    std::array<bool, 257> differs{true};
    for (const StepGraph::Step& step : steps) {
      if (step.kind == RegexNode::Kind::Character)
        differs.at(step.low) = differs.at(step.high + 1) = true;
    }
    for (int byte = 1; byte < 256; ++byte) {
      if (neighbourOf(byte) != neighbourOf(byte - 1)) differs.at(byte) = true;
    }
    return differs;
  }

 private:
  /// For each byte of some characters, its least and its greatest value.
  using ByteRanges = std::vector<std::pair<uint8_t, uint8_t>>;

  uint32_t push(Step step) {
    steps.push_back(std::move(step));
    return static_cast<uint32_t>(steps.size() - 1);
  }

  uint32_t addRepeat(const RegexNode& node, uint32_t end) {
    const auto ways = [&](uint32_t again) {
      return node.isLazy ? std::vector{end, again} : std::vector{again, end};
    };
    uint32_t next = end;
    if (node.most == RegexNode::kUnbounded) {
      next = push({});
      const uint32_t again = add(node.parts[0], next);
      steps[next].next = ways(again);
    }
    for (int i = node.fewest; i < node.most; ++i) {
      next = push({.next = ways(add(node.parts[0], next))});
    }
    for (int i = 0; i < node.fewest; ++i) next = add(node.parts[0], next);
    return next;
  }

  /// Those that begin alike share their first steps, which keeps a Unicode class small.
  uint32_t addSpellings(const std::vector<ByteRanges>& spellings, uint32_t next) {
    std::map<ByteRanges::value_type, std::vector<ByteRanges>> tails;
    for (const ByteRanges& bytes : spellings) {
      if (bytes.empty()) return next;
      tails[bytes[0]].emplace_back(bytes.begin() + 1, bytes.end());
    }
    Step fork;
    for (const auto& [first, rest] : tails) {
      fork.next.push_back(
          push({Kind::Character, {addSpellings(rest, next)}, first.first, first.second}));
    }
    return push(std::move(fork));
  }

  /// Cuts a range of code points until each byte of their UTF-8 has a range of its own.
  static void spell(uint32_t first, uint32_t last, std::vector<ByteRanges>& spellings) {
    const auto cutAfter = [&](uint32_t point) {
      spell(first, point, spellings);
      spell(point + 1, last, spellings);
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
    ByteRanges& bytes = spellings.emplace_back();
    for (int i = tail; i >= 0; --i) {
      const auto byte = [&](uint32_t point) {
        const uint32_t lead = tail == 0 ? 0 : 0xFF80 >> tail;
        return static_cast<uint8_t>(i < tail ? 0x80 | (point >> 6 * i & 0x3F)
                                             : lead | point >> 6 * i);
      };
      bytes.emplace_back(byte(first), byte(last));
    }
  }
};

inline bool holdsBetween(RegexNode::Kind kind, Neighbour before, Neighbour after) {
  using enum RegexNode::Kind;
  const Neighbour side = kind == TextStart || kind == LineStart ? before : after;
  if (kind == TextStart || kind == TextEnd) return side == Neighbour::Nothing;
  if (kind == LineStart || kind == LineEnd) return side <= Neighbour::Newline;
  const bool isBoundary = (before == Neighbour::Word) != (after == Neighbour::Word);
  return kind == Choice || kind == Group || isBoundary == (kind == WordBoundary);
}

// NOLINTEND(misc-no-recursion)

}  // namespace kiln
