#include "QueryEngine/Codegen/SqlValues/TypeSignature.h"

#include <algorithm>

#include "Shared/Log.h"

namespace kiln {
namespace {

using TypeSet = uint32_t;
constexpr TypeSet kSameAsFirst = 0;

TypeSet setOf(const Type& type) { return 1U << static_cast<unsigned>(type.id()); }

bool isNamedBy(const Type& type, std::string_view word) {
  if (word == "any") return type.id() != TypeId::Other;
  if (word == "integer") return type.isInteger();
  if (word == "float") return type.isFloating();
  if (word == "number") return type.isNumeric();
  if (word == "timestamp") return type.isTimestamp();
  if (type.id() == TypeId::Decimal) return word == "DECIMAL";
  if (type.id() == TypeId::Enum) return word == "ENUM";
  if (type.id() == TypeId::TimestampTz) return word == "TIMESTAMPTZ";
  return word == type.name();
}

TypeSet parseTypes(std::string_view text) {
  if (text == "same") return kSameAsFirst;
  TypeSet set = 0;
  for (const std::string_view word : splitText(text, "|")) {
    const TypeSet before = set;
    for (int id = 0; id <= static_cast<int>(TypeId::Other); ++id) {
      const Type type(static_cast<TypeId>(id));
      if (isNamedBy(type, word)) set |= setOf(type);
    }
    KILN_CHECK(set != before);
  }
  return set;
}

}  // namespace

TypeSignature::TypeSignature(std::string_view text) {
  const std::vector<std::string_view> sides = splitText(text, " -> ");
  std::string_view parameters = sides.front();
  repeats_ = parameters.ends_with("...");
  if (repeats_) parameters.remove_suffix(3);
  for (const std::string_view each : splitText(parameters, ", ")) {
    if (!each.empty()) parameters_.push_back(parseTypes(each));
  }
  result_ = parseTypes(sides.back());
}

bool TypeSignature::fits(std::span<const Type> args, const Type& result) const {
  if (repeats_ ? args.size() < parameters_.size() : args.size() != parameters_.size()) return false;
  const auto allows = [&](TypeSet set, const Type& type) {
    return ((set == kSameAsFirst ? setOf(args[0]) : set) & setOf(type)) != 0;
  };
  for (size_t i = 0; i < args.size(); ++i) {
    if (!allows(parameters_[std::min(i, parameters_.size() - 1)], args[i])) return false;
  }
  return allows(result_, result);
}

std::vector<std::string_view> splitText(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

}  // namespace kiln
