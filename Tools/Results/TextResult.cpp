#include "Tools/Results/TextResult.h"

#include <utility>

namespace kiln::tools {
namespace {

ValueKind kindOf(std::string_view type) {
  if (type == "BOOLEAN") return ValueKind::Boolean;
  if (type == "FLOAT") return ValueKind::Float;
  if (type == "DOUBLE") return ValueKind::Double;
  if (type.starts_with("DECIMAL(") && type.ends_with(')')) return ValueKind::ExactNumber;
  if (type.starts_with('U')) type.remove_prefix(1);
  for (const char* integer : {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}) {
    if (type == integer) return ValueKind::ExactNumber;
  }
  return ValueKind::Other;
}

template <typename Offset>
std::string_view stringAt(const ArrowArray& column, int64_t index) {
  const Offset* offsets = static_cast<const Offset*>(column.buffers[1]) + index;
  return {static_cast<const char*>(column.buffers[2]) + offsets[0],
          static_cast<size_t>(offsets[1] - offsets[0])};
}

CellView cellAt(const ArrowSchema& field, const ArrowArray& column, int64_t row) {
  const int64_t index = column.offset + row;
  const auto* validity = static_cast<const uint8_t*>(column.buffers[0]);
  if (validity != nullptr && (validity[index / 8] >> (index % 8) & 1) == 0) return std::nullopt;
  const bool isLarge = field.format[0] == 'U';
  return isLarge ? stringAt<int64_t>(column, index) : stringAt<int32_t>(column, index);
}

}  // namespace

uint64_t countRows(const Result& result) {
  uint64_t count = 0;
  for (const auto& batch : result.batches) count += batch->length;
  return count;
}

TextResult::TextResult(Session& session, Result result, const std::vector<bool>& asJson) {
  for (int64_t i = 0; i < result.schema->n_children; ++i) {
    const std::string& type = result.typeNames.at(i);
    columns_.push_back({result.schema->children[i]->name, type, kindOf(type)});
  }
  text_ = session.toText(std::move(result), asJson);
}

void TextResult::forEachRow(const std::function<void(std::span<const CellView>)>& visit) const {
  std::vector<CellView> cells(columns_.size());
  for (const auto& batch : text_.batches) {
    for (int64_t row = 0; row < batch->length; ++row) {
      for (size_t i = 0; i < cells.size(); ++i) {
        cells[i] = cellAt(*text_.schema->children[i], *batch->children[i], batch->offset + row);
      }
      visit(cells);
    }
  }
}

std::vector<Row> TextResult::rows() const {
  std::vector<Row> rows;
  forEachRow([&](std::span<const CellView> row) { rows.emplace_back(row.begin(), row.end()); });
  return rows;
}

TextResult askDuckDb(Session& session, std::string_view query) {
  return {session, session.execute(query, {.executor = Executor::DuckDb})};
}

}  // namespace kiln::tools
