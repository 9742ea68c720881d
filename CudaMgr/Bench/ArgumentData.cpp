#include "CudaMgr/Bench/ArgumentData.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Sizes.h"

namespace kiln::bench {
namespace {

using Bits = ElementFormat::Bits;

uint64_t splitMix(uint64_t state) {
  uint64_t x = state * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

int64_t integerAt(const SweepPoint& point, const std::string& text, ElementType type) {
  const int64_t value = point.number(text);
  const __int128 half = formatOf(type).signBit();
  const __int128 least = type <= ElementType::I64 ? -half : 0;
  if (value < least || value >= least + 2 * half)
    throw InputError(concat(value, " does not fit ", nameOf(type)));
  return value;
}

double realAt(const SweepPoint& point, const std::string& text) {
  const std::string* named = point.find(text);
  const std::string& digits = named != nullptr ? *named : text;
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  return error == std::errc() && stop == end ? value : static_cast<double>(point.number(text));
}

/// Stores the low bytes of `bitsAt(i)` as each element.
template <typename BitsAt>
void fillWith(ArgumentData& array, BitsAt bitsAt) {
  const auto fillAs = [&]<typename T>(T) {
    if (sizeof(T) != formatOf(array.type).bytes) return;
    auto* values = reinterpret_cast<T*>(array.bytes.data());
    for (size_t i = 0, count = array.count(); i < count; ++i) values[i] = static_cast<T>(bitsAt(i));
  };
  fillAs(uint8_t{}), fillAs(uint16_t{}), fillAs(uint32_t{}), fillAs(uint64_t{});
}

/// What follows `key` in a .npy header, between `open` and `close`.
std::string_view headerValue(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos) throw InputError("its header is damaged");
  return header.substr(begin + 1, end - begin - 1);
}

ArgumentData parseNpy(std::string_view file, std::optional<ElementType> raw) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  if (!file.starts_with(kMagic) || file.size() < 12) throw InputError("it is not a .npy file");
  const size_t lengthBytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], lengthBytes);
  if (length > file.size() - 8 - lengthBytes) throw InputError("it is cut off");
  const std::string_view header = file.substr(8 + lengthBytes, length);
  const std::string_view data = file.substr(8 + lengthBytes + length);

  const std::string_view code = headerValue(header, "'descr'", '\'', '\'');
  std::optional<ElementType> type;
  if (code.size() == 3 && code[0] != '>') {
    const unsigned bytes = code[2] - '0';
    type = elementTypeNamed(concat(code[1] == 'b' ? 'u' : code[1], 8 * bytes));
    const bool isRaw = !type || code[1] == 'u';
    if (raw && isRaw && formatOf(*raw).exponentBits != 0 && bytes <= 2 &&
        formatOf(*raw).bytes == bytes)
      type = raw;
  }
  if (!type) {
    throw InputError(concat("its type ", code,
                            " is not a plain little-endian number. Name bf16 or fp8 before the "
                            "file, as in bf16:x.npy"));
  }
  const size_t width = formatOf(*type).bytes;
  size_t count = 1;
  size_t longSides = 0;
  for (const std::string& side : splitAt(headerValue(header, "'shape'", '(', ')'), ',')) {
    if (side.find_first_not_of(' ') == std::string::npos) continue;
    const uint64_t extent = countAt({}, side);
    if (__builtin_mul_overflow(count, extent, &count)) throw InputError("its header is damaged");
    longSides += extent > 1 ? 1 : 0;
  }
  if (longSides > 1 && header.find("True") != std::string_view::npos) {
    throw InputError("it is in Fortran order; save numpy.ascontiguousarray of it");
  }
  if (data.size() / width < count) throw InputError("it is cut off");
  return {*type, {data.begin(), data.begin() + static_cast<ptrdiff_t>(count * width)}};
}

}  // namespace

ArgumentData ArgumentData::filled(ElementType type, size_t count, const std::string& fill,
                                  const SweepPoint& point, uint64_t seed) {
  const ElementFormat format = formatOf(type);
  const bool isFloat = format.exponentBits != 0;
  ArgumentData array{type, std::vector<char>(count * format.bytes)};
  const auto random = [start = splitMix(seed + 1)](size_t i) { return splitMix(start + i + 1); };
  if (fill == "random" && !isFloat) {
    fillWith(array, random);
  } else if (fill == "random" || fill.starts_with("random:")) {
    const std::string text = fill == "random" ? "1" : fill.substr(fill.find(':') + 1);
    const double real = realAt(point, text);
    if (!(real > 0)) throw InputError("The bound of random values must be above 0");
    const Bits whole = isFloat ? 0 : integerAt(point, text, type);
    fillWith(array, [&](size_t i) -> Bits {
      return isFloat ? roundTo(format, static_cast<double>(random(i) >> 40) * 0x1p-24 * real)
                     : static_cast<unsigned __int128>(random(i)) * whole >> 64;
    });
  } else if (fill == "iota") {
    fillWith(array,
             [&](size_t i) { return isFloat ? roundTo(format, static_cast<double>(i)) : i; });
  } else {
    const Bits bits = isFloat ? roundTo(format, realAt(point, fill)) : integerAt(point, fill, type);
    fillWith(array, [bits](size_t) { return bits; });
  }
  return array;
}

ArgumentData ArgumentData::load(const std::string& path, std::optional<ElementType> raw) {
  const std::string file = device::readFile(path);
  try {
    return parseNpy(file, raw);
  } catch (const InputError& error) {
    throw InputError(concat("Cannot use ", path, ": ", error.what()));
  }
}

}  // namespace kiln::bench
