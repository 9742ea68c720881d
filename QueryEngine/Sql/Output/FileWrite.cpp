#include "QueryEngine/Sql/Output/FileWrite.h"

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

class FileWriteParser {
 public:
  explicit FileWriteParser(const Statement& statement)
      : text_(statement.text()), tokens_(statement.tokens()) {}

  std::optional<FileWrite> run() {
    const bool runsIndirectly = skipWrappers();
    const bool isWrapped = next_ > 0;
    if (!(take("copy") ? copySource() : take("export") && exportSource())) return std::nullopt;
    if (runsIndirectly) {
      throw InputError(
          "COPY TO cannot stand inside PREPARE or EXPLAIN ANALYZE, where a failure could damage "
          "its files. Run the COPY itself, which takes parameters too, or explain its query");
    }
    if (isWrapped) return std::nullopt;
    target();
    while (!atEnd()) option();
    return std::move(write_);
  }

 private:
  bool atEnd() const { return next_ >= tokens_.size(); }
  bool at(std::string_view word) const { return !atEnd() && tokens_[next_].is(word); }
  bool at(Token::Kind kind) const { return !atEnd() && tokens_[next_].kind == kind; }

  bool take(std::string_view word) {
    if (!at(word)) return false;
    ++next_;
    return true;
  }

  /// The next token, or all of the parentheses that it opens.
  std::span<const Token> takeItem() {
    const size_t first = next_;
    if (at("(")) next_ = closingParenthesis(tokens_, next_);
    if (atEnd()) throw InputError("The statement ends too early, or a parenthesis is not closed");
    return std::span(tokens_).subspan(first, ++next_ - first);
  }

  static std::span<const Token> inside(std::span<const Token> group) {
    return group.subspan(1, group.size() - 2);
  }

  std::string spell(std::span<const Token> part) const {
    return part.empty() ? "" : text_.substr(part[0].begin, part.back().end - part[0].begin);
  }

  std::string spellFrom(size_t first) const {
    return spell(std::span(tokens_).subspan(first, next_ - first));
  }

  std::string takeName() {
    const std::span<const Token> name = takeItem();
    return name[0].kind == Token::Kind::Word ? spell(name) : name[0].text;
  }

  /// Returns whether the statement within would run, now or later.
  bool skipWrappers() {
    bool runs = false;
    while (true) {
      if (take("prepare")) {
        runs = true;
        while (!atEnd() && !take("as")) takeItem();
      } else if (take("explain")) {
        while (at("analyze") || at("analyse") || at("verbose") || at("(")) {
          for (const Token& token : takeItem()) {
            runs |= token.isAnyOf({"analyze", "analyse"}) || lowerCase(token.text) == "analyze";
          }
        }
      } else {
        return runs;
      }
    }
  }

  bool copySource() {
    if (at("(")) {
      write_.query = spell(inside(takeItem()));
      return !write_.query.empty() && take("to");
    }
    const size_t first = next_;
    while (!atEnd() && !at("(") && !at("to") && !at("from")) {
      if (take(".")) {
        takeItem();  // After a dot, a keyword is a name.
      } else {
        ++next_;
      }
    }
    const std::string table = spellFrom(first);
    write_.query = concat("SELECT ", at("(") ? spell(inside(takeItem())) : "*", " FROM ", table);
    return take("to");
  }

  bool exportSource() {
    if (!take("database")) return false;
    if (next_ + 1 < tokens_.size() && tokens_[next_ + 1].is("to")) {
      write_.database = takeName();
      ++next_;
    }
    return true;
  }

  void target() {
    if (take("stdout")) {
      write_.target = "'/dev/stdout'";
    } else if (take("stdin")) {
      write_.target = "'/dev/stdin'";
    } else if ((at(Token::Kind::Word) && !at("null")) || at(Token::Kind::QuotedName)) {
      std::string name = takeName();
      if (take(".")) name += '.' + takeName();
      write_.target = quoteString(name);
    } else {
      const size_t first = next_;
      const bool isBare = take("?") && !at(Token::Kind::Number);
      take("$");
      if (!isBare) takeItem();
      while (at(Token::Kind::String)) ++next_;  // SQL joins strings that a line break separates.
      write_.target = spellFrom(first);
    }
  }

  /// A list in parentheses, or one option in PostgreSQL's older syntax, which has none.
  void option() {
    if (take("with") || take("using")) return;
    if (at("(")) {
      for (const auto option : splitAtOuterCommas(inside(takeItem()))) {
        if (option.empty()) throw InputError("The list of options has an empty entry");
        add(lowerCase(option[0].text), spell(option.subspan(1)));
      }
    } else if (at("csv") || at("binary")) {
      add("format", takeName());
    } else if (at("force") || at("partition")) {
      std::string name = takeName();
      name += '_' + takeName();
      std::string columns = spell(takeItem());
      while (take(",")) columns += ", " + spell(takeItem());
      add(lowerCase(name), columns == "*" ? columns : '(' + columns + ')');
    } else {
      const std::string name = take("delimiters") ? "delimiter" : lowerCase(takeName());
      take("as");
      add(name, at(Token::Kind::String) ? spell(takeItem()) : "");
    }
  }

  void add(const std::string& name, std::string value) {
    if (!write_.options.emplace(name, std::move(value)).second) {
      throw InputError(concat("The option ", name, " is given twice"));
    }
  }

  const std::string& text_;
  const Tokens& tokens_;
  size_t next_ = 0;
  FileWrite write_;
};

}  // namespace

std::optional<FileWrite> FileWrite::of(const Statement& statement) {
  return FileWriteParser(statement).run();
}

bool FileWrite::isSet(const std::string& booleanOption, const WriteContext& context) const {
  const auto option = options.find(booleanOption);
  if (option == options.end()) return false;
  if (option->second.empty()) return true;
  const std::string value = quoteString(evaluateText(option->second, context));
  return evaluateText(value + "::BOOLEAN", context) == "true";
}

std::string FileWrite::sql(const std::string& path) const {
  const std::string list = join(options, ", ", [](const auto& option) {
    return quoteName(option.first) + ' ' + option.second;
  });
  const std::string tail = quoteString(path) + (list.empty() ? "" : " (" + list + ')');
  if (!isExport()) return concat("COPY (", query, ") TO ", tail);
  return concat("EXPORT DATABASE ", database.empty() ? "" : quoteName(database) + " TO ", tail);
}

std::string evaluateText(const std::string& sql, const WriteContext& context) {
  Tokens tokens = tokenize(sql);
  std::erase_if(tokens, [](const Token& token) { return token.isAnyOf({"(", ")"}); });
  if (tokens.empty() || (tokens.size() == 1 && tokens[0].is("null"))) return "";
  if (tokens.size() == 1 && tokens[0].kind < Token::Kind::String) return tokens[0].text;
  return context.queryText(concat("SELECT CAST((", sql, ") AS VARCHAR) AS text")).at(0).at(0);
}

std::vector<std::span<const Token>> splitAtOuterCommas(std::span<const Token> tokens) {
  std::vector<std::span<const Token>> pieces;
  size_t first = 0;
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].isAnyOf({"(", "[", "{"})) ++depth;
    if (tokens[i].isAnyOf({")", "]", "}"})) --depth;
    if (depth > 0 || !tokens[i].is(",")) continue;
    pieces.push_back(tokens.subspan(first, i - first));
    first = i + 1;
  }
  pieces.push_back(tokens.subspan(first));
  return pieces;
}

}  // namespace kiln
