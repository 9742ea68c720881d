#include "Tools/Cli/Completion.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <set>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/Shell.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

using Names = std::vector<std::string>;

constexpr std::array kVerbs{
    "alter",  "attach",    "begin",    "call",    "checkpoint", "commit",   "copy",   "create",
    "delete", "describe",  "detach",   "drop",    "explain",    "export",   "from",   "import",
    "insert", "merge",     "pivot",    "pragma",  "reset",      "rollback", "select", "set",
    "show",   "summarize", "truncate", "unpivot", "update",     "use",      "with"};
constexpr std::array kBeforeTable{"from", "join",     "into",      "update",   "table",
                                  "copy", "describe", "summarize", "truncate", "schema"};

bool isWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

/// A word or a quoted name, a string, or any other character. The last may lack its closing quote.
struct Word {
  size_t begin = 0;
  std::string text;  ///< Without quotes.
  char quote = '\0';
  bool isOpen = false;  ///< It reaches the end of the text, and could go on.

  bool is(std::string_view word) const { return quote == '\0' && lowerCase(text) == word; }
};

std::vector<Word> wordsOf(std::string_view sql) {
  std::vector<Word> words;
  for (size_t i = 0; i < sql.size();) {
    const char first = sql[i];
    size_t end = i + 1;
    if (sql.substr(i).starts_with("--")) {
      end = std::min(sql.find('\n', i), sql.size());
    } else if (first == '\'' || first == '"') {
      end = std::min(sql.find(first, end), sql.size());
      words.push_back({i, std::string(sql.substr(i + 1, end - i - 1)), first, end == sql.size()});
      ++end;
    } else if (std::isspace(static_cast<unsigned char>(first)) == 0) {
      while (isWordCharacter(first) && end < sql.size() && isWordCharacter(sql[end])) ++end;
      words.push_back({i, std::string(sql.substr(i, end - i)), '\0',
                       isWordCharacter(first) && end == sql.size()});
    }
    i = end;
  }
  return words;
}

Names filesStarting(const std::string& typed) {
  const std::string folder = typed.substr(0, typed.rfind('/') + 1);
  Names paths;
  std::error_code error;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder.empty() ? "." : withHome(folder), error)) {
    const std::string path = folder + entry.path().filename().string();
    if (path.starts_with(typed) && (path[folder.size()] != '.' || typed != folder))
      paths.push_back(entry.is_directory(error) ? path + '/' : path);
  }
  return paths;
}

std::vector<Row> ask(Session& session, const std::string& query) {
  try {
    return askDuckDb(session, query).rows();
  } catch (const Error&) {
    return {};
  }
}

Names firstColumnOf(Session& session, const std::string& query) {
  Names names;
  for (const Row& row : ask(session, query)) names.push_back(row[0].value_or(""));
  return names;
}

/// Completes one word of a statement.
class SqlCompleter {
 public:
  /// @param words  All of the statement's, but for the one that is being typed.
  SqlCompleter(Session& session, std::vector<Word> words, Word typed)
      : session_(session),
        words_(std::move(words)),
        typed_(std::move(typed)),
        reserved_(firstColumnOf(session,
                                "SELECT keyword_name FROM duckdb_keywords() WHERE "
                                "keyword_category IN ('reserved', 'type_function')")) {}

  /// @param before  How many of the words stand before it.
  Names choices(size_t before) {
    if (before == 0) {
      addKeywords({kVerbs.begin(), kVerbs.end()});
    } else if (before >= 2 && words_[before - 1].is(".")) {
      addMembersOf(words_[before - 2].text);
    } else if (precedesTable(words_[before - 1])) {
      addNames(tables());
      if (found_.empty()) addFunctions("function_type LIKE 'table%'");
    } else {
      addAnything();
    }
    return {found_.begin(), found_.end()};
  }

 private:
  static bool precedesTable(const Word& word) {
    return std::ranges::any_of(kBeforeTable, [&](const char* before) { return word.is(before); });
  }

  /// The likelier kinds first, so that a column is not lost among hundreds of rare words.
  void addAnything() {
    Names columns;
    for (size_t i = 0; i < words_.size(); ++i)
      std::ranges::move(columnsOfWord(i), std::back_inserter(columns));
    if (columns.empty()) {
      for (const Row& row : catalog()) columns.push_back(row[2].value_or(""));
    }
    addNames(columns);
    if (typed_.text.empty()) return;
    addNames(tables());
    addKeywords(reserved_);
    if (!found_.empty()) return;
    addFunctions("function_type NOT LIKE 'table%' AND function_type <> 'pragma'");
    addKeywords(firstColumnOf(session_,
                              "SELECT keyword_name FROM duckdb_keywords() UNION "
                              "SELECT type_name FROM duckdb_types() WHERE internal"));
  }

  /// The columns of a table or of its alias, or the tables of a schema.
  void addMembersOf(const std::string& owner) {
    for (size_t i = 0; i < words_.size(); ++i) {
      if (lowerCase(words_[i].text) != lowerCase(owner)) continue;
      addNames(columnsOfWord(i));
      const size_t distance = i >= 2 && words_[i - 1].is("as") ? 2 : 1;
      if (i >= distance) addNames(columnsOfWord(i - distance));
    }
    for (const Row& row : catalog()) {
      if (lowerCase(row[0].value_or("")) == lowerCase(owner)) addNames({row[1].value_or("")});
    }
  }

  /// None unless it names a table or a file.
  Names columnsOfWord(size_t position) {
    const Word& word = words_[position];
    if (std::error_code error; word.quote == '\'') {
      if (position == 0 || !precedesTable(words_[position - 1]) ||
          !std::filesystem::is_regular_file(withHome(word.text), error)) {
        return {};
      }
      Session other = session_.connect();  // A damaged file must not abort the user's transaction.
      return firstColumnOf(other, "DESCRIBE FROM " + enclosed(word.text, '\''));
    }
    Names columns;
    const std::string table = lowerCase(word.text);
    for (const Row& row : catalog()) {
      if (lowerCase(row[1].value_or("")) == table) columns.push_back(row[2].value_or(""));
    }
    return columns;
  }

  const std::vector<Row>& catalog() {
    if (!catalog_) {
      catalog_ = ask(session_,
                     "SELECT schema_name, table_name, column_name FROM duckdb_columns() "
                     "WHERE NOT internal");
    }
    return *catalog_;
  }

  Names tables() {
    Names names;
    for (const Row& row : catalog()) names.push_back(row[1].value_or(""));
    return names;
  }

  bool matches(const std::string& name) const {
    return lowerCase(name).starts_with(lowerCase(typed_.text));
  }

  void addNames(const Names& names) {
    for (const std::string& name : names) {
      if (name.empty() || !matches(name)) continue;
      const bool isBare = typed_.quote == '\0' && std::ranges::all_of(name, isWordCharacter) &&
                          std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                          std::ranges::count(reserved_, lowerCase(name)) == 0;
      found_.insert(isBare ? name : enclosed(name, '"'));
    }
  }

  /// In capitals, unless the user types in lower case.
  void addKeywords(Names keywords) {
    const bool isLower = !typed_.text.empty() && typed_.text == lowerCase(typed_.text);
    for (std::string& keyword : keywords) {
      if (typed_.quote != '\0' || !matches(keyword)) continue;
      if (!isLower) std::ranges::transform(keyword, keyword.begin(), ::toupper);
      found_.insert(keyword);
    }
  }

  void addFunctions(const std::string& condition) {
    if (typed_.text.empty() || typed_.quote != '\0') return;
    for (const std::string& name : firstColumnOf(
             session_, "SELECT function_name FROM duckdb_functions() WHERE " + condition)) {
      if (matches(name)) found_.insert(name + '(');
    }
  }

  Session& session_;
  const std::vector<Word> words_;
  const Word typed_;
  const Names reserved_;
  std::optional<std::vector<Row>> catalog_;  ///< The schema, table and name of each column.
  std::set<std::string> found_;
};

}  // namespace

Completions complete(Session& session, std::string_view beforeCursor,
                     std::string_view afterCursor) {
  const size_t blank = beforeCursor.find(' ');
  const std::string command(beforeCursor.substr(0, blank));
  if (command.starts_with('.') && blank == std::string_view::npos) {
    Names names = Shell::commandNames();
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(command); });
    return {command.size(), names};
  }
  if (command == ".read" || command == ".output" || command == ".once") {
    const std::string path(beforeCursor.substr(blank + 1));
    return {path.size(), filesStarting(path)};
  }

  std::vector<Word> words = wordsOf(beforeCursor);
  Word typed{beforeCursor.size()};
  if (!words.empty() && words.back().isOpen) {
    typed = words.back();
    words.pop_back();
  }
  if (typed.quote == '\'') return {typed.text.size(), filesStarting(typed.text)};
  const auto isEnd = [](const Word& word) { return word.is(";"); };
  words.erase(words.begin(), std::find_if(words.rbegin(), words.rend(), isEnd).base());
  const size_t before = words.size();
  const std::vector<Word> after = wordsOf(afterCursor);
  words.insert(words.end(), after.begin(), std::ranges::find_if(after, isEnd));
  return {beforeCursor.size() - typed.begin,
          SqlCompleter(session, std::move(words), typed).choices(before)};
}

}  // namespace kiln::tools
