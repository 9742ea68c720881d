#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

struct RegexOptions {
  bool wholeText = false;  ///< Else a match may lie anywhere in the text.
  bool ignoresCase = false;
  bool dotMatchesNewline = false;
  bool isLiteral = false;  ///< No character of the pattern is special.
};

/// A regular expression.
struct RegexNode {
  enum class Kind : uint8_t {
    Sequence,
    Choice,
    Repeat,
    Group,
    Character,
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordBoundary,
    NoWordBoundary,
  };
  /// Code points, as ranges that include both ends.
  using Characters = std::vector<std::pair<uint32_t, uint32_t>>;
  static constexpr int kUnbounded = -1;

  Kind kind = Kind::Sequence;
  std::vector<RegexNode> parts;
  Characters characters;
  int fewest = 0;
  int most = 0;
  bool isLazy = false;
  int group = 0;  ///< Counted from 1.
};

/// Parses RE2's syntax, which is DuckDB's. Gives nothing for a pattern that is wrong, or that has
/// `\C`.
std::optional<RegexNode> parseRegex(std::string_view pattern, const RegexOptions& options);

}  // namespace kiln
