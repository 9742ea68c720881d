#include "Tools/Cli/Parameters.h"

#include <algorithm>
#include <cctype>
#include <regex>

#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

/// The type that SQL gives a number written so; empty for other text, such as 007. Left as text,
/// 0.5 would be rounded wherever it met an integer.
std::string typeOfNumber(const std::string& text) {
  constexpr size_t kMostDigits = 38;
  static const std::regex kNumber(R"(-?(0|[1-9]\d*|(?=\.))(?:\.(\d+))?(e[-+]?\d{1,3})?)",
                                  std::regex::icase);
  std::smatch parts;
  if (text.size() > 2 * kMostDigits || !std::regex_match(text, parts, kNumber)) return "";
  const size_t scale = parts.length(2);
  const size_t digits = parts.length(1) + scale;
  if (digits == 0 || digits > kMostDigits) return "";
  if (parts[3].matched) return "DOUBLE";
  if (scale > 0) return formatted("DECIMAL(%zu,%zu)", digits, scale);
  if (digits <= 9) return "INTEGER";
  return digits <= 18 ? "BIGINT" : "HUGEINT";
}

bool isNameCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; }

}  // namespace

bool Parameters::set(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) return false;
  const size_t colon = std::min(assignment.find(':'), equals);
  const std::string name = lowerCase(assignment.substr(0, colon));
  if (name.empty() || !std::ranges::all_of(name, isNameCharacter)) return false;
  const std::string text(assignment.substr(equals + 1));
  const std::string type = colon == equals
                               ? typeOfNumber(text)
                               : std::string(assignment.substr(colon + 1, equals - colon - 1));
  byName_[name] = {text, type, name};
  return true;
}

std::vector<SqlParameter> Parameters::valuesFor(std::string_view statement) const {
  std::vector<SqlParameter> values;
  for (const std::string& name : parameterNames(statement)) {
    const auto found = byName_.find(name);
    if (found == byName_.end()) {
      throw InputError(
          formatted("The parameter $%s has no value: give it one with --param %s=VALUE "
                    "or .param %s=VALUE",
                    name.c_str(), name.c_str(), name.c_str()));
    }
    values.push_back(found->second);
  }
  return values;
}

std::string Parameters::list() const {
  std::string text;
  for (const auto& [name, value] : byName_)
    text +=
        name + (value.type.empty() ? "" : ':' + value.type) + '=' + value.text.value_or("") + '\n';
  return text;
}

}  // namespace kiln::tools
