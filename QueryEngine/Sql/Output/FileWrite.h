#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Sql/Output/WriteFiles.h"

namespace kiln {

/// A COPY TO or an EXPORT DATABASE, in pieces of SQL.
struct FileWrite {
  std::string query;                           ///< Empty for an export.
  std::string database;                        ///< Not SQL but the name, if an export gives one.
  std::string target;                          ///< An expression.
  std::map<std::string, std::string> options;  ///< By name in lower case; a value may be empty.

  /// Nothing for any other statement.
  /// @throws InputError  The options are malformed, or the write would happen inside a PREPARE or
  ///                     an EXPLAIN ANALYZE, where nothing could guard it.
  static std::optional<FileWrite> of(const Statement& statement);

  bool isExport() const { return query.empty(); }
  bool isSet(const std::string& booleanOption, const WriteContext& context) const;

  /// The statement, with `path` for its target.
  std::string sql(const std::string& path) const;
};

/// The value of an expression, or a bare word itself, as in an option. Empty for NULL.
std::string evaluateText(const std::string& sql, const WriteContext& context);

/// The pieces between the commas that no bracket encloses.
std::vector<std::span<const Token>> splitAtOuterCommas(std::span<const Token> tokens);

}  // namespace kiln
