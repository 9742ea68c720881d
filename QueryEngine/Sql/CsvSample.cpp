#include "QueryEngine/Sql/CsvSample.h"

#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kHeadBytes = size_t{1} << 20;
constexpr size_t kTailBytes = size_t{1} << 12;
constexpr size_t kRowsThatVote = 200;

struct Bytes {
  std::string head;
  std::string tail;  ///< Empty if the head is all, or the file is compressed.
  bool isWholeFile = false;
  bool isCompressed = false;
};

Bytes readEnds(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  Bytes bytes{.head = std::string(kHeadBytes, '\0')};
  const int count = file ? gzread(file.get(), bytes.head.data(), kHeadBytes) : -1;
  int status = Z_ERRNO;
  if (file) gzerror(file.get(), &status);
  if (status != Z_OK) {
    throw InputError(status == Z_ERRNO ? "it cannot be read" : "its compressed data is damaged");
  }
  bytes.head.resize(static_cast<size_t>(count));
  bytes.isWholeFile = bytes.head.size() < kHeadBytes;
  bytes.isCompressed = gzdirect(file.get()) == 0;

  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (!bytes.isWholeFile && !bytes.isCompressed && !error && size > kHeadBytes + kTailBytes) {
    bytes.tail.resize(kTailBytes);
    std::ifstream(path, std::ios::binary)
        .seekg(static_cast<std::streamoff>(size - kTailBytes))
        .read(bytes.tail.data(), kTailBytes);
  }
  return bytes;
}

/// The length of the UTF-8 sequence of several bytes that starts `text`, or 0. The end of the
/// sample may cut it short.
size_t multiByteLength(std::string_view text, bool isWholeFile) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (isWholeFile && text.size() < length) return 0;
  const auto continues = [](char c) { return (c & 0xC0) == 0x80; };
  return std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

/// Western European text has only scattered bytes above 127, and none that is a control code.
std::string eightBitEncoding(std::string_view text, bool isWholeFile) {
  constexpr size_t kLongestAccentRun = 3;
  size_t firstInvalid = std::string_view::npos;
  bool looksLikeLatin1 = true;
  for (size_t i = 0, run = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    run = byte < 0x80 ? 0 : run + 1;
    if (run == 0) continue;
    if (const size_t length = multiByteLength(text.substr(i), isWholeFile)) {
      looksLikeLatin1 = looksLikeLatin1 && i + length > text.size();
      i += length - 1;
    } else {
      firstInvalid = std::min(firstInvalid, i);
      looksLikeLatin1 = looksLikeLatin1 && byte >= 0xA0 && run <= kLongestAccentRun;
    }
  }
  if (firstInvalid == std::string_view::npos) return "";
  if (looksLikeLatin1) return "latin-1";
  throw InputError(concat("line ", std::ranges::count(text.substr(0, firstInvalid), '\n') + 1,
                          " is not UTF-8, and the file does not look like Latin-1. Save it as "
                          "UTF-8, or name its encoding with read_csv(..., encoding = '...')"));
}

/// Keeps what gives a file its shape: ASCII. Other characters only stay different from it.
std::string narrowUtf16(std::string_view text) {
  std::string narrow;
  for (size_t i = text.starts_with("\xFF\xFE") ? 2 : 0; i + 1 < text.size(); i += 2) {
    narrow += text[i + 1] == '\0' && (text[i] & 0x80) == 0 ? text[i] : '?';
  }
  return narrow;
}

std::string decode(Bytes& bytes) {
  std::string& head = bytes.head;
  const auto isNul = [&head](size_t i) { return i < head.size() && head[i] == '\0'; };
  const bool isUtf32 = isNul(2) && isNul(3);
  if (head.starts_with("\xFE\xFF") || (isNul(0) && isNul(2)) || isUtf32) {
    throw InputError("its encoding is big-endian UTF-16 or UTF-32. Save it as UTF-8");
  }
  if (head.starts_with("\xFF\xFE") || (isNul(1) && isNul(3))) {
    head = narrowUtf16(head);
    bytes.tail = narrowUtf16(bytes.tail);
    return "utf-16";
  }
  if (head.starts_with("PK\x03\x04")) {
    throw InputError("it is a workbook or a ZIP archive, not text. Save it as CSV");
  }
  if (head.starts_with("\xEF\xBB\xBF")) head.erase(0, 3);
  std::string encoding = eightBitEncoding(head, bytes.isWholeFile);
  if (!encoding.empty()) {  // Cells are quoted in messages and in SQL.
    const auto isHigh = [](char c) { return (c & 0x80) != 0; };
    std::ranges::replace_if(head, isHigh, '?');
    std::ranges::replace_if(bytes.tail, isHigh, '?');
  }
  return encoding;
}

class RowSplitter {
 public:
  RowSplitter(std::string_view text, char separator) : text_(text), separator_(separator) {}

  std::vector<CsvRow> rows(size_t limit = SIZE_MAX) {
    std::vector<CsvRow> rows;
    while (position_ < text_.size() && rows.size() < limit) {
      if (!atLineEnd()) rows.push_back(row());
      endLine();
    }
    return rows;
  }

  bool sawMixedLineEnds() const { return mixed_; }

 private:
  bool at(char c) const { return position_ < text_.size() && text_[position_] == c; }
  bool atLineEnd() const { return position_ >= text_.size() || at('\n') || at('\r'); }

  void endLine() {
    const std::string_view rest = text_.substr(position_);
    const std::string_view end = rest.substr(0, rest.starts_with("\r\n") ? 2 : 1);
    if (firstLineEnd_.empty()) firstLineEnd_ = end;
    mixed_ = mixed_ || (!end.empty() && end != firstLineEnd_);
    position_ += end.size();
    ++line_;
  }

  CsvRow row() {
    CsvRow row{line_, {cell()}};
    while (at(separator_)) {
      ++position_;
      row.cells.push_back(cell());
    }
    return row;
  }

  std::string cell() {
    std::string cell;
    if (text_.substr(position_).starts_with(" \"")) cell += text_[position_++];
    for (bool isFirst = true; at('"'); isFirst = false) {
      if (!isFirst) cell += '"';
      const size_t close = std::min(text_.find('"', position_ + 1), text_.size());
      const std::string_view inside = text_.substr(position_ + 1, close - position_ - 1);
      cell += inside;
      line_ += static_cast<size_t>(std::ranges::count(inside, '\n'));
      position_ = std::min(close + 1, text_.size());
    }
    while (!atLineEnd() && !at(separator_)) cell += text_[position_++];
    return cell;
  }

  std::string_view text_;
  char separator_;
  size_t position_ = 0;
  size_t line_ = 1;
  std::string_view firstLineEnd_;
  bool mixed_ = false;
};

/// The separator and the width, above 1, on which the most rows agree.
void chooseSeparator(std::string_view text, CsvSample& sample) {
  sample.width = 1;
  size_t mostVotes = 0;
  // A comma comes last: where another separator does as well, commas are decimal or in the text.
  for (const char separator : {'\t', ';', '|', ','}) {
    std::map<size_t, size_t> votes;
    size_t voters = 0;
    for (const CsvRow& row : RowSplitter(text, separator).rows(kRowsThatVote)) {
      if (row.filledCells() == 0) continue;
      ++votes[row.cells.size()];
      ++voters;
    }
    const bool splitsMostRows = 2 * votes[1] <= voters;
    for (const auto& [width, count] : votes) {
      const bool isEnough = 2 * count >= voters || (separator == ',' && splitsMostRows);
      if (width == 1 || count <= mostVotes || !isEnough) continue;
      mostVotes = count;
      sample.separator = separator;
      sample.width = width;
    }
  }
}

/// The last rows of the file, from the last quote on, since that may lie inside a cell.
std::vector<CsvRow> tailRows(std::string_view tail, char separator) {
  const size_t quote = tail.rfind('"');
  const size_t start = tail.find('\n', quote == std::string_view::npos ? 0 : quote);
  if (start == std::string_view::npos) return {};
  std::vector<CsvRow> rows = RowSplitter(tail.substr(start), separator).rows();
  for (CsvRow& row : rows) row.line = 0;
  return rows;
}

}  // namespace

size_t CsvRow::filledCells() const {
  return static_cast<size_t>(
      std::ranges::count_if(cells, [](const std::string& cell) { return !trimmed(cell).empty(); }));
}

CsvSample sampleCsv(const std::string& path) {
  Bytes bytes = readEnds(path);
  CsvSample sample{.encoding = decode(bytes),
                   .isWholeFile = bytes.isWholeFile,
                   .isCompressed = bytes.isCompressed};
  if (!bytes.isWholeFile && bytes.head.ends_with('\r')) bytes.head.pop_back();
  chooseSeparator(bytes.head, sample);

  RowSplitter splitter(bytes.head, sample.separator);
  sample.rows = splitter.rows();
  sample.hasMixedLineEnds = splitter.sawMixedLineEnds();
  if (!bytes.isWholeFile && sample.rows.size() > 1) sample.rows.pop_back();
  for (CsvRow& row : tailRows(bytes.tail, sample.separator)) sample.rows.push_back(std::move(row));
  return sample;
}

std::string_view trimmed(std::string_view text) {
  const size_t begin = text.find_first_not_of(' ');
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(' ') + 1 - begin);
}

}  // namespace kiln
