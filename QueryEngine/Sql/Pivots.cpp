#include "QueryEngine/Sql/Pivots.h"

#include <map>
#include <ranges>

#include "Shared/Text.h"

namespace kiln {
namespace {

class PivotScan {
 public:
  explicit PivotScan(const Statement& query) : text_(query.text()), tokens_(query.tokens()) {}

  /// For the end of each expression that has no values: a query for them. Empty if one has none.
  std::map<size_t, std::string> queries() {
    std::map<size_t, std::string> found;
    for (size_t i = 0; i < tokens_.size(); ++i) {
      if (!tokens_[i].isAnyOf({"pivot", "pivot_wider"}) || isStandardForm(i)) continue;
      const size_t on = find(i + 1, {"on", "join", "using", "group"});
      const std::optional<std::string> with = tablesBefore(i);
      if (on == i + 1 || !sees(on, "on") || !with || holdsPivot(i + 1, on)) return {};
      for (size_t end = on; end == on || sees(end, ",");) {
        const size_t begin = end + 1;
        end = find(begin, {",", "using", "group", "order", "limit", "offset", "union", "except",
                           "intersect"});
        if (begin == end || sees(begin, "(") || find(begin, {"as"}) < end) return {};
        if (find(begin, {"in"}) < end) continue;
        const std::string value = textOf(begin, end);
        found[tokens_[end - 1].end] =
            concat(*with, " SELECT DISTINCT CAST(", value, " AS VARCHAR) FROM ", textOf(i + 1, on),
                   " WHERE (", value, ") IS NOT NULL ORDER BY 1");
      }
    }
    return found;
  }

 private:
  bool sees(size_t at, std::string_view word) const {
    return at < tokens_.size() && tokens_[at].is(word);
  }

  std::string textOf(size_t begin, size_t end) const {
    return text_.substr(tokens_[begin].begin, tokens_[end - 1].end - tokens_[begin].begin);
  }

  /// The first of `words` outside brackets, or the end of those around `at`.
  size_t find(size_t at, std::initializer_list<std::string_view> words) const {
    for (int depth = 0; at < tokens_.size(); ++at) {
      if (depth == 0 && tokens_[at].isAnyOf(words)) break;
      depth += tokens_[at].isAnyOf({"(", "[", "{"})
                   ? 1
                   : (tokens_[at].isAnyOf({")", "]", "}", ";"}) ? -1 : 0);
      if (depth < 0) break;
    }
    return at;
  }

  bool isStandardForm(size_t pivot) const {
    return sees(pivot + 1, "(") && sees(find(pivot + 2, {"for"}), "for");
  }

  bool holdsPivot(size_t begin, size_t end) const {
    return std::ranges::any_of(
        std::span(tokens_).subspan(begin, end - begin),
        [](const Token& token) { return token.isAnyOf({"pivot", "pivot_wider"}); });
  }

  /// The query's WITH clause as far as it is complete before `at`; nothing if another is in scope.
  std::optional<std::string> tablesBefore(size_t at) const {
    size_t end = 0;
    while (sees(end, end == 0 ? "with" : ",")) {
      const size_t close = find(find(find(end, {"as"}), {"("}) + 1, {});
      if (close >= at) break;
      end = close + 1;
    }
    for (size_t i = std::max<size_t>(end, 1); i < at; ++i) {
      if (sees(i, "with") && !sees(i + 1, "time")) return std::nullopt;
    }
    if (end == 0) return "";
    return holdsPivot(0, end) ? std::nullopt : std::optional(textOf(0, end));
  }

  const std::string& text_;
  const Tokens& tokens_;
};

}  // namespace

std::optional<std::string> spellPivotValues(
    const Statement& query, FunctionRef<std::vector<std::string>(const std::string&)> valuesOf) {
  const std::map<size_t, std::string> queries = PivotScan(query).queries();
  if (queries.empty() || query.hasValues()) return std::nullopt;
  std::string text = query.text();
  for (const auto& [end, sql] : std::views::reverse(queries)) {
    const std::vector<std::string> values = valuesOf(sql);
    if (values.empty()) return std::nullopt;
    text.insert(end, concat(" IN (", join(values, ", ", quoteString), ')'));
  }
  return text;
}

}  // namespace kiln
