#include "Tools/Cli/Formats.h"

#include <algorithm>
#include <array>
#include <functional>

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

bool looksNumeric(std::string_view text) {
  return text.find_first_not_of("0123456789+-.,/ eE") == std::string_view::npos &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

/// Whether a reader could take the text for a value of another type.
bool mayBeRetyped(std::string_view text) {
  const std::string lower = lowerCase(text);
  const std::string_view word = std::string_view(lower).substr(lower.starts_with('-') ? 1 : 0);
  if (std::ranges::count(std::array{"true", "false", "nan", "inf", "infinity"}, word) != 0)
    return true;
  const size_t last = text.find_last_not_of("0123456789");
  const bool endsInYear = last != text.npos && text[last] == ' ' && text.size() - last == 5;
  return text.find_first_of("0123456789") != text.npos &&
         (text.find_first_of("0123456789") == text.find_first_not_of("+-.( ") || endsInYear ||
          text.find(':') != text.npos);
}

/// Whether a spreadsheet would take the text for a formula. For files, `SessionOptions::safeCsv`
/// has DuckDB apply the same rule.
bool startsFormula(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r\n").find(text[first]) != std::string_view::npos;
}

/// Spells out some rows at a time, at least once, and drops each batch once it is done.
void forEachPiece(Session& session, Result result, const std::vector<bool>& asJson,
                  const std::function<void(const TextResult&, bool isFirst)>& visit) {
  constexpr int64_t kPieceValues = int64_t{1} << 18;
  size_t position = 0;
  const auto next = [&] {
    if (position < result.batches.size()) return std::move(result.batches[position++]);
    return result.more ? result.more->next() : Owned<ArrowArray>();
  };
  Owned<ArrowArray> batch = next();
  for (bool isFirst = true; isFirst || batch; isFirst = false) {
    ArrowSchema lent = *result.schema;
    lent.release = [](ArrowSchema* self) { self->release = nullptr; };
    Result piece{.schema = Owned<ArrowSchema>(&lent), .typeNames = result.typeNames};
    for (int64_t values = 0; batch && values < kPieceValues; batch = next()) {
      values += batch->length * result.schema->n_children;
      piece.batches.push_back(std::move(batch));
    }
    visit(TextResult(session, std::move(piece), asJson), isFirst);
  }
}

/// Leaves in `out` what is not yet worth printing.
void printCsv(const TextResult& result, bool withHeader, const PrintOptions& options,
              std::string& out) {
  const std::string nullText = options.nullText.value_or("");
  const auto& columns = result.columns();
  bool isHeader = true;
  // Without quotes, a reader could take a name or a lone value for several, or names for a row.
  const auto misleads = [&](std::string_view text, size_t i) {
    if ((isHeader || columns.size() == 1) && text.find_first_of(";|") != std::string_view::npos) {
      return true;
    }
    if (isHeader) return std::ranges::all_of(columns, looksNumeric, &ResultColumn::name);
    return columns[i].type == "VARCHAR" && mayBeRetyped(text);
  };
  const auto addLine = [&](std::span<const CellView> cells) {
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!cells[i]) {
        out += nullText;
      } else if (options.safeCsv && (isHeader || columns[i].kind == ValueKind::Other)) {
        // In quotes, since a spreadsheet may take a semicolon for the separator.
        out += enclosed((startsFormula(*cells[i]) ? "'" : "") + std::string(*cells[i]), '"');
      } else if (misleads(*cells[i], i)) {
        out += enclosed(*cells[i], '"');
      } else {
        out += csvField(*cells[i], nullText);
      }
      out += ',';
    }
    out.back() = '\n';
    printIfLong(out);
  };
  std::vector<CellView> names;
  for (const ResultColumn& column : result.columns()) names.emplace_back(column.name);
  if (withHeader) addLine(names);
  isHeader = false;
  result.forEachRow(addLine);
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

bool isNestedOrJson(std::string_view type) {
  return type.ends_with(']') || type.starts_with("STRUCT(") || type.starts_with("MAP(") ||
         type.starts_with("UNION(") || type == "JSON" || type == "VARIANT";
}

/// Adds DuckDB's JSON, with its numbers as `jsonValue` spells those of a column.
void appendNested(std::string_view json, std::string& out) {
  for (size_t at = 0, end = 0; at < json.size(); at = end) {
    if (json[at] == '"') {
      for (end = at + 1; end < json.size() && json[end] != '"';) end += json[end] == '\\' ? 2 : 1;
      out += json.substr(at, ++end - at);
      continue;
    }
    end = std::max(std::min(json.find_first_of("[]{},:", at), json.size()), at + 1);
    std::string word = lowerCase(json.substr(at, end - at));
    if (word.ends_with("infinity")) word.resize(word.size() - 5);
    out += jsonValue(word, ValueKind::Double);
  }
}

void printJson(Session& session, Result result) {
  std::vector<bool> isNested;
  std::ranges::transform(result.typeNames, std::back_inserter(isNested), isNestedOrJson);
  std::string out = "[";
  const char* opening = "{";
  forEachPiece(session, std::move(result), isNested,
               [&](const TextResult& piece, bool /*isFirst*/) {
                 const auto& columns = piece.columns();
                 std::vector<std::string> keys;
                 keys.reserve(columns.size());
                 for (const ResultColumn& column : columns)
                   keys.push_back(jsonString(column.name) + ':');
                 piece.forEachRow([&](std::span<const CellView> cells) {
                   out += opening;
                   opening = ",\n{";
                   for (size_t i = 0; i < cells.size(); ++i) {
                     out += keys[i];
                     if (cells[i] && isNested[i]) {
                       appendNested(*cells[i], out);
                     } else {
                       out += jsonValue(cells[i], columns[i].kind);
                     }
                     out += ',';
                   }
                   out.back() = '}';
                   printIfLong(out);
                 });
               });
  print(out + "]\n");
}

}  // namespace

bool isOutputName(std::string_view path) {
  std::string name = lowerCase(path.substr(0, path.find('?', path.find("://"))));
  const auto endsWith = [&](std::string_view extension) { return name.ends_with(extension); };
  if (std::ranges::any_of(std::array{".parquet", ".arrow", ".feather"}, endsWith)) return true;
  if (endsWith(".gz") || endsWith(".zst")) name.resize(name.rfind('.'));
  return std::ranges::any_of(std::array{".csv", ".tsv", ".json", ".jsonl", ".ndjson"}, endsWith);
}

void printResult(Session& session, Result result, const PrintOptions& options) {
  if (options.format == "box" || options.format == "line")
    return printBox(session, std::move(result), options);
  if (options.format == "json") return printJson(session, std::move(result));
  std::string rest;
  forEachPiece(session, std::move(result), {}, [&](const TextResult& piece, bool isFirst) {
    printCsv(piece, isFirst && options.hasHeader, options, rest);
  });
  print(rest);
}

}  // namespace kiln::tools
