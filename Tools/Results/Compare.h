#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "Tools/Results/TextResult.h"

namespace kiln::tools {

/// Says how two answers differ, or holds nothing when they agree.
using Difference = std::optional<std::string>;

/// Compares rows as text, but FLOAT values within a relative 1e-5 and DOUBLE within 1e-9, since a
/// float sum depends on its order. Columns beyond those given are ignored.
class RowComparer {
 public:
  explicit RowComparer(std::span<const ResultColumn> columns) : columns_(columns) {}

  bool sameCell(size_t column, const Cell& a, const Cell& b) const;
  Difference inOrder(std::span<const Row> actual, std::span<const Row> expected) const;
  Difference inAnyOrder(std::span<const Row> actual, std::span<const Row> expected) const;

  /// Each of `actual` must have a row of its own among `candidates`.
  Difference among(std::span<const Row> actual, std::span<const Row> candidates) const;

 private:
  bool sameRow(const Row& a, const Row& b) const;
  int compareExactColumns(const Row& a, const Row& b) const;
  std::vector<const Row*> sorted(std::span<const Row> rows) const;
  std::vector<const Row*> unmatched(std::span<const Row> rows, std::span<const Row> others) const;

  std::span<const ResultColumn> columns_;
};

/// Compares the columns' number and types.
Difference compareColumns(const TextResult& actual, const TextResult& expected);

/// Compares an answer to `query` with DuckDB's, allowing what SQL leaves open: any order without
/// ORDER BY, any order of the rows that tie in it, and any choice among rows that tie at a LIMIT.
/// To see those ties it may run a variant of the query in `duckDb`.
Difference compareAnswers(Session& duckDb, std::string_view query, const TextResult& actual,
                          const TextResult& expected);

}  // namespace kiln::tools
