#include "QueryEngine/Readers/Csv/CsvText.h"

#include <fcntl.h>
#include <poll.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>

#include "QueryEngine/Readers/Credentials.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Reader = CsvText::Reader;
using std::placeholders::_1;
constexpr size_t kPieceBytes = size_t{1} << 16;

std::shared_ptr<FILE> ownFile(int descriptor, const std::string& path) {
  FILE* file = descriptor < 0 ? nullptr : fdopen(descriptor, "r");
  if (file == nullptr) cannotRead(path, std::generic_category().message(errno));
  return {file, fclose};
}

/// Does not wait for a FIFO's writer, since that wait could not be stopped.
std::shared_ptr<FILE> openFile(const std::string& path) {
  return ownFile(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
}

std::shared_ptr<FILE> spoolPipe(int pipe, const std::string& path, const StopToken& stop) {
  std::error_code unset;
  std::string name = std::filesystem::temp_directory_path(unset) / "kiln-csv-XXXXXX";
  const std::string copy = concat(path, " into ", name);
  auto spool = ownFile(mkostemp(name.data(), O_CLOEXEC), copy);
  unlink(name.c_str());
  bool hasBegun = false;  // Before its writer comes, a FIFO reads as if it had ended.
  for (std::string piece(kPieceBytes, '\0');; stop.check()) {
    pollfd input{.fd = pipe, .events = POLLIN};
    if (poll(&input, 1, 20) <= 0 && !hasBegun) continue;
    hasBegun = true;
    const ssize_t count = read(pipe, piece.data(), piece.size());
    if (count == 0) return spool;
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) cannotRead(path, std::generic_category().message(errno));
    if (write(fileno(spool.get()), piece.data(), count) != count) cannotRead(copy, "no room");
  }
}

/// `step(in, out)` takes from the start of `in`, which is empty only at the end of the input, and
/// gives the count that it wrote.
template <typename Step>
Reader filtered(Reader input, Step step) {
  return [input, step, piece = std::string(kPieceBytes, '\0'), at = size_t{0},
          end = size_t{0}](std::span<char> out) mutable {
    while (true) {
      if (at == end) at = 0, end = input(piece);
      std::span in(piece.data() + at, end - at);
      const size_t count = step(in, out);
      at = end - in.size();
      if (count > 0 || end == 0) return count;
    }
  };
}

Reader gunzipped(Reader input, const std::string& path) {
  const std::shared_ptr<z_stream> z(new z_stream{}, [](z_stream* s) { inflateEnd(s), delete s; });
  if (inflateInit2(z.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  return filtered(input, [z, path](std::span<char>& in, std::span<char> out) -> size_t {
    if (in.empty() && z->total_in == 0) return 0;
    z->next_in = reinterpret_cast<Bytef*>(in.data()), z->avail_in = in.size();
    z->next_out = reinterpret_cast<Bytef*>(out.data()), z->avail_out = out.size();
    int status = inflate(z.get(), Z_NO_FLUSH);
    if (status == Z_STREAM_END) status = inflateReset(z.get());  // Another member may follow.
    if (status != Z_OK) cannotRead(path, "its compressed data is damaged or cut short");
    in = in.last(z->avail_in);
    return out.size() - z->avail_out;
  });
}

Reader unzstded(Reader input, const std::string& path) {
  const std::shared_ptr<ZSTD_DCtx> z(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!z) throw std::bad_alloc();
  return filtered(input, [z, path, due = size_t{0}](auto& in, auto out) mutable -> size_t {
    if (in.empty() && due == 0) return 0;
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    due = ZSTD_decompressStream(z.get(), &to, &from);
    if (ZSTD_isError(due) != 0 || from.pos + to.pos == 0) {
      cannotRead(path, "its compressed data is damaged or cut short");
    }
    in = in.subspan(from.pos);
    return to.pos;
  });
}

Reader decoded(Reader input, const std::string& path, const std::string& encoding) {
  struct Converters {
    UErrorCode status = U_ZERO_ERROR;
    icu::LocalUConverterPointer from, to{ucnv_open("UTF-8", &status)};
    std::array<UChar, 1024> pivot{};
    UChar *read = pivot.data(), *written = read;
  };
  const auto c = std::make_shared<Converters>();
  c->from.adoptInstead(ucnv_open(encoding.c_str(), &c->status));
  ucnv_setToUCallBack(c->from.getAlias(), UCNV_TO_U_CALLBACK_STOP, {}, {}, {}, &c->status);
  return filtered(input, [c, path, encoding](std::span<char>& in, std::span<char> out) -> size_t {
    const char* from = in.data();
    char* to = out.data();
    ucnv_convertEx(c->to.getAlias(), c->from.getAlias(), &to, to + out.size(), &from,
                   from + in.size(), c->pivot.data(), &c->read, &c->written,
                   c->pivot.data() + c->pivot.size(), 0, in.empty() ? 1 : 0, &c->status);
    if (c->status == U_BUFFER_OVERFLOW_ERROR) c->status = U_ZERO_ERROR;
    if (c->status > U_ZERO_ERROR) {
      cannotRead(path, concat("its encoding is ", encoding, " only in part. Save it as UTF-8"));
    }
    in = in.subspan(from - in.data());
    return to - out.data();
  });
}

/// Whether all that is not ASCII reads as Western text in Windows-1252: accents that are few in a
/// row and form no UTF-8, and signs outside words.
bool isWestern(std::string_view text) {
  constexpr std::string_view kJoiners = "\x92\x96\x97\xA0\xB4", kSigns = "\x80\x85\x91\x93\x94\x99";
  const auto isLetter = [&](size_t i) { return i < text.size() && uint8_t(text[i]) > '@'; };
  for (size_t i = 0, run = 0; i < text.size(); ++i) {
    const uint8_t byte = text[i];
    run = byte < 0x80 ? 0 : run + 1;
    if (run > 3 || (run > 0 && validUtf8Bytes(text.substr(i, 4)) > 0)) return false;
    if (run == 0 || byte >= 0xC0 || kJoiners.find(text[i]) != std::string::npos) continue;
    if (byte < 0xA0 && kSigns.find(text[i]) == std::string::npos) return false;
    if (isLetter(i - 1) && isLetter(i + 1)) return false;
  }
  return true;
}

/// Empty where it is not certain. ICU sees only the cells that are not ASCII: given the others too,
/// it confidently names the encoding of their language.
std::string detectEncoding(std::string_view text, size_t validBytes) {
  std::string cells;
  std::set<std::string_view> seen;
  size_t distinctBytes = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find_first_of(",;\t\r\n", at), text.size());
    const std::string_view cell = text.substr(at, end - at);
    if (isAscii(cell)) continue;
    cells += concat(cell, ' ');
    distinctBytes += seen.insert(cell).second ? cell.size() : 0;
  }
  if (text.find('\0') < 4 || text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    cells = text;
  const auto size = static_cast<int32_t>(cells.size());
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), cells.data(), size, &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  const auto score = [&](int i) {
    return i < count ? ucsdet_getConfidence(matches[i], &status) : 0;
  };
  const bool isAmple = distinctBytes >= 48 && score(0) >= 25 && isAscii(text.substr(0, validBytes));
  std::string name =
      isAmple || score(0) == 100 ? ucsdet_getName(matches[0], &status) : "windows-1252";
  const auto readsAs = [&](const char* other) {
    return icu::UnicodeString(cells.data(), size, name.c_str()) ==
           icu::UnicodeString(cells.data(), size, other);
  };
  if (readsAs("windows-1252")) return isWestern(cells) ? "windows-1252" : "";
  // ICU does not tell these from their twins in Windows, which put some letters elsewhere.
  const bool hasTwin = (name == "ISO-8859-2" && !readsAs("windows-1250")) ||
                       (name == "ISO-8859-7" && !readsAs("windows-1253"));
  const bool isAhead = score(0) == 100 || 2 * score(0) >= 3 * score(1);
  return isAhead && !hasTwin && name != "UTF-8" && !name.starts_with("IBM") ? name : "";
}

}  // namespace

CsvText::CsvText(const Location& file, const StopToken& stop)
    : path_(file.remote ? plainPath(file.path) : file.path) {
  if (file.remote) {
    remote_ = std::make_shared<RemoteCopy>(file);
    stamp_.st_size = static_cast<off_t>(file.remote->bytes());
  } else {
    const std::shared_ptr<FILE> opened = openFile(path_);
    fstat(fileno(opened.get()), &stamp_);
    if (!S_ISREG(stamp_.st_mode)) {
      spool_ = spoolPipe(fileno(opened.get()), path_, stop);
      fstat(fileno(spool_.get()), &stamp_);
    }
  }
  const std::string magic = read(0, 4);
  if (magic == "PK\3\4") cannotRead(path_, "it is a workbook or a ZIP archive. Save it as CSV");
  if (magic.starts_with("\x1F\x8B") || magic == "\x28\xB5\x2F\xFD") {
    filters_.emplace_back(std::bind(magic[0] == '\x1F' ? gunzipped : unzstded, _1, path_));
  }

  // A character that the end of the head cuts is no fault. UTF-16 of ASCII is UTF-8 with NULs.
  constexpr size_t kHeadBytes = size_t{1} << 20;
  const std::string head = read(0, kHeadBytes + 4);
  const size_t valid = head.find('\0') < 2 ? 0 : validUtf8Bytes(head);
  if (valid >= std::min(head.size(), kHeadBytes)) return;
  const std::string encoding = detectEncoding(head, valid);
  if (encoding.empty()) {
    refuse(valid, "it is not UTF-8, and its encoding is not certain", kEncodingOption);
  }
  filters_.emplace_back(std::bind(decoded, _1, path_, encoding));
}

Reader CsvText::openLocal(uint64_t offset) const {
  const std::shared_ptr<FILE> file = spool_ ? spool_ : openFile(path_);
  return [this, file, at = offset](std::span<char> out) mutable {
    const ssize_t count = pread(fileno(file.get()), out.data(), out.size(), at);
    struct stat now{};
    if (count < 0 || fstat(fileno(file.get()), &now) != 0) {
      cannotRead(path_, std::generic_category().message(errno));
    }
    if (now.st_ino != stamp_.st_ino || now.st_size != stamp_.st_size ||
        std::memcmp(&now.st_mtim, &stamp_.st_mtim, sizeof(timespec)) != 0) {
      cannotRead(path_, "it changed while it was read. Run the statement again");
    }
    at += count;
    return static_cast<size_t>(count);
  };
}

Reader CsvText::open(uint64_t offset) const {
  const uint64_t start = filters_.empty() ? offset : 0;
  Reader reader = remote_ ? remote_->open(start) : openLocal(start);
  for (const auto& filter : filters_) reader = filter(std::move(reader));
  for (std::string skipped(offset - start, '\0'); !skipped.empty();) {
    const size_t count = reader(skipped);
    skipped.resize(count == 0 ? 0 : skipped.size() - count);
  }
  return reader;
}

std::string CsvText::read(uint64_t offset, size_t bytes) const {
  const Reader reader = open(offset);
  std::string text;
  for (size_t count = 1, size = 0; count > 0 && size < bytes; text.resize(size += count)) {
    text.resize(std::min(bytes, size + kPieceBytes));
    count = reader(std::span(text).subspan(size));
  }
  return text;
}

std::string CsvText::place(uint64_t offset) const {
  const Reader reader = open(0);
  std::string piece(kPieceBytes, '\0');
  uint64_t line = 1;
  char last = 0;
  for (size_t count = 1; offset > 0 && count > 0; offset -= count) {
    count = reader({piece.data(), std::min(offset, piece.size())});
    for (size_t i = 0; i < count; last = piece[i++]) {
      line += piece[i] == '\r' || (piece[i] == '\n' && last != '\r') ? 1 : 0;
    }
  }
  return concat(path_, ", line ", line);
}

void CsvText::refuse(uint64_t offset, const std::string& cause, const std::string& options) const {
  cannotRead(place(offset), concat(cause, ". Mend the file, or use read_csv(...) with ", options));
}

bool isAscii(std::string_view text) {
  uint64_t bits = 0;
  for (uint64_t word = 0; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
    std::memcpy(&word, text.data(), sizeof(word));
    bits |= word;
  }
  for (const uint8_t byte : text) bits |= byte;
  return (bits & 0x8080'8080'8080'8080) == 0;
}

size_t validUtf8Bytes(std::string_view text) {
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    if (text.size() - at >= 8 && isAscii(text.substr(at, 8))) {
      next += 8;
      continue;
    }
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): within ICU's macro.
    U8_NEXT(text.data(), next, text.size(), character);
    if (character < 0) return at;
  }
  return text.size();
}

}  // namespace kiln
