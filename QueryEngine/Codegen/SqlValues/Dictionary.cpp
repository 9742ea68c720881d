#include "QueryEngine/Codegen/SqlValues/Dictionary.h"

#include <algorithm>

namespace kiln {
namespace {

/// How many entries satisfy `isEarly`, which holds for those at the front only.
uint64_t countEarly(const Column& dictionary, FunctionRef<bool(std::string_view)> isEarly) {
  uint64_t low = 0;
  uint64_t high = dictionary.rows();
  while (low < high) {
    const uint64_t middle = low + (high - low) / 2;
    if (isEarly(std::get<std::string>(dictionary.at(middle)))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

SqlValue codedString(const ColumnPtr& dictionary, const Value& code) {
  SqlValue value = SqlValue::integer(TypeId::Varchar, code, {0, dictionary->rows() - 1});
  value.facts.dictionary = dictionary;
  value.facts.ascii = dictionary->statistics().ascii;
  return value;
}

}  // namespace

CodeRange codesEqualTo(const Column& dictionary, std::string_view text) {
  const uint64_t begin =
      countEarly(dictionary, [&](std::string_view entry) { return entry < text; });
  const bool found =
      begin < dictionary.rows() && std::get<std::string>(dictionary.at(begin)) == text;
  return {begin, found ? begin + 1 : begin};
}

CodeRange codesStartingWith(const Column& dictionary, std::string_view prefix) {
  return {codesEqualTo(dictionary, prefix).begin,
          countEarly(dictionary, [&](std::string_view entry) {
            return entry.substr(0, prefix.size()) <= prefix;
          })};
}

Bool hasCodeIn(ValueContext& context, const SqlValue& coded, CodeRange codes) {
  const IrType type = coded.bits.type();
  const Value offset = coded.bits - context.argument(type, codes.begin);
  return lessUnsigned(offset, context.argument(type, codes.end - codes.begin));
}

ColumnPtr makeDictionary(std::vector<std::string> texts, const Type& type) {
  std::sort(texts.begin(), texts.end());
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  const ColumnPtr column = makeColumn(type, {texts.begin(), texts.end()});
  return column->encoding().kind == Encoding::Kind::Dictionary ? column->dictionary() : column;
}

SqlValue codedLiteral(ValueContext& context, const ColumnPtr& dictionary, std::string_view text) {
  return codedString(dictionary, context.argument(kI32, codesEqualTo(*dictionary, text).begin));
}

SqlValue labelAt(ValueContext& context, const std::vector<std::string>& labels,
                 const Bounded& position) {
  const ColumnPtr dictionary = makeDictionary(labels);
  std::vector<uint32_t> codes;
  codes.reserve(labels.size());
  for (const std::string& label : labels) {
    codes.push_back(static_cast<uint32_t>(codesEqualTo(*dictionary, label).begin));
  }
  Emitter& emit = context.emitter();
  const Value address = emit.element(constantArray(context, codes), kI32, position.bits());
  return codedString(dictionary, emit.loadInvariant(kI32, address));
}

}  // namespace kiln
