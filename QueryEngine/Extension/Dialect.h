#pragma once

// What means the same in the host and in Kiln, whose semantics are those of DuckDB 1.5. All else is
// declined. Tests/Extension/test_semantics.py compares the two for each entry.
//
// Where Kiln fails, the host runs the subtree. So only a value of Kiln's can be a difference.

#include <optional>

#include "QueryEngine/Extension/Host.h"

namespace kiln::extension {

/// @throws Declined  A setting changes what expressions mean.
void requireUsualSettings(ClientContext& context);

/// The type or the value in Kiln's SQL.
/// @throws Declined
std::string spellType(const LogicalType& type);
std::string spellValue(const Value& value);

/// `text` as that type. Kiln's binder may choose another for a call than the host's did.
std::string typed(const std::string& text, const LogicalType& type);

/// A cast that follows the host's, if Kiln has one.
std::optional<std::string> spellCast(const std::string& operand, const LogicalType& from,
                                     const LogicalType& to, bool isTry);

bool isSameScalar(std::string_view name, const vector<LogicalType>& arguments);
bool isSameAggregate(std::string_view name, const vector<LogicalType>& arguments);
bool isSameWindow(std::string_view name);
bool isParquetReader(const Identifier& name);
bool isKnownTableFunction(const Identifier& name);

struct Argument {
  std::string text;
  std::optional<Value> value;  ///< If it is a constant.
};

/// A call for which `isSameScalar` holds, with what makes Kiln follow the host at its edges.
/// Nothing if it cannot for these arguments.
std::optional<std::string> spellCall(std::string_view name, std::vector<Argument> arguments,
                                     const LogicalType& result);

/// An aggregate or a window function, of which `rest` is all after the name.
std::string spellAggregateCall(std::string_view name, const std::string& rest,
                               const vector<LogicalType>& arguments, const LogicalType& result);

}  // namespace kiln::extension
