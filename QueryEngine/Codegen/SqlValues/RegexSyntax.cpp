#include "QueryEngine/Codegen/SqlValues/RegexSyntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <map>
#include <set>
#include <stdexcept>

#include "QueryEngine/Codegen/SqlValues/LetterCase.h"

namespace kiln {
namespace {

using Characters = RegexNode::Characters;
using RegexKind = RegexNode::Kind;

constexpr uint32_t kLastCodePoint = 0x10FFFF;
constexpr int kMaxRepeats = 1000;  ///< RE2's limit, for nested counts together too.
constexpr int kMaxGroupDepth = 50;

struct RegexRefused : std::exception {};

void requireOfRegex(bool condition) {
  if (!condition) throw RegexRefused();
}

Characters complement(Characters characters) {
  std::ranges::sort(characters);
  Characters others;
  uint32_t next = 0;
  for (const auto& [first, last] : characters) {
    if (first > next) others.emplace_back(next, first - 1);
    next = std::max(next, last + 1);
  }
  if (next <= kLastCodePoint) others.emplace_back(next, kLastCodePoint);
  return others;
}

/// `name` is a letter of Perl's, or a word of POSIX's. Each two bytes of a class are a range.
Characters namedClass(std::string_view name) {
  using namespace std::string_view_literals;
  static const std::map<std::string_view, std::string_view> kClasses{
      {"d", "09"},           {"s", "\t\n\f\r  "},
      {"w", "09AZ__az"},     {"alnum", "09AZaz"},
      {"alpha", "AZaz"},     {"ascii", "\0\x7F"sv},
      {"blank", "\t\t  "},   {"cntrl", "\0\x1F\x7F\x7F"sv},
      {"digit", "09"},       {"graph", "!~"},
      {"lower", "az"},       {"print", " ~"},
      {"punct", "!/:@[`{~"}, {"space", "\t\r  "},
      {"upper", "AZ"},       {"word", "09AZ__az"},
      {"xdigit", "09AFaf"}};
  const auto found = kClasses.find(name);
  requireOfRegex(found != kClasses.end());
  Characters characters;
  for (size_t i = 0; i < found->second.size(); i += 2) {
    characters.emplace_back(found->second[i], found->second[i + 1]);
  }
  return characters;
}

/// The greatest product of nested counts.
int repeatsIn(const RegexNode& node) {
  int inner = 1;
  for (const RegexNode& part : node.parts) inner = std::max(inner, repeatsIn(part));
  return inner * std::max({node.fewest, node.most, 1});
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, const RegexOptions& options)
      : rest_(pattern), flags_{options.ignoresCase, options.dotMatchesNewline} {}

  RegexNode literalText() {
    RegexNode sequence;
    while (!rest_.empty()) sequence.parts.push_back(single(codePoint()));
    return sequence;
  }

  RegexNode wholePattern() {
    RegexNode node = choice();
    requireOfRegex(rest_.empty());
    return node;
  }

 private:
  struct Flags {
    bool ignoresCase = false;
    bool dotMatchesNewline = false;
    bool multiLine = false;
    bool isUngreedy = false;
  };

  bool sees(std::string_view anyOf) const {
    return !rest_.empty() && anyOf.find(rest_[0]) != std::string_view::npos;
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  /// Takes `end` too, and returns what came before it.
  std::string_view takeUntil(std::string_view end) {
    const std::string_view before = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(before.size());
    requireOfRegex(take(end));
    return before;
  }

  uint32_t codePoint() {
    requireOfRegex(!rest_.empty());
    const auto lead = static_cast<uint8_t>(rest_[0]);
    const size_t size = std::max(std::countl_one(lead), 1);
    requireOfRegex(size <= rest_.size() && size <= 4);
    uint32_t value = size == 1 ? lead : lead & (0x7F >> size);
    for (size_t i = 1; i < size; ++i) value = value << 6 | (rest_[i] & 0x3F);
    rest_.remove_prefix(size);
    return value;
  }

  static uint32_t number(std::string_view digits, int base) {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    requireOfRegex(error == std::errc() && end == digits.end());
    return value;
  }

  static int repeatCount(std::string_view digits) {
    const uint32_t count = number(digits, 10);
    requireOfRegex(count <= kMaxRepeats && (digits.size() == 1 || digits[0] != '0'));
    return static_cast<int>(count);
  }

  Characters cased(const Characters& characters) const {
    return flags_.ignoresCase ? inAllCases(characters) : characters;
  }

  static RegexNode oneOf(Characters characters) {
    return {.kind = RegexKind::Character, .characters = std::move(characters)};
  }
  RegexNode single(uint32_t character) const { return oneOf(cased({{character, character}})); }

  RegexNode choice() {
    RegexNode node{.kind = RegexKind::Choice};
    do {
      RegexNode& sequence = node.parts.emplace_back();
      while (!rest_.empty() && !sees("|)")) {
        if (take("\\Q")) {
          takeQuoted(sequence.parts);
        } else if (std::optional<RegexNode> next = atom()) {
          sequence.parts.push_back(repeated(*next));
        }
      }
    } while (take("|"));
    return node;
  }

  /// Up to `\E` or the end. What repeats after it is its last character.
  void takeQuoted(std::vector<RegexNode>& parts) {
    const size_t before = parts.size();
    while (!rest_.empty() && !take("\\E")) parts.push_back(single(codePoint()));
    if (parts.size() > before) parts.back() = repeated(parts.back());
  }

  /// A brace that no digit follows stands for itself.
  bool seesRepeat() const {
    return sees("*+?") || (sees("{") && rest_.size() > 1 && rest_[1] >= '0' && rest_[1] <= '9');
  }

  RegexNode repeated(const RegexNode& part) {
    if (!seesRepeat()) return part;
    RegexNode node{.kind = RegexKind::Repeat, .parts = {part}, .most = RegexNode::kUnbounded};
    if (take("+")) {
      node.fewest = 1;
    } else if (take("?")) {
      node.most = 1;
    } else if (take("{")) {
      const std::string_view counts = takeUntil("}");
      const size_t comma = counts.find(',');
      node.fewest = repeatCount(counts.substr(0, comma));
      if (comma != counts.size() - 1) node.most = repeatCount(counts.substr(comma + 1));
      requireOfRegex(node.most == RegexNode::kUnbounded || node.fewest <= node.most);
      requireOfRegex(repeatsIn(node) <= kMaxRepeats);
    } else {
      take("*");
    }
    node.isLazy = take("?") != flags_.isUngreedy;
    return node;
  }

  /// Nothing for a group that only sets flags.
  std::optional<RegexNode> atom() {
    requireOfRegex(!seesRepeat());
    if (take("(")) return group();
    if (take("[")) return oneOf(bracketed());
    if (take(".")) {
      return oneOf(complement(flags_.dotMatchesNewline ? Characters() : Characters{{'\n', '\n'}}));
    }
    if (take("^")) return RegexNode{flags_.multiLine ? RegexKind::LineStart : RegexKind::TextStart};
    if (take("$")) return RegexNode{flags_.multiLine ? RegexKind::LineEnd : RegexKind::TextEnd};
    if (take("\\A")) return RegexNode{RegexKind::TextStart};
    if (take("\\z")) return RegexNode{RegexKind::TextEnd};
    if (take("\\b")) return RegexNode{RegexKind::WordBoundary};
    if (take("\\B")) return RegexNode{RegexKind::NoWordBoundary};
    if (std::optional<Characters> characters = perlClass()) return oneOf(std::move(*characters));
    return single(character());
  }

  std::optional<RegexNode> group() {
    const Flags outer = flags_;
    const int number = !sees("?") || rest_.starts_with("?P<") ? ++groups_ : 0;
    if (take("?P<")) {
      const std::string_view name = takeUntil(">");
      const auto isWord = [](unsigned char c) { return c < 128 && (std::isalnum(c) || c == '_'); };
      requireOfRegex(!name.empty() && std::ranges::all_of(name, isWord) &&
                     names_.insert(name).second);
    } else if (take("?") && !take(":")) {
      if (!sees("-")) setFlags(true);
      if (take("-")) setFlags(false);
      if (take(")")) return std::nullopt;
      requireOfRegex(take(":"));
    }
    requireOfRegex(++depth_ <= kMaxGroupDepth);
    RegexNode node = choice();
    requireOfRegex(take(")"));
    --depth_;
    flags_ = outer;
    return number == 0 ? node
                       : RegexNode{.kind = RegexKind::Group, .parts = {node}, .group = number};
  }

  void setFlags(bool on) {
    requireOfRegex(sees("ismU"));
    for (; sees("ismU"); rest_.remove_prefix(1)) {
      if (sees("i")) flags_.ignoresCase = on;
      if (sees("s")) flags_.dotMatchesNewline = on;
      if (sees("m")) flags_.multiLine = on;
      if (sees("U")) flags_.isUngreedy = on;
    }
  }

  /// What follows `\p` or `\P`.
  Characters propertyClass(bool negated) {
    const bool isBraced = take("{");
    if (isBraced && take("^")) negated = !negated;
    const std::string_view name = isBraced ? takeUntil("}") : rest_.substr(0, 1);
    const Characters members = cased(unicodeClass(name));
    requireOfRegex((isBraced || take(name)) && !members.empty());
    return negated ? complement(members) : members;
  }

  std::optional<Characters> perlClass() {
    if (take("\\p")) return propertyClass(false);
    if (take("\\P")) return propertyClass(true);
    for (const std::string_view escape : {"\\d", "\\s", "\\w"}) {
      if (take(escape)) return cased(namedClass(escape.substr(1)));
      if (take(std::string{'\\', static_cast<char>(escape[1] ^ 0x20)})) {
        return complement(cased(namedClass(escape.substr(1))));
      }
    }
    return std::nullopt;
  }

  /// One that is written as itself or as an escape.
  uint32_t character() {
    if (!take("\\")) return codePoint();
    if (take("x")) {
      const bool isBraced = take("{");
      const std::string_view digits = isBraced ? takeUntil("}") : rest_.substr(0, 2);
      requireOfRegex(isBraced || (digits.size() == 2 && take(digits)));
      const uint32_t value = number(digits, 16);
      requireOfRegex(value <= kLastCodePoint);
      return value;
    }
    if (const std::string_view digits =
            rest_.substr(0, std::min<size_t>(rest_.find_first_not_of("01234567"), 3));
        digits.size() > 1 || digits == "0") {  // One other digit would be a back reference.
      take(digits);
      return number(digits, 8);
    }
    const uint32_t letter = codePoint();
    requireOfRegex(letter < 128);
    if (std::isalnum(static_cast<int>(letter)) == 0) return letter;
    const size_t control = std::string_view("afnrtv").find(static_cast<char>(letter));
    requireOfRegex(control != std::string_view::npos);
    return std::string_view("\a\f\n\r\t\v")[control];
  }

  Characters bracketed() {
    const bool negated = take("^");
    Characters all;
    do {
      const Characters item = bracketItem();
      all.insert(all.end(), item.begin(), item.end());
    } while (!take("]"));
    return negated ? complement(all) : all;
  }

  Characters bracketItem() {
    if (take("[:")) {
      const bool negated = take("^");
      const std::string_view name = takeUntil(":]");
      requireOfRegex(name.size() > 1);
      return negated ? complement(cased(namedClass(name))) : cased(namedClass(name));
    }
    if (std::optional<Characters> characters = perlClass()) return *characters;
    const uint32_t first = character();
    const uint32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
    requireOfRegex(first <= last);
    return cased({{first, last}});
  }

  std::string_view rest_;
  Flags flags_;
  std::set<std::string_view> names_;
  int depth_ = 0;
  int groups_ = 0;
};

}  // namespace

std::optional<RegexNode> parseRegex(std::string_view pattern, const RegexOptions& options) {
  try {
    RegexParser parser(pattern, options);
    return options.isLiteral ? parser.literalText() : parser.wholePattern();
  } catch (const RegexRefused&) {
    return std::nullopt;
  }
}

}  // namespace kiln
