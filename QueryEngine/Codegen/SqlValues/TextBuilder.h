#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

/// Collects the pieces of a string, and then allocates room for the longest that they can make.
class TextBuilder {
 public:
  explicit TextBuilder(const FunctionCall& call) : call_(call) {}

  void character(char ascii);
  void textIf(const Bool& condition, std::string_view ascii);
  /// A plain string.
  void text(const SqlValue& value);
  /// The digits of a number that is not negative, filled with zeros to `fewest`.
  void digits(const Bounded& value, int fewest);
  /// `value` / 10^`digits`, which is below 1, from its point to its last digit other than 0.
  void fraction(const Bounded& value, int digits);

  /// Keeps the pieces that `body` adds only where `condition` holds.
  void onlyIf(const Bool& condition, FunctionRef<void()> body);

  /// Writes ASCII at an address, and returns the end.
  using Piece = std::function<Value(const Value&)>;
  void add(Int128 maxBytes, Piece piece);

  SqlValue finish() const;

 private:
  void wordOfDigits(const Bounded& value, const Bounded& fewest);

  const FunctionCall& call_;
  std::vector<Piece> pieces_;
  Int128 maxBytes_ = 0;
  bool ascii_ = true;
};

}  // namespace kiln
