#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Session.h"

namespace kiln::tools {

enum class ValueKind : uint8_t { Boolean, ExactNumber, Float, Double, Other };

struct ResultColumn {
  std::string name;
  std::string type;  ///< As SQL spells it.
  ValueKind kind = ValueKind::Other;
};

/// A value as text, or nothing for NULL.
using Cell = std::optional<std::string>;
using CellView = std::optional<std::string_view>;
using Row = std::vector<Cell>;

uint64_t countRows(const Result& result);

/// A result with every value spelled out.
class TextResult {
 public:
  /// `result` must have a schema.
  /// @param asJson  See `Session::toText`.
  TextResult(Session& session, Result result, const std::vector<bool>& asJson = {});

  const std::vector<ResultColumn>& columns() const { return columns_; }

  /// The views live as long as this object; the span, until `visit` returns.
  void forEachRow(const std::function<void(std::span<const CellView>)>& visit) const;

  std::vector<Row> rows() const;

 private:
  std::vector<ResultColumn> columns_;
  Result text_;
};

/// Runs a query in DuckDB.
TextResult askDuckDb(Session& session, std::string_view query);

}  // namespace kiln::tools
