#include "CudaMgr/Bench/ArgumentData.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Sizes.h"

namespace kiln::bench {
namespace {

/// Calls `visit` with a zero of the type.
template <typename Visit>
void withType(ElementType type, Visit visit) {
  const auto pick = [&]<typename... Types>(Types... zeros) {
    ((sizeof(Types) == type.bytes ? visit(zeros) : void()), ...);
  };
  if (type.kind == 'f') pick(_Float16{}, float{}, double{});
  if (type.kind == 'i') pick(int8_t{}, int16_t{}, int32_t{}, int64_t{});
  if (type.kind == 'u') pick(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
}

uint64_t splitMix(uint64_t state) {
  uint64_t x = state * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

template <typename T>
T scalarAt(const SweepPoint& point, const std::string& text, ElementType type) {
  if constexpr (std::is_integral_v<T>) {
    const int64_t value = point.number(text);
    if (!std::in_range<T>(value)) throw InputError(concat(value, " does not fit ", type.name()));
    return static_cast<T>(value);
  } else {
    const std::string* named = point.find(text);
    const std::string& digits = named != nullptr ? *named : text;
    double value = 0;
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value);
    return static_cast<T>(
        error == std::errc() && stop == end ? value : static_cast<double>(point.number(text)));
  }
}

template <typename T>
void fillRandom(std::span<T> values, std::optional<T> bound, uint64_t seed) {
  if (bound && !(*bound > 0)) throw InputError("The bound of random values must be above 0");
  uint64_t state = splitMix(seed + 1);
  for (T& value : values) {
    const uint64_t bits = splitMix(++state);
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(bound ? static_cast<unsigned __int128>(bits) * *bound >> 64 : bits);
    } else {
      value = static_cast<T>(static_cast<double>(bits >> 40) * 0x1p-24 * bound.value_or(1));
    }
  }
}

template <typename T>
bool agrees(T actual, T expected, double tolerance) {
  if (actual == expected || std::is_integral_v<T>) return actual == expected;
  const auto a = static_cast<double>(actual);
  const auto b = static_cast<double>(expected);
  return (std::isnan(a) && std::isnan(b)) ||
         (std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b)));
}

template <typename T>
std::string spell(T value) {
  if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else {
    using Printed = std::conditional_t<sizeof(T) == sizeof(double), double, float>;
    char text[32];
    return {text, std::to_chars(text, std::end(text), static_cast<Printed>(value)).ptr};
  }
}

/// What follows `key` in a .npy header, between `open` and `close`.
std::string_view headerValue(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos) throw InputError("its header is damaged");
  return header.substr(begin + 1, end - begin - 1);
}

ArgumentData parseNpy(std::string_view file) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  if (!file.starts_with(kMagic) || file.size() < 12) throw InputError("it is not a .npy file");
  const size_t lengthBytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], lengthBytes);
  if (length > file.size() - 8 - lengthBytes) throw InputError("it is cut off");
  const std::string_view header = file.substr(8 + lengthBytes, length);
  const std::string_view data = file.substr(8 + lengthBytes + length);

  const std::string_view code = headerValue(header, "'descr'", '\'', '\'');
  const auto type =
      code.size() == 3 && code[0] != '>'
          ? ElementType::parse(concat(code[1] == 'b' ? 'u' : code[1], 8 * (code[2] - '0')))
          : std::nullopt;
  if (!type) throw InputError(concat("its type ", code, " is not a plain little-endian number"));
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
  if (data.size() / type->bytes < count) throw InputError("it is cut off");
  return {*type, {data.begin(), data.begin() + static_cast<ptrdiff_t>(count * type->bytes)}};
}

}  // namespace

std::optional<ElementType> ElementType::parse(std::string_view name) {
  for (const char kind : {'i', 'u', 'f'}) {
    for (const size_t bytes : {1, 2, 4, 8}) {
      const ElementType type{kind, bytes};
      if (type.name() == name && name != "f8") return type;
    }
  }
  return std::nullopt;
}

std::string ElementType::name() const { return concat(kind, 8 * bytes); }

ArgumentData ArgumentData::filled(ElementType type, size_t count, const std::string& fill,
                                  const SweepPoint& point, uint64_t seed) {
  ArgumentData array{type, std::vector<char>(count * type.bytes)};
  withType(type, [&]<typename T>(T) {
    const std::span values(reinterpret_cast<T*>(array.bytes.data()), count);
    if (fill == "random") {
      fillRandom<T>(values, std::nullopt, seed);
    } else if (fill.starts_with("random:")) {
      fillRandom<T>(values, scalarAt<T>(point, fill.substr(fill.find(':') + 1), type), seed);
    } else if (fill == "iota") {
      for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(i);
    } else {
      std::ranges::fill(values, scalarAt<T>(point, fill, type));
    }
  });
  return array;
}

ArgumentData ArgumentData::load(const std::string& path) {
  const std::string file = device::readFile(path);
  try {
    return parseNpy(file);
  } catch (const InputError& error) {
    throw InputError(concat("Cannot use ", path, ": ", error.what()));
  }
}

std::optional<std::string> ArgumentData::differenceOf(const std::vector<char>& actual,
                                                      double tolerance) const {
  size_t wrong = 0;
  std::string first;
  withType(type, [&]<typename T>(T) {
    const auto* got = reinterpret_cast<const T*>(actual.data());
    const auto* wanted = reinterpret_cast<const T*>(bytes.data());
    for (size_t i = 0; i < count(); ++i) {
      if (agrees(got[i], wanted[i], tolerance) || wrong++ != 0) continue;
      first = concat("element ", i, " is ", spell(got[i]), ", not ", spell(wanted[i]));
    }
  });
  if (wrong == 0) return std::nullopt;
  return concat(wrong, " of ", count(), " values are wrong; ", first);
}

}  // namespace kiln::bench
