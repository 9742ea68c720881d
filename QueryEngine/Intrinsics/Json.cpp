#include "QueryEngine/Intrinsics/Json.h"

#include "QueryEngine/Intrinsics/FloatText.h"
#include "QueryEngine/Intrinsics/Parse.h"
#include "QueryEngine/Intrinsics/Scanner.h"

using namespace kiln::runtime;

extern "C" int32_t kiln_write_code_point(Byte* to, int32_t point);

namespace {

bool isBlank(Byte byte) {
  return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r');
}

/// A place in a text. Past the end it sees zeros.
struct Reader {
  const Byte* text;
  int32_t size;
  int32_t at;

  Byte peek(int32_t ahead = 0) const { return at + ahead < size ? text[at + ahead] : 0; }

  Byte skipBlanks() {
    while (isBlank(peek())) ++at;
    return peek();
  }

  bool take(Byte byte) {
    const bool isThere = peek() == byte;
    at += isThere ? 1 : 0;
    return isThere;
  }

  template <int kSize>
  bool takeWord(const char (&word)[kSize], Byte ignoredBits = 0) {
    uint64_t wanted = 0;
    for (int i = 0; i < kSize - 1; ++i) wanted |= static_cast<uint64_t>(word[i]) << (8 * i);
    if (at + kSize - 1 > size ||
        ((loadWord(text + at) | eachByte(ignoredBits)) & firstBytes(kSize - 1)) != wanted)
      return false;
    at += kSize - 1;
    return true;
  }

  int32_t takeDigits() {
    const int32_t start = at;
    while (isDigit(peek())) ++at;
    return at - start;
  }

  /// Within a string: to the next quote, backslash or control character.
  Byte skipPlainText() {
    for (; at < size; at += 8) {
      const uint64_t word = loadWord(text + at);
      const uint64_t below = ((word ^ eachByte('"')) - eachByte(1)) |
                             ((word ^ eachByte('\\')) - eachByte(1)) | (word - eachByte(' '));
      if (const uint64_t found = below & ~word & eachByte(0x80)) {
        at += __builtin_ctzll(found) / 8;
        break;
      }
    }
    return peek();
  }

  /// -1 unless there are four hexadecimal digits.
  int32_t takeUnit() {
    int32_t unit = 0;
    for (int i = 0; i < 4 && unit >= 0; ++i, ++at)
      unit = hexValue(peek()) < 0 ? -1 : unit * 16 + hexValue(peek());
    return unit;
  }

  /// At a backslash: the code point that it stands for, or -1.
  [[gnu::noinline]] int32_t takeEscape() {
    const Byte letter = peek(1);
    at += 2;
    if (letter == '"' || letter == '\\' || letter == '/') return letter;
    if (letter != 'u')
      return letter == 'n'
                 ? 10
                 : (letter == 't'
                        ? 9
                        : (letter == 'r' ? 13 : (letter == 'b' ? 8 : (letter == 'f' ? 12 : -1))));
    const int32_t high = takeUnit();
    if (high < 0xD800 || high > 0xDFFF) return high;
    const int32_t low = high < 0xDC00 && takeWord("\\u") ? takeUnit() : -1;
    return low < 0xDC00 || low > 0xDFFF ? -1 : 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
  }

  /// The same, but `this` need not lie in memory for the sake of a rare call.
  int32_t escape() {
    Reader copy = *this;
    const int32_t point = copy.takeEscape();
    at = copy.at;
    return point;
  }

  bool takeString() {
    ++at;
    while (skipPlainText() == '\\') {
      if (escape() < 0) return false;
    }
    return take('"');
  }

  /// A number or a word. -1 if it is neither.
  int32_t takeAtom() {
    const bool isNegative = take('-');
    if (!isDigit(peek())) {
      if (!isNegative && (takeWord("true") || takeWord("false"))) return kJsonBoolean;
      if (!isNegative && takeWord("null")) return kJsonNull;
      return takeWord("nan", 0x20) || takeWord("infinity", 0x20) || takeWord("inf", 0x20) ? kJsonRaw
                                                                                          : -1;
    }
    if (!take('0')) takeDigits();
    bool isReal = take('.');
    if (isReal && takeDigits() == 0) return -1;
    if (take('e') || take('E')) {
      if (!take('+')) take('-');
      if (takeDigits() == 0) return -1;
      isReal = true;
    }
    return isReal ? kJsonReal : (isNegative ? kJsonSigned : kJsonUnsigned);
  }

  void skipValue() {
    int32_t depth = 0;
    do {
      const Byte byte = peek();
      if (byte == '"') {
        takeString();
      } else if (depth == 0 && (byte | 0x20) != '{') {
        takeAtom();
      } else {
        depth += (byte | 0x20) == '{' ? 1 : ((byte | 0x20) == '}' ? -1 : 0);
        ++at;
      }
    } while (depth > 0);
  }

  /// From after an opening bracket or an item, to the next item. False at the closing bracket.
  bool toNextItem() {
    if (skipBlanks() == ',') ++at;
    return (skipBlanks() | 0x20) != '}';
  }

  void skipKey() {
    takeString();
    skipBlanks();
    ++at;
    skipBlanks();
  }

  /// Whether the string here is `key`.
  bool spells(const Byte* key, int32_t keySize) const {
    Reader in{text, size, at + 1};
    for (int32_t done = 0;;) {
      const int32_t start = in.at;
      const Byte stop = in.skipPlainText();
      if (in.at - start > keySize - done || !equalBytes(text + start, key + done, in.at - start))
        return false;
      done += in.at - start;
      if (stop == '"') return done == keySize;
      Byte bytes[4];
      for (int32_t i = 0, count = kiln_write_code_point(bytes, in.escape()); i < count;
           ++i, ++done) {
        if (done == keySize || key[done] != bytes[i]) return false;
      }
    }
  }
};

/// Whether a number's text is what writing its value would give.
bool isShortest(const Byte* text, int32_t size, int32_t kind) {
  if (kind != kJsonReal) return kind != kJsonSigned || text[1] != '0';
  constexpr int32_t kExactDigits = 15;
  for (int32_t i = 0; i < size; ++i) {
    if ((text[i] | 0x20) == 'e') return false;
  }
  Reader digits{text, size, text[0] == '-' ? 1 : 0};
  return size - digits.at <= kExactDigits + 1 && (text[size - 1] != '0' || text[size - 2] == '.') &&
         !digits.takeWord("0.000000");
}

/// Null if Kiln cannot read it exactly.
Byte* writeReal(Byte* to, const Byte* text, int32_t size, const uint64_t* powers) {
  double value = 0;
  if (size > kLongestRun || kiln_parse_float(text, size, 0, powers, &value) != kParsed ||
      __builtin_isinf(value))
    return nullptr;
  return kiln_write_float(to, value, kAsJson, powers);
}

Byte* writeEscaped(Byte* to, int32_t point) {
  if (point >= ' ' && point != '"' && point != '\\') return to + kiln_write_code_point(to, point);
  *to++ = '\\';
  const bool hasLetter = point >= 8 && point <= 13 && point != 11;
  *to++ =
      hasLetter ? 0x7266'006E'7462 >> (8 * (point - 8)) : (point < ' ' ? 'u' : point);  // "btn fr"
  if (hasLetter || point >= ' ') return to;
  for (int shift = 12; shift >= 0; shift -= 4) *to++ = hexDigit(point >> shift & 15, 'A');
  return to;
}

int32_t memberAt(Reader in, const Byte* key, int32_t keySize) {
  if (in.at < 0 || !in.take('{')) return kNoValue;
  for (; in.toNextItem(); in.skipValue()) {
    const bool isWanted = in.spells(key, keySize);
    in.skipKey();
    if (isWanted) return in.at;
  }
  return kNoValue;
}

}  // namespace

extern "C" {

/// The offset of the text's one value; or minus kMalformed, or minus kUnusual if it nests too deep.
[[gnu::noinline]] int32_t kiln_json_check(const Byte* text, int32_t size) {
  Reader in{text, size, 0};
  in.skipBlanks();
  const int32_t root = in.at;
  uint64_t open = 1;  // After the highest bit, one for each level: whether it is an object.
  const auto isClosing = [&](Byte byte) {
    return open > 1 && ((open & 1) != 0 ? byte == '}' : byte == ']');
  };
  for (;;) {
    Byte byte = in.skipBlanks();
    const bool closes = isClosing(byte);
    if (!closes && open > 1 && (open & 1) != 0) {
      if (byte != '"' || !in.takeString() || in.skipBlanks() != ':') return -kMalformed;
      ++in.at;
      byte = in.skipBlanks();
    }
    if (byte == '{' || byte == '[') {
      if (open >> 63 != 0) return -kUnusual;
      open = open * 2 + (byte == '{' ? 1 : 0);
      ++in.at;
      continue;
    }
    if (!closes && (byte == '"' ? !in.takeString() : in.takeAtom() < 0)) return -kMalformed;
    for (byte = in.skipBlanks(); isClosing(byte); byte = in.skipBlanks()) {
      open /= 2;
      ++in.at;
    }
    if (open == 1) return in.at == size ? root : -kMalformed;
    if (!in.take(',')) return -kMalformed;
  }
}

[[gnu::noinline]] int32_t kiln_json_end(const Byte* text, int32_t size, int32_t at) {
  Reader in{text, size, at};
  in.skipValue();
  return in.at;
}

/// The first key or element of the object or array at `at`, if `isFirst`; else the one after the
/// value there. kNoValue at the end.
int32_t kiln_json_next(const Byte* text, int32_t size, int32_t at, int32_t isFirst) {
  Reader in{text, size, isFirst != 0 ? at + 1 : kiln_json_end(text, size, at)};
  return in.toNextItem() ? in.at : kNoValue;
}

[[gnu::noinline]] int32_t kiln_json_value_of_key(const Byte* text, int32_t size, int32_t at) {
  Reader in{text, size, at};
  in.skipKey();
  return in.at;
}

/// 0 unless it is an array.
[[gnu::noinline]] int32_t kiln_json_length(const Byte* text, int32_t size, int32_t at) {
  if (text[at] != '[') return 0;
  int32_t count = 0;
  for (at = kiln_json_next(text, size, at, 1); at >= 0; at = kiln_json_next(text, size, at, 0))
    ++count;
  return count;
}

/// Counted from 0, or backward from -1. Here and below, `at` may be kNoValue.
[[gnu::noinline]] int32_t kiln_json_element(const Byte* text, int32_t size, int32_t at,
                                            int64_t index) {
  if (at < 0 || text[at] != '[') return kNoValue;
  if (index < 0) index += kiln_json_length(text, size, at);
  if (index < 0) return kNoValue;
  for (at = kiln_json_next(text, size, at, 1); at >= 0 && index > 0; --index)
    at = kiln_json_next(text, size, at, 0);
  return at;
}

[[gnu::noinline]] int32_t kiln_json_member(const Byte* text, int32_t size, int32_t at,
                                           const Byte* key, int32_t keySize) {
  return memberAt({text, size, at}, key, keySize);
}

/// `path` is such as $.a."b c"[1][#-1], or one key.
[[gnu::noinline]] int32_t kiln_json_follow(const Byte* text, int32_t size, int32_t at,
                                           const Byte* path, int32_t pathSize) {
  Reader steps{path, pathSize, 0};
  const bool isOneKey = pathSize > 0 && !steps.take('$');
  while (steps.at < pathSize) {
    if (!isOneKey && steps.take('[')) {
      const bool isBackward = steps.takeWord("#-") || steps.take('-');
      Scanner digits(path + steps.at, pathSize - steps.at);
      const int32_t index = digits.takeNumber(1, 9);
      if (steps.takeDigits() > 9 || index < (isBackward ? 1 : 0) || !steps.take(']'))
        return kUnusualPath;
      at = kiln_json_element(text, size, at, isBackward ? -index : index);
      continue;
    }
    if (isOneKey ? steps.peek() == '/' : !steps.take('.')) return kUnusualPath;
    const bool isQuoted = !isOneKey && steps.take('"');
    const int32_t start = steps.at;
    for (; steps.at < pathSize; ++steps.at) {
      const Byte byte = steps.peek();
      if (isQuoted ? byte == '"' : !isOneKey && (byte == '.' || byte == '[')) break;
      if (byte == '\\' || byte == '"' || (byte == '*' && steps.at == start)) return kUnusualPath;
    }
    const int32_t keySize = steps.at - start;
    if (keySize == 0 || (isQuoted && !steps.take('"'))) return kUnusualPath;
    at = kiln_json_member(text, size, at, path + start, keySize);
  }
  return at;
}

/// A JsonKind.
[[gnu::noinline]] int32_t kiln_json_kind(const Byte* text, int32_t size, int32_t at) {
  Reader in{text, size, at};
  const Byte first = in.peek();
  if (first == '"' || first == '[' || first == '{')
    return first == '"' ? kJsonString : (first == '[' ? kJsonArray : kJsonObject);
  const int32_t kind = in.takeAtom();
  if ((kind != kJsonUnsigned && kind != kJsonSigned) || in.at - at < 20) return kind;
  if (in.at - at > 20) return kJsonRaw;
  unsigned __int128 magnitude = 0;
  for (at += kind == kJsonSigned ? 1 : 0; at < in.at; ++at)
    magnitude = magnitude * 10 + (text[at] - '0');
  return magnitude <= (kind == kJsonSigned ? uint64_t{1} << 63 : UINT64_MAX) ? kind : kJsonRaw;
}

/// Whether the value in [at, end) has no escape or blank, and is written just as DuckDB would.
[[gnu::noinline]] int32_t kiln_json_is_plain(const Byte* text, int32_t at, int32_t end) {
  for (Reader in{text, end, at}; in.at < end;) {
    const int32_t start = in.at;
    const Byte byte = in.peek();
    if (in.take('"')) {
      if (in.skipPlainText() != '"') return 0;
      ++in.at;
    } else if (byte == '-' || isDigit(byte)) {
      const int32_t kind = in.takeAtom();
      if (!isShortest(text + start, in.at - start, kind)) return 0;
    } else if (isBlank(byte) || (byte == ',' && (in.peek(1) | 0x20) == '}')) {
      return 0;
    } else {
      ++in.at;
    }
  }
  return 1;
}

/// Writes that value, or with `unquotes` the characters of a string. Returns the end, or null if it
/// has a number that Kiln cannot read exactly.
[[gnu::noinline]] Byte* kiln_json_write(Byte* to, const Byte* text, int32_t at, int32_t end,
                                        int32_t unquotes, const uint64_t* powers) {
  const bool isBare = unquotes != 0 && text[at] == '"';
  bool isInString = false;
  for (Reader in{text, end, at}; in.at < end && to != nullptr;) {
    int32_t start = in.at;
    const Byte byte = in.peek();
    if (byte == '\\') {
      const int32_t point = in.escape();
      to = isBare ? to + kiln_write_code_point(to, point) : writeEscaped(to, point);
    } else if (!isInString && (byte == '-' || isDigit(byte))) {
      const int32_t kind = in.takeAtom();
      if (kind == kJsonReal) {
        to = writeReal(to, text + start, in.at - start, powers);
        continue;
      }
      for (start += isShortest(text + start, in.at - start, kind) ? 0 : 1; start < in.at; ++start)
        *to++ = text[start];
    } else {
      ++in.at;
      isInString ^= byte == '"';
      const bool isSpare =
          !isInString && (isBlank(byte) || (byte == ',' && (in.skipBlanks() | 0x20) == '}'));
      if (!isSpare && !(isBare && byte == '"')) *to++ = byte;
    }
  }
  return to;
}

}  // extern "C"
