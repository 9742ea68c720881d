#include "Tests/SqlLogic/TestFile.h"

#include <charconv>
#include <span>
#include <utility>

#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

namespace kiln::sqllogic {
namespace {

using tools::trimmed;

struct Line {
  int number;
  std::string text;
};
using Lines = std::span<const Line>;

std::vector<std::string> wordsOf(const Line& line) {
  std::vector<std::string> words = tools::split(trimmed(line.text), ' ');
  std::erase(words, "");
  return words;
}

/// What follows the first `count` words.
std::string after(const Line& line, size_t count) {
  std::string_view text = trimmed(line.text);
  for (; count > 0; --count) text = trimmed(text.substr(std::min(text.find(' '), text.size())));
  return std::string(text);
}

std::vector<Line> substituted(Lines lines, const std::string& name, const std::string& value) {
  const std::string placeholder = "${" + name + "}";
  std::vector<Line> result(lines.begin(), lines.end());
  for (Line& line : result) {
    for (size_t at = 0; (at = line.text.find(placeholder, at)) != std::string::npos;
         at += value.size()) {
      line.text.replace(at, placeholder.size(), value);
    }
  }
  return result;
}

const Line& take(Lines& lines) {
  const Line& first = lines.front();
  lines = lines.subspan(1);
  return first;
}

/// Whether `lines` goes on with the record that is being read.
bool continues(Lines lines) {
  return !lines.empty() && !trimmed(lines[0].text).empty() && trimmed(lines[0].text) != "endloop";
}

class Parser {
 public:
  explicit Parser(std::string path) : path_(std::move(path)) {}

  void parse(Lines lines) {
    while (!lines.empty()) {
      const Line& head = take(lines);
      const std::vector<std::string> words = wordsOf(head);
      if (words.empty() || words[0].starts_with('#')) continue;
      if (words[0] == "loop" || words[0] == "foreach") {
        const Lines body = takeLoopBody(head, lines);
        for (const std::string& value : loopValues(head)) parse(substituted(body, words[1], value));
      } else if (words[0] == "fallback") {
        if (!continues(lines)) fail(head, "a record must follow `fallback` at once");
        fallbackReason_ = after(head, 1);
      } else if (words[0] == "delegates") {
        if (!continues(lines)) fail(head, "a record must follow `delegates` at once");
        delegated_ = after(head, 1);
      } else if (words[0] == "force") {
        forced_ = after(head, 1);
      } else {
        records_.push_back(takeRecord(head, lines));
      }
    }
  }

  std::vector<Record> finish() && { return std::move(records_); }

 private:
  [[noreturn]] void fail(const Line& line, const std::string& problem) const {
    throw InputError(path_ + ":" + std::to_string(line.number) + ": " + problem);
  }

  Lines takeLoopBody(const Line& head, Lines& lines) const {
    const Lines start = lines;
    for (int depth = 1; depth > 0;) {
      if (lines.empty()) fail(head, "this loop has no `endloop`");
      const std::string_view text = trimmed(take(lines).text);
      if (text.starts_with("loop ") || text.starts_with("foreach ")) ++depth;
      if (text == "endloop") --depth;
    }
    return start.first(start.size() - lines.size() - 1);
  }

  int64_t integer(const Line& line, const std::string& word) const {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || *end != '\0') fail(line, "'" + word + "' is not an integer");
    return value;
  }

  std::vector<std::string> loopValues(const Line& head) const {
    const std::vector<std::string> words = wordsOf(head);
    std::vector<std::string> values;
    if (words[0] == "foreach" && words.size() > 2) values.assign(words.begin() + 2, words.end());
    if (words[0] == "loop" && words.size() == 4) {
      for (int64_t i = integer(head, words[2]); i < integer(head, words[3]); ++i) {
        values.push_back(std::to_string(i));
      }
    }
    if (values.empty()) fail(head, "expected `loop NAME FIRST END` or `foreach NAME VALUE...`");
    return values;
  }

  Record readHead(const Line& head) const {
    using enum Record::Kind;
    const std::vector<std::string> words = wordsOf(head);
    const std::string second = words.size() > 1 ? words[1] : "";
    if ((words[0] == "statement" || words[0] == "query") && second == "error") {
      return {.kind = Fails, .expectedError = after(head, 2)};
    }
    if (words[0] == "statement" && after(head, 1) == "ok") return {.kind = Succeeds};
    if (words[0] == "compare") return {.kind = AgreesWithDuckDb, .order = readOrder(head, 1)};
    if (words[0] == "query" && !second.empty() &&
        second.find_first_not_of("ITRB") == std::string::npos) {
      return {.kind = GivesRows, .order = readOrder(head, 2), .columnCount = second.size()};
    }
    fail(head, "unknown record: " + head.text);
  }

  Record::Order readOrder(const Line& head, size_t wordsBefore) const {
    const std::string order = after(head, wordsBefore);
    if (order.empty() || order == "nosort") return Record::Order::Exact;
    if (order == "rowsort") return Record::Order::Any;
    if (order == "ties" && wordsOf(head)[0] == "compare") return Record::Order::UpToTies;
    fail(head, "unknown order: " + order);
  }

  Record takeRecord(const Line& head, Lines& lines) {
    Record record = readHead(head);
    record.line = head.number;
    record.forced = forced_;
    record.fallbackReason = std::exchange(fallbackReason_, std::nullopt);
    record.delegated = std::exchange(delegated_, std::nullopt);
    while (continues(lines) && trimmed(lines[0].text) != "----")
      record.sql += take(lines).text + '\n';
    if (record.sql.empty()) fail(head, "this record has no SQL");
    record.sql.pop_back();

    if (continues(lines)) take(lines);
    while (continues(lines)) record.expectedLines.push_back(take(lines).text);
    if (record.expectedLines.empty() || record.kind == Record::Kind::GivesRows) return record;
    if (record.kind != Record::Kind::Fails || record.expectedLines.size() > 1 ||
        !record.expectedError.empty()) {
      fail(head, "this record takes no expected rows");
    }
    record.expectedError = record.expectedLines[0];
    return record;
  }

  std::string path_;
  std::vector<Record> records_;
  std::optional<std::string> fallbackReason_;
  std::optional<std::string> delegated_;
  std::string forced_;
};

}  // namespace

std::vector<Record> readTestFile(const std::string& path, const std::string& scratchFolder) {
  std::vector<Line> lines;
  for (std::string& text : tools::split(tools::readFile(path), '\n')) {
    lines.push_back({static_cast<int>(lines.size()) + 1, std::move(text)});
  }
  Parser parser(path);
  parser.parse(substituted(lines, "TEST_DIR", scratchFolder));
  return std::move(parser).finish();
}

}  // namespace kiln::sqllogic
