#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace kiln::differential {

/// What the generator knows of a value: enough to write SQL that cannot fail and has one answer.
enum class Sort : uint8_t {
  Bool,
  Small,    ///< An integer of any type, within ±30,000.
  Int,      ///< Within ±2^64.
  Huge,     ///< Any integer.
  Money,    ///< A DECIMAL within ±10^7, with at most 4 decimals.
  Decimal,  ///< Within ±10^20, with at most 10 decimals.
  Tame,     ///< A float whose sums are exact: in quarters within ±10^6, or not finite.
  Real,     ///< Any float.
  Text,
  Date,
  Timestamp,
  Zoned,  ///< A TIMESTAMPTZ.
  Uuid,
  Blob,
  Json,  ///< Valid.
  Ints,  ///< A BIGINT[] of small ones.
  Texts,
  Pair,  ///< A STRUCT(n BIGINT, t VARCHAR), where n is small.
  Pairs,
  Map,     ///< From VARCHAR to a small BIGINT.
  Other,   ///< Of any type: it can be grouped and sorted, but does not mix with other values.
  Approx,  ///< Its last bits are open, so it can only be shown.
  Same,    ///< In a rule: one of the sorts before `Other`, the same throughout.
  Query,
};

/// Whether every value of sort `a` is also of sort `b`.
bool isA(Sort a, Sort b);

/// SQL as a tree, which tells the shrinker what it may change.
struct Sql {
  Sql() = default;
  Sql(std::string words) : text(std::move(words)) {}
  Sql(const char* words) : text(words) {}

  Sql& operator<<(Sql part) {
    parts.push_back(std::move(part));
    return *this;
  }
  std::string str() const;

  std::string text;  ///< Stands before the parts.
  std::vector<Sql> parts;
  std::string separator;  ///< Makes the parts a list, from which any but the last may be dropped.
  std::optional<Sort> sort;  ///< Anything else of this sort may take its place.
  bool isOptional = false;
};

template <typename... Parts>
Sql sequence(Parts... parts) {
  Sql sql;
  (sql << ... << Sql(std::move(parts)));
  return sql;
}

template <typename... Parts>
Sql optionally(Parts... parts) {
  Sql sql = sequence(std::move(parts)...);
  sql.isOptional = true;
  return sql;
}

Sql listWith(std::string separator);
Sql ofSort(Sort sort, Sql sql);

/// A column that a query can name.
struct Attribute {
  std::string name;
  Sort sort = Sort::Other;
  std::vector<std::string> samples;  ///< Constants at and near its values.
  int domain = -1;                   ///< Columns of one domain have values in common.
  double repeats = 1e18;             ///< About the most rows that share a value.
};

struct TableRecipe {
  /// A script. A file goes into `folder`.
  std::string createStatements(const std::string& folder) const;

  std::string name;
  uint64_t firstRow = 0;
  uint64_t endRow = 0;
  std::vector<Attribute> columns;     ///< The first is unique.
  std::vector<std::string> formulas;  ///< Of each column, from the row number `i`.
  std::string parquetOptions;         ///< Makes it a view of a file that is written with them.
};

struct Case {
  /// As a file for `SqlTests`.
  std::string toTestFile() const;

  std::string forced;  ///< Names from Shared/Forced.h.
  std::string timeZone = "UTC";
  std::vector<TableRecipe> tables;
  Sql query;
  bool keepsOrder = false;  ///< The rows must come in the table's order.
  bool isAnalytic = false;  ///< It uses something from the analytic part of the grammar.
};

}  // namespace kiln::differential
