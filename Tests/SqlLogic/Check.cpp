#include "Tests/SqlLogic/Check.h"

#include <algorithm>

#include "Tools/Results/Strings.h"

namespace kiln::sqllogic {
namespace {

using namespace tools;

/// Only so that a kernel that never ends fails its record and not the whole run.
constexpr double kTimeoutSeconds = 300;

struct Outcome {
  Result result;
  std::optional<std::string> error;
  bool isCausedByData = false;
};

/// No record can be satisfied by an unsupported query, a timeout or a failed device: they throw.
Outcome attempt(Session& session, const std::string& sql, Executor executor) {
  try {
    return {.result = session.execute(sql, {executor, kTimeoutSeconds})};
  } catch (const ExecutionError& error) {
    return {.error = error.what(), .isCausedByData = true};
  } catch (const InputError& error) {
    return {.error = error.what()};
  }
}

bool mentions(std::string_view text, std::string_view part) {
  return lowerCase(text).find(lowerCase(part)) != std::string::npos;
}

/// A row's values are separated by tabs; or by spaces, if that gives the right number.
std::vector<std::string> valuesIn(const std::string& line, size_t columnCount) {
  std::vector<std::string> values = split(line, '\t');
  if (values.size() == columnCount) return values;
  std::vector<std::string> words = split(line, ' ');
  std::erase(words, "");
  return words.size() == columnCount ? words : values;
}

Cell expectedCell(const std::string& text, ValueKind kind) {
  if (text == "NULL") return std::nullopt;
  if (text == "(empty)") return "";
  if (kind == ValueKind::Boolean && (text == "0" || text == "1"))
    return text == "1" ? "true" : "false";
  return text;
}

std::vector<Row> expectedRows(const Record& record, const std::vector<ResultColumn>& columns) {
  std::vector<Row> rows;
  for (const std::string& line : record.expectedLines) {
    const std::vector<std::string> values = valuesIn(line, columns.size());
    if (values.size() != columns.size()) {
      throw InputError(formatted("The expected row '%s' does not have %zu values", line.c_str(),
                                 columns.size()));
    }
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < values.size(); ++i)
      row.push_back(expectedCell(values[i], columns[i].kind));
  }
  return rows;
}

Difference compareRows(const TextResult& actual, const std::vector<Row>& expected,
                       Record::Order order) {
  const RowComparer comparer(actual.columns());
  return order == Record::Order::Exact ? comparer.inOrder(actual.rows(), expected)
                                       : comparer.inAnyOrder(actual.rows(), expected);
}

Difference checkRows(Session& session, const Record& record, Result result) {
  if (!result.schema) return "The statement is not a query";
  const TextResult actual(session, std::move(result));
  if (actual.columns().size() != record.columnCount) {
    return formatted("Got %zu columns, expected %zu", actual.columns().size(), record.columnCount);
  }
  return compareRows(actual, expectedRows(record, actual.columns()), record.order);
}

Difference checkAgainstDuckDb(Session& session, const Record& record, const std::string& sql,
                              Outcome ours) {
  Outcome theirs = attempt(session, sql, Executor::DuckDb);
  // Both would reject a misspelt query too, and that must not pass.
  if (ours.error && theirs.error && (ours.isCausedByData || theirs.isCausedByData))
    return std::nullopt;
  if (ours.error) return "It failed: " + *ours.error;
  if (theirs.error) return "It succeeded, but in DuckDB it fails: " + *theirs.error;
  if (!ours.result.schema) return "The statement is not a query";
  if (!ours.result.native && !record.fallbackReason) return "DuckDB ran it both times";

  const TextResult actual(session, std::move(ours.result));
  const TextResult expected(session, std::move(theirs.result));
  if (record.order == Record::Order::UpToTies)
    return compareAnswers(session, sql, actual, expected);
  if (auto difference = compareColumns(actual, expected)) return difference;
  return compareRows(actual, expected.rows(), record.order);
}

Difference checkFallback(const Result& result, const std::string& reason) {
  if (result.fallbackReason.empty()) return "It was expected to fall back, and did not";
  if (mentions(result.fallbackReason, reason)) return std::nullopt;
  return "It fell back for another reason than '" + reason + "': " + result.fallbackReason;
}

Difference checkLast(Session& session, const Record& record, const std::string& sql) {
  const Executor native = record.delegated ? Executor::Native : Executor::Strict;
  Outcome outcome = attempt(session, sql, record.fallbackReason ? Executor::Auto : native);
  const auto isExpected = [&](const std::string& part) {
    return mentions(part, *record.delegated);
  };
  if (record.delegated && !outcome.error &&
      std::ranges::none_of(outcome.result.delegated, isExpected)) {
    return "It was expected to delegate '" + *record.delegated + "', and did not";
  }
  if (record.fallbackReason && !outcome.error) {
    if (auto difference = checkFallback(outcome.result, *record.fallbackReason)) return difference;
  }
  if (record.kind == Record::Kind::AgreesWithDuckDb) {
    return checkAgainstDuckDb(session, record, sql, std::move(outcome));
  }
  if (record.kind == Record::Kind::Fails) {
    if (!outcome.error) return "It was expected to fail, and did not";
    if (mentions(*outcome.error, record.expectedError)) return std::nullopt;
    return "The error does not mention '" + record.expectedError + "': " + *outcome.error;
  }
  if (outcome.error) return "It failed: " + *outcome.error;
  if (record.kind == Record::Kind::Succeeds) return std::nullopt;
  return checkRows(session, record, std::move(outcome.result));
}

}  // namespace

std::vector<std::string> statementsOf(const Record& record) {
  Script script = splitScript(record.sql);
  if (!script.rest.empty()) script.statements.push_back(script.rest);
  return script.statements;
}

Difference check(Session& session, const Record& record) {
  const std::vector<std::string> statements = statementsOf(record);
  if (statements.empty()) return "The record has no statement";
  try {
    for (size_t i = 0; i + 1 < statements.size(); ++i) {
      session.execute(statements[i], {Executor::Native, kTimeoutSeconds});
    }
    return checkLast(session, record, statements.back());
  } catch (const UnsupportedError& error) {
    return std::string("It would fall back or delegate: ") + error.what();
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace kiln::sqllogic
