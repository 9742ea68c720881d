#include "QueryEngine/Plan/HostValues.h"

#include <charconv>

#include "Shared/Text.h"

namespace kiln {

ExprPtr parameterRef(size_t index, Type type) {
  return call(concat('$', index + 1), std::move(type), {});
}

std::optional<size_t> parameterIndex(const Expr& expr) {
  if (!expr.function.starts_with('$') || !expr.args.empty()) return std::nullopt;
  const char* end = expr.function.data() + expr.function.size();
  uint16_t number = 0;
  const auto [stop, error] = std::from_chars(expr.function.data() + 1, end, number);
  if (error != std::errc() || stop != end || number == 0) return std::nullopt;
  return number - 1;
}

}  // namespace kiln
