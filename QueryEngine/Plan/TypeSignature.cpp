#include "QueryEngine/Plan/TypeSignature.h"

#include <map>

#include "Shared/Log.h"

namespace kiln {
namespace {

constexpr std::string_view kArrow = "-> ";

std::map<std::string, uint32_t, std::less<>> idsByWord() {
  std::map<std::string, uint32_t, std::less<>> ids{{"same", 0}};
  for (int id = 0; id <= static_cast<int>(TypeId::Other); ++id) {
    const Type type(static_cast<TypeId>(id));
    const auto add = [&](const std::string& word, bool holds) {
      ids[word] |= holds ? 1U << id : 0;
    };
    add("any", type.id() < TypeId::Opaque);
    add("flat", type.id() < TypeId::List);
    add("nested", type.isNested());
    add("UNKNOWN", type.id() == TypeId::Opaque);
    add("VARCHAR", type.isText());
    add("integer", type.isInteger());
    add("float", type.isFloating());
    add("number", type.isNumeric());
    add("timestamp", type.isTimestamp());
    add("DECIMAL", type.id() == TypeId::Decimal);
    add("ENUM", type.id() == TypeId::Enum);
    add("TIMESTAMPTZ", type.id() == TypeId::TimestampTz);
    if (type.id() != TypeId::Enum) add(type.name(), true);
  }
  return ids;
}

bool allows(const TypeSignature::Choices& choices, const Type& type, std::span<const Type> args) {
  return choices.isSame() ? type.id() == args[0].id() : choices.covers(type);
}

}  // namespace

TypeSignature::Choices::Choices(std::string_view text) : text(text) {
  static const auto kIds = idsByWord();
  for (const std::string_view word : splitText(text, "|")) {
    const auto found = kIds.find(word);
    KILN_CHECK(found != kIds.end());
    ids |= found->second;
  }
}

TypeSignature::TypeSignature(std::string_view text)
    : text(text), result(text.substr(text.find(kArrow) + kArrow.size())) {
  if (text.starts_with(kArrow)) return;
  std::string_view list = text.substr(0, text.find(kArrow) - 1);
  repeats = list.ends_with("...");
  if (repeats) list.remove_suffix(3);
  for (const std::string_view each : splitText(list, ", ")) parameters.emplace_back(each);
}

bool TypeSignature::takes(std::span<const Type> args) const {
  if (!takes(args.size())) return false;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!allows(parameter(i), args[i], args)) return false;
  }
  return true;
}

bool TypeSignature::gives(const Type& type, std::span<const Type> args) const {
  return allows(result, type, args);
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
