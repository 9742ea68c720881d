#include "Tests/Differential/Case.h"

#include "Shared/Text.h"

namespace kiln::differential {

bool isA(Sort a, Sort b) {
  if (a == b) return true;
  if (a == Sort::Small) return b == Sort::Int || b == Sort::Huge;
  return (a == Sort::Int && b == Sort::Huge) || (a == Sort::Money && b == Sort::Decimal) ||
         (a == Sort::Tame && b == Sort::Real);
}

std::string Sql::str() const {
  return text + join(parts, separator, [](const Sql& part) { return part.str(); });
}

Sql listWith(std::string separator) {
  Sql sql;
  sql.separator = std::move(separator);
  return sql;
}

Sql ofSort(Sort sort, Sql sql) {
  sql.sort = sort;
  return sql;
}

std::string TableRecipe::createStatements(const std::string& folder) const {
  std::string sql = "SELECT";
  for (size_t i = 0; i < columns.size(); ++i) {
    sql += concat(i == 0 ? "" : ",", "\n  ", formulas[i], " AS ", columns[i].name);
  }
  sql += concat("\nFROM range(", firstRow, ", ", endRow, ") r(i)");
  if (parquetOptions.empty()) return concat("CREATE OR REPLACE TABLE ", name, " AS ", sql, ';');
  const std::string path = concat('\'', folder, '/', name, ".parquet'");
  return concat("COPY (", sql, ") TO ", path, " (", parquetOptions, ");\nCREATE OR REPLACE VIEW ",
                name, " AS FROM ", path, ';');
}

std::string Case::toTestFile() const {
  std::string file = forced.empty() ? "" : concat("force ", forced, "\n\n");
  file += concat("statement ok\nSET TimeZone = '", timeZone, "'\n\n");
  for (const TableRecipe& table : tables) {
    file += concat("statement ok\n", table.createStatements("${TEST_DIR}"), "\n\n");
  }
  return concat(file, keepsOrder ? "compare\n" : "compare ties\n", query.str(), '\n');
}

}  // namespace kiln::differential
