#include "QueryEngine/Split/Spread.h"

#include <algorithm>

namespace kiln::split {

const ExprPtr& withoutIntegerCasts(const ExprPtr& value) {
  const bool widens =
      value->isCall("cast") && value->type.isInteger() && value->args[0]->type.isInteger();
  return widens ? withoutIntegerCasts(value->args[0]) : value;
}

bool Spread::hasKey(size_t position, const ExprPtr& value) const {
  return std::ranges::any_of(keys[position], [&](const ExprPtr& key) {
    return bounds.empty() ? sameExpr(*key, *value)
                          : sameExpr(*withoutIntegerCasts(key), *withoutIntegerCasts(value));
  });
}

std::optional<std::vector<size_t>> Spread::findKeys(const std::vector<ExprPtr>& values) const {
  if (keys.empty()) return std::nullopt;
  std::vector<size_t> positions;
  for (size_t key = 0; key < keys.size(); ++key) {
    const auto found =
        std::ranges::find_if(values, [&](const ExprPtr& value) { return hasKey(key, value); });
    if (found == values.end()) return std::nullopt;
    positions.push_back(found - values.begin());
  }
  return positions;
}

void Spread::addAlias(const ExprPtr& value, const ExprPtr& alias) {
  for (size_t key = 0; key < keys.size(); ++key) {
    if (hasKey(key, value) && !hasKey(key, alias)) keys[key].push_back(alias);
  }
}

Spread Spread::withKeys(const std::vector<ExprPtr>& values,
                        const std::vector<size_t>& positions) const {
  Spread spread{.kind = Kind::Split, .bounds = bounds};
  for (const size_t position : positions) spread.keys.push_back({values[position]});
  return spread;
}

ExprPtr Spread::destination(size_t shares) const {
  const auto number = [](size_t value) { return literal(Int128{value}, TypeId::Int32); };
  if (keys.empty()) return number(0);
  std::vector<ExprPtr> args;
  if (bounds.empty()) {
    args.push_back(number(shares));
    for (const Key& key : keys) args.push_back(key.front());
    return call("partition_of", TypeId::Int32, std::move(args));
  }
  const ExprPtr& key = keys.front().front();
  const ExprPtr wide = key->type == TypeId::Int128 ? key : call("cast", TypeId::Int128, {key});
  for (size_t share = bounds.size(); share > 0; --share) {
    args.push_back(call(">=", TypeId::Boolean, {wide, literal(bounds[share - 1], TypeId::Int128)}));
    args.push_back(number(share));
  }
  args.push_back(number(0));
  return call("case", TypeId::Int32, std::move(args));
}

bool Spread::operator==(const Spread& other) const {
  const auto sameKey = [](const Key& a, const Key& b) {
    return std::ranges::is_permutation(
        a, b, [](const ExprPtr& x, const ExprPtr& y) { return sameExpr(*x, *y); });
  };
  return kind == other.kind && bounds == other.bounds &&
         std::ranges::equal(keys, other.keys, sameKey);
}

std::optional<Spread> hashedBy(const std::vector<ExprPtr>& values) {
  Spread spread{.kind = Spread::Kind::Split};
  for (const ExprPtr& value : values) {
    if (value->type != TypeId::Interval) spread.keys.push_back({value});  // 1 month = 30 days.
  }
  return spread.keys.empty() ? std::nullopt : std::optional(spread);
}

}  // namespace kiln::split
