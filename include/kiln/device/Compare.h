#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "kiln/device/Buffer.h"

namespace kiln::device {

/// `E4M3` and `E5M2` are the two kinds of fp8, as CUDA has them.
enum class ElementType : uint8_t {
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  E4M3,
  E5M2,
  F16,
  BF16,
  F32,
  F64
};

template <typename T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8 && (std::is_integral_v<T> || sizeof(T) >= 4))
constexpr ElementType elementTypeOf() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? ElementType::F32 : ElementType::F64;
  const int step = (sizeof(T) >= 2) + (sizeof(T) >= 4) + (sizeof(T) >= 8);
  return static_cast<ElementType>(step + (std::is_signed_v<T> ? 0 : 4));
}

/// A buffer, and what it holds.
struct Elements {
  Buffer buffer;
  ElementType type = ElementType::U8;
};

struct Difference {
  uint64_t count = 0;  ///< Of elements that differ.
  uint64_t first = 0;  ///< The index of the first.
  std::string text;    ///< Such as "2 of 64 values are wrong; element 5 is 1.5, not 2".
};

/// Compares buffers where they are, so that only the first difference comes to the host. For one
/// thread at a time.
class Comparer {
 public:
  explicit Comparer(Device device);
  Comparer(Comparer&&) noexcept;
  Comparer& operator=(Comparer&&) noexcept;
  ~Comparer();

  /// Works on the device's default stream, and waits. Integers must be equal. A NaN agrees with a
  /// NaN.
  /// @param tolerance  For floats: this share of the expected value, or of 1 if that is larger.
  /// @throws InputError  The sizes differ.
  std::optional<Difference> compare(const Elements& actual, const Buffer& expected,
                                    double tolerance = 0);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::device
