#include "QueryEngine/Readers/Csv/CsvRecords.h"

#include <bit>
#include <cstring>

namespace kiln {
namespace {

/// The first separator or line end, eight bytes at a time.
char* endOfCell(char* at, char separator) {
  constexpr uint64_t kOnes = 0x0101'0101'0101'0101;
  for (uint64_t word = 0;; at += sizeof(word)) {
    std::memcpy(&word, at, sizeof(word));
    const auto match = [word](uint8_t c) { return ((word ^ kOnes * c) - kOnes) & ~word; };
    const uint64_t found = (match(separator) | match('\n') | match('\r')) & kOnes << 7;
    if (found != 0) return at + std::countr_zero(found) / 8;
  }
}

}  // namespace

CsvRecords::CsvRecords(const CsvText& text, char separator, uint64_t begin, uint64_t end,
                       bool inQuotes)
    : text_(text), reader_(text.open(begin)), separator_(separator), base_(begin), end_(end) {
  if (!inQuotes) return;
  buffer_ = "\"", size_ = 1, --base_;
  fill();
  next();  // The rest of a record that is not ours.
}

void CsvRecords::fill() {
  constexpr size_t kLeast = size_t{1} << 16, kMost = size_t{1} << 28;
  buffer_.erase(0, at_);
  base_ += at_, size_ -= at_, at_ = 0;
  if (size_ > kMost) text_.refuse(base_, "a quote or a line does not end", "quote = ''");
  const size_t wanted = std::max(kLeast, 2 * size_);
  buffer_.resize(wanted + sizeof(uint64_t));
  while (size_ < wanted && !hasAll_) {
    const size_t count = reader_({&buffer_[size_], wanted - size_});
    size_ += count, hasAll_ = count == 0;
  }
  buffer_[size_] = '\n';  // Ends every search.
  isAscii_ = isAscii({buffer_.data(), size_});
}

bool CsvRecords::next() {
  if (at_ >= size_ && !hasAll_) fill();
  offset = base_ + at_;
  if (at_ >= size_ || offset >= end_) return false;
  while (!split()) fill();
  return true;
}

/// False if the buffer ends too soon to tell.
bool CsvRecords::split() {
  char* const start = &buffer_[at_];
  char* const end = &buffer_[size_];
  char* at = start;
  bool hasEscapes = false;
  for (cells.clear();; ++at) {
    char* first = at;
    if (at[*at == ' ' ? 1 : 0] != '"') {
      at = endOfCell(at, separator_);
      cells.emplace_back().text = {first, at};
    } else {
      for (at = first += *at == ' ' ? 2 : 1;; at += 2, hasEscapes = true) {
        at = static_cast<char*>(std::memchr(at, '"', end - at));
        if (at == nullptr && !hasAll_) return false;
        if (at == nullptr) text_.refuse(offset, "a quote is never closed", "quote = ''");
        if (at[1] != '"') break;
      }
      cells.push_back({{first, at}, true});
      while (*++at == ' ') continue;
    }
    if (*at == '\n' || *at == '\r') break;
    if (*at == separator_) continue;
    text_.refuse(offset, "text follows a closing quote", "quote = '' or escape = '\\'");
  }
  if (at + 1 >= end && !hasAll_) return false;
  if (!isAscii_ && start + validUtf8Bytes({start, at}) != at) {
    text_.refuse(offset, "it is not UTF-8, as the lines before are", kEncodingOption);
  }
  at_ += at - start + (at[0] == '\r' && at[1] == '\n' ? 2 : 1);
  for (CsvCell& cell : std::span(cells).first(hasEscapes ? cells.size() : 0)) {
    if (!cell.isQuoted || cell.text.find('"') == std::string::npos) continue;
    char* out = start + (cell.text.data() - start);
    for (const char* in = out, *last = cell.text.end(); in < last; in += *out++ == '"' ? 2 : 1)
      *out = *in;
    cell.text = {cell.text.data(), out};
  }
  return true;
}

bool endsInQuotes(std::string_view lines, char separator, bool inQuotes) {
  for (size_t at = lines.find('"'); at != std::string_view::npos; at = lines.find('"', at + 1)) {
    if (inQuotes) {
      inQuotes = lines.substr(at).starts_with("\"\"");
      at += inQuotes ? 1 : 0;
    } else {
      const size_t first = at > 0 && lines[at - 1] == ' ' ? at - 1 : at;
      const char before = first == 0 ? '\n' : lines[first - 1];
      inQuotes = before == separator || before == '\n' || before == '\r';
    }
  }
  return inQuotes;
}

}  // namespace kiln
