#include "QueryEngine/Readers/Csv/CsvLayout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using std::ranges::all_of, std::ranges::any_of, std::ranges::none_of;
constexpr size_t kLayoutRows = 200, kLayoutBytes = size_t{1} << 22;

struct Word {
  std::string text;
  bool isQuoted;
  CsvCell cell() const { return {text, isQuoted}; }
  bool isFilled() const { return !withoutSpaces(text).empty(); }
  bool isSpaced() const { return text.starts_with(' ') && !isQuoted; }
};

struct Line {
  uint64_t offset, end;
  std::vector<Word> words;
  size_t filled() const { return std::ranges::count_if(words, &Word::isFilled); }
};
using Lines = std::span<const Line>;

/// Stops at a malformed record, which is refused when the rows are read.
std::vector<Line> firstLines(const CsvText& text, char separator, uint64_t begin) {
  std::vector<Line> lines;
  CsvRecords records(text, separator, begin, begin + kLayoutBytes);
  try {
    while (lines.size() < kLayoutRows && records.next()) {
      Line& line = lines.emplace_back(records.offset, records.end());
      for (const auto& [word, quoted] : records.cells)
        line.words.emplace_back(std::string(word), quoted);
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the separator may be another.
  }
  return lines;
}

/// How many lines have the commonest width above 1, and that width; unless most have one field.
std::pair<size_t, size_t> voteOnWidth(Lines lines) {
  std::map<size_t, size_t> votes;
  std::pair<size_t, size_t> best{0, 1};
  size_t split = 0, single = 0, titles = 0;
  for (const Line& line : lines) {
    const size_t width = line.words.size();
    if (width > 1 && (++split, ++votes[width]) > best.first) best = {votes[width], width};
    if (width == 1 && line.filled() > 0 && !line.words[0].text.starts_with('#')) ++single;
    if (split == 0) titles = single;
  }
  return single <= split || (single == titles && best.first > 1) ? best : decltype(best){0, 1};
}

bool isOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, lowerCase(withoutSpaces(text))) != 0;
}

bool hasTotalLabel(std::string_view text) {
  return text.size() >= 3 && text.size() <= 11 && (text[0] | ' ') >= 'g' &&
         isOneOf(text, {"total", "totals", "total:", "grand total", "sum"});
}

double amountOf(const CsvCell& cell) {
  const CsvValue value = parseValue(withoutSpaces(cell.text), Spelling::Point);
  return value.types != 0 ? value.real : parseValue(withoutSpaces(cell.text), Spelling::Comma).real;
}

/// What the cells of a line are, beside the columns below them.
struct Heading {
  Heading(Lines lines, size_t width, const CsvDialect& dialect) {
    std::vector<Int128> years;
    for (size_t i = 0; i < std::min(width, lines[0].words.size()); ++i) {
      const Word& word = lines[0].words[i];
      isCounting = isCounting && word.text == std::to_string(i) && !word.isQuoted;
      if (!word.isFilled() || isOneOf(word.text, {"na", "n/a", "null", "none", "\\n"})) continue;
      const auto yearOf = [](const Word& w) {
        const double year = w.text.size() <= 5 ? amountOf(w.cell()) : 0;
        return year >= 1800 && year <= 2200 ? static_cast<int>(year) : 0;
      };
      CsvEvidence alone, below;
      alone.add(word.cell(), dialect);
      bool isOverYears = true;
      for (const Line& line : lines.subspan(1)) {
        if (i >= line.words.size() || !line.words[i].isFilled()) continue;
        below.add(line.words[i].cell(), dialect);
        isOverYears = isOverYears && yearOf(line.words[i]) != 0;
      }
      const bool isOverValues = !below.isText();
      below.add(alone);
      if (isOverValues && below.isText()) {
        ++misfits;
      } else if (!alone.isText()) {
        ++values;
        if (yearOf(word) != 0 && !isOverYears) years.push_back(yearOf(word));
      }
    }
    const auto isJump = [](Int128 a, Int128 b) { return a == b || a - b > 10 || b - a > 10; };
    hasYears = values > 0 && years.size() == values &&
               std::ranges::adjacent_find(years, isJump) == years.end();
  }

  bool mayBeNames() const { return values == 0 || hasYears; }
  bool mustBeNames() const { return values == 0 ? misfits > 0 : hasYears && values > 1; }

  size_t values = 0;   ///< Cells that are not text.
  size_t misfits = 0;  ///< Cells that alone keep their column from having a type.
  bool hasYears = false, isCounting = true;
};

/// The position of the table's first line, which is below any title.
size_t passTitle(const CsvText& text, Lines lines, size_t width, const CsvDialect& dialect) {
  const auto isComment = [&](const Line& line) {
    return line.words[0].text.starts_with('#') && (line.filled() != width || width == 1);
  };
  // pandas leaves the first name empty.
  const auto namesAll = [&](const Line& line) {
    return line.words.size() >= width && line.filled() > 0 && !isComment(line) &&
           all_of(std::span(line.words).first(width).subspan(1), &Word::isFilled);
  };
  const size_t first = std::ranges::find_if(lines, &Line::filled) - lines.begin();
  const size_t top = std::ranges::find_if(lines, namesAll) - lines.begin();
  if (top == first || top == lines.size()) return first;
  const Lines above = lines.subspan(first, top - first);
  const Heading heading(lines.subspan(top), width, dialect);
  if (all_of(above, [&](const Line& line) { return isComment(line) || line.filled() == 0; })) {
    return width > 1 || heading.mustBeNames() ? top : first;
  }
  if (!heading.mayBeNames()) return first;

  const bool standsApart = above.back().filled() == 0;
  const auto isTitle = [&](const Line& line) {
    const bool isProse =
        line.filled() <= 1 || all_of(std::span(line.words).subspan(1), &Word::isSpaced);
    if (line.filled() == 0 || isComment(line)) return true;
    if (line.words.size() < width) {
      const bool mayBeValues =
          dialect.separator != ',' || lines[top].words[1].text.starts_with(' ');
      return standsApart || (isProse && (heading.mustBeNames() || !mayBeValues));
    }
    if (standsApart) return 2 * line.filled() <= width;
    return line.filled() == 1 && width > 2 && heading.mustBeNames() && above.size() <= 3;
  };
  if (all_of(above, isTitle)) return top;
  if (above.size() == 1 && (above[0].filled() == 1 || heading.mustBeNames())) {
    text.refuse(above[0].offset, "either this line or the next may be the header",
                concat("header = true and skip = ", first, " or ", top));
  }
  return first;
}

/// As DuckDB names columns that have no name, or that of another.
std::vector<std::string> distinctNames(std::span<const Word> words, size_t width) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (size_t i = 0; i < width; ++i) {
    const std::string zeros(concat(width - 1).size() - concat(i).size(), '0');
    const bool isNamed = i < words.size() && words[i].isFilled();
    const std::string stem =
        isNamed ? concat(withoutSpaces(words[i].text)) : concat("column", zeros, i);
    std::string& name = names.emplace_back(stem);
    for (int n = 1; !taken.insert(lowerCase(name)).second; ++n) name = concat(stem, '_', n);
  }
  return names;
}

}  // namespace

CsvLayout::CsvLayout(const CsvText& text) {
  const std::string start = text.read(0, 10);
  begin = start.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  std::string separators = "\t;|,";  // Where another does as well, commas are decimal or text.
  if (start.find("sep=") == begin && start.find_first_of("\r\n") == begin + 5) {
    separators = start.substr(begin + 4, 1);
    begin += 6;
  }
  std::vector<Line> all;
  size_t mostVotes = 0;
  for (const char candidate : separators) {
    std::vector<Line> lines = firstLines(text, candidate, begin);
    const auto [votes, fields] = voteOnWidth(lines);
    if (votes <= mostVotes && (mostVotes > 0 || candidate != separators.back())) continue;
    mostVotes = votes, width = fields, separator = candidate, all = std::move(lines);
  }
  if (none_of(all, &Line::filled)) {
    for (CsvRecords records(text, separator, begin); records.next();) {
      if (any_of(records.cells, [](const CsvCell& c) { return !withoutSpaces(c.text).empty(); })) {
        text.refuse(records.offset, "only empty lines come before it", "skip");
      }
    }
    return;
  }

  // A writer who quotes only some values means those as text, though perhaps not its dates.
  const auto isQuotedWord = [](const Word& word) {
    const auto isLetter = [](char c) { return c == '_' || ((c | ' ') >= 'a' && (c | ' ') <= 'z'); };
    return word.isQuoted && word.isFilled() && isLetter(word.text[0]) &&
           all_of(word.text, [&](char c) { return isLetter(c) || (c >= '0' && c <= '9'); }) &&
           !isOneOf(word.text, {"true", "false", "nan", "inf", "infinity"});
  };
  bool quotesWords = false, quotesValues = true;
  quotesNulls = true;
  for (const Line& line : all) {
    quotesWords = quotesWords || any_of(line.words, isQuotedWord);
    if (&line == all.data() || line.words.size() != width || line.filled() == 0) continue;
    quotesNulls = quotesNulls && all_of(line.words, &Word::isQuoted);
    quotesValues =
        quotesValues && all_of(line.words, [](auto& w) { return w.isQuoted || !w.isFilled(); });
  }
  quotesNulls = quotesNulls && quotesWords;
  const uint32_t numbers = typeSet(TypeId::Int64, TypeId::Int128, TypeId::Double, TypeId::Decimal);
  if (quotesWords) quotedTypes = quotesValues ? ~0U : ~numbers;

  const auto fillsLast = [&](const Line& l) {
    return l.words.size() == width && l.words.back().isFilled();
  };
  size_t columns = width > 1 && none_of(all, fillsLast) ? width - 1 : width;
  size_t top = passTitle(text, all, columns, *this);
  if (all[top].words.size() == 1 && columns > 1 && separator != ',') {  // Lists in one column.
    separator = ',', columns = width = 1, all = firstLines(text, separator, begin), top = 0;
  }
  if (all.empty() || (all[top].words.size() != width && all[top].words.size() != columns)) {
    text.refuse(all.empty() ? begin : all[top].offset,
                concat("its number of fields is not ", width, ", as in most lines"),
                "skip, delim or null_padding = true");
  }
  if (width == 1 && any_of(all, [](const Line& line) { return line.words.size() > 1; })) {
    separator = '\n', all = firstLines(text, separator, begin);
  }
  const Lines lines = Lines(all).subspan(std::min(top, all.size() - 1));
  const Line& first = lines[0];
  if (any_of(Lines(all).first(top), &Line::filled)) {
    notice =
        concat(text.place(first.offset), " starts the table; the title above it was passed over");
  }

  const Heading heading(lines, columns, *this);
  const bool isUnclear = heading.hasYears ? heading.values == 1 : heading.isCounting && columns > 1;
  if (heading.misfits == 0 && isUnclear && lines.size() > 1) {
    text.refuse(first.offset, "it may be the header or a row", "header = true or false");
  }
  const bool isIndexed =
      first.words.size() > 1 && first.words[0].text.empty() && first.words[1].text == "0";
  const bool hasHeader = heading.misfits > 0 || heading.mayBeNames() || isIndexed;
  names = hasHeader ? distinctNames(first.words, columns) : distinctNames({}, width);
  begin = hasHeader ? first.end : first.offset;
  isSpaced = columns > 1 && !first.words[1].isQuoted &&
             all_of(std::span(first.words).first(columns).subspan(1),
                    [](const Word& word) { return word.isSpaced() || word.isQuoted; });

  sums_.resize(width);
  sumsAreWhole_ = all.size() < kLayoutRows;
  for (const Line& line : lines.subspan(hasHeader ? 1 : 0)) {
    if (line.words.size() != width || any_of(line.words, hasTotalLabel, &Word::text)) continue;
    for (size_t i = 0; i < width; ++i) sums_[i] += amountOf(line.words[i].cell());
  }
  if (!hasHeader || lines.size() < 2) return;
  const Heading second(lines.subspan(1), columns, *this);
  if (lines.size() > 3 && second.misfits > 0 && second.misfits == lines[1].filled() &&
      columns > 1) {
    text.refuse(lines[1].offset, "it looks like a row of units, or a second header",
                concat("skip = ", top + 2, " and names = [...]"));
  }
  if (heading.misfits == 0 && second.values == 0) return;
  for (const Word& word : std::span(first.words).first(columns)) header.push_back(word.text);
}

bool CsvLayout::isTotal(std::span<const CsvCell> cells) const {
  if (!hasTotalLabel(cells[cells[0].text.empty() && width > 1 ? 1 : 0].text)) return false;
  for (size_t i = 0; i < width; ++i) {
    const double amount = amountOf(cells[i]), sum = std::abs(sums_[i]);
    if (sum > 0 &&
        (sumsAreWhole_ ? std::abs(amount - sums_[i]) <= 1e-4 * sum : std::abs(amount) >= sum))
      return true;
  }
  return false;
}

}  // namespace kiln
