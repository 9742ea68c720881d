#include "Tools/Cli/Formats.h"

#include <algorithm>

#include "Tools/Cli/Box.h"
#include "Tools/Cli/Console.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

std::string csvField(std::string_view text, std::string_view nullText) {
  const auto isSpecial = [](unsigned char c) {
    return c < ' ' || c >= 0x7f || c == ',' || c == '"';
  };
  const bool needsQuotes = text == nullText || std::ranges::any_of(text, isSpecial);
  return needsQuotes ? enclosed(text, '"') : std::string(text);
}

void printCsv(const TextResult& result, const std::string& nullText) {
  std::string out;
  const auto addLine = [&](std::span<const CellView> cells) {
    for (const CellView& cell : cells) {
      out += cell ? csvField(*cell, nullText) : nullText;
      out += ',';
    }
    out.back() = '\n';
    printIfLong(out);
  };
  std::vector<CellView> names;
  for (const ResultColumn& column : result.columns()) names.emplace_back(column.name);
  addLine(names);
  result.forEachRow(addLine);
  print(out);
}

std::string jsonValue(const CellView& cell, ValueKind kind) {
  if (!cell) return "null";
  // JSON has no NaN or infinity, and a number needs a digit before its point.
  if (kind == ValueKind::Other || cell->ends_with("nan") || cell->ends_with("inf")) {
    return jsonString(*cell);
  }
  std::string text(*cell);
  if (text.starts_with('.') || text.starts_with("-.")) text.insert(text.find('.'), "0");
  return text;
}

void printJson(const TextResult& result) {
  const auto& columns = result.columns();
  std::vector<std::string> keys;
  keys.reserve(columns.size());
  for (const ResultColumn& column : columns) keys.push_back(jsonString(column.name) + ':');

  std::string out = "[";
  const char* opening = "{";
  result.forEachRow([&](std::span<const CellView> cells) {
    out += opening;
    opening = ",\n{";
    for (size_t i = 0; i < cells.size(); ++i) {
      out.append(keys[i]).append(jsonValue(cells[i], columns[i].kind)) += ',';
    }
    out.back() = '}';
    printIfLong(out);
  });
  print(out + "]\n");
}

}  // namespace

void printResult(Session& session, Result result, const PrintOptions& options) {
  if (options.format == "box") return printBox(session, std::move(result), options);
  const TextResult text(session, std::move(result));
  options.format == "csv" ? printCsv(text, options.nullText) : printJson(text);
}

}  // namespace kiln::tools
