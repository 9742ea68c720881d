#include "Tools/Cli/StatementRunner.h"

#include <algorithm>
#include <cinttypes>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Progress.h"
#include "Tools/Cli/Stopwatch.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

std::string describeTime(const Result& result, double totalMs) {
  if (!result.native) return formatted("Time: %.3f ms in DuckDB", totalMs);
  return formatted("Time: %.3f ms on %s (load %.1f ms, compile %.1f ms)", totalMs,
                   result.device.c_str(), result.loadMs, result.compileMs);
}

std::string describeChanges(std::string_view statement, int64_t rows) {
  const std::string start = lowerCase(statement.substr(0, 8));
  const char* verb = "changed";
  if (start.starts_with("insert")) verb = "inserted";
  if (start.starts_with("update")) verb = "updated";
  if (start.starts_with("delete") || start == "truncate") verb = "deleted";
  if (start.starts_with("create") || start.starts_with("copy")) verb = "written";
  return formatted("%" PRId64 " %s %s", rows, rows == 1 ? "row" : "rows", verb);
}

void printExplanation(Session& session, Result result) {
  for (const Row& row : TextResult(session, std::move(result)).rows()) {
    const std::string text = row.back().value_or("");
    print(text.ends_with('\n') ? text : text + '\n');
  }
}

/// Whether a transaction is open while a database file can be written.
bool mayLoseChanges(Session& session) {
  const auto ask = [&](const char* query) { return askDuckDb(session, query).rows(); };
  const auto transaction = ask("SELECT txid_current()");
  return ask("SELECT txid_current()") == transaction &&
         !ask("SELECT 1 FROM duckdb_databases() WHERE path <> '' AND NOT readonly").empty();
}

}  // namespace

void StatementRunner::addTo(Options& options) {
  const auto takeNull = [this](const std::string& value) {
    printing.nullText = value;
    return true;
  };
  const auto takeOutput = [this](const std::string& value) {
    outputFile = value;
    return isOutputName(value);
  };
  const auto forbidFallback = [this](const std::string&) {
    if (query.executor != Executor::Strict) query.executor = Executor::Native;
    return true;
  };
  const auto forbidDelegation = [this](const std::string&) {
    query.executor = Executor::Strict;
    return true;
  };
  options.choice("format", kFormats, printing.format, "How to print results; box by default");
  options.custom("null", "TEXT", takeNull,
                 "How to show NULL: by default NULL in box, nothing in csv");
  options.custom("output,o", "FILE", takeOutput,
                 "Write the result: .parquet, .arrow, .csv, .tsv, .jsonl, .csv.gz");
  options.flag("safe-csv", printing.safeCsv,
               "In CSV, keep spreadsheets from running text as formulas");
  options.custom("param", "NAME=VALUE", std::bind_front(&Parameters::set, &parameters),
                 "The value of $NAME; NAME:TYPE=VALUE also gives its type");
  options.flag("timer", timer, "Report each statement's time");
  options.custom("no-fallback", nullptr, forbidFallback, "Fail rather than run a query in DuckDB");
  options.custom("no-delegation", nullptr, forbidDelegation,
                 "Fail rather than leave any part of a query to DuckDB");
}

bool StatementRunner::run(Session& session, const std::string& statement) {
  query.parameters = parameters.valuesFor(statement);
  const ShowingProgress progress(session);
  const Stopwatch stopwatch;
  Result result = session.stream(statement, query);
  if (timer && result.more) result.more->computeAll();
  const std::string time = describeTime(result, stopwatch.elapsedMs());
  if (!result.fallbackReason.empty()) {
    std::ranges::replace(result.fallbackReason, '\n', ' ');
    printNote("kiln: fallback to DuckDB: " + result.fallbackReason);
  }
  for (std::string& part : result.delegated) {
    std::ranges::replace(part, '\n', ' ');
    printNote("kiln: delegated to DuckDB: " + part);
  }
  if (!result.notice.empty()) printNote("kiln: " + result.notice);
  mayBeInTransaction_ |= !result.schema;
  if (reportsChanges && result.rowsChanged >= 0)
    printNote(describeChanges(statement, result.rowsChanged));
  const bool isKept = result.schema && !outputFile.empty();
  if (result.schema) deliver(session, std::move(result));
  if (timer) printNote(time);
  return isKept;
}

void StatementRunner::computeKept(const Session& session) const {
  if (!kept_.more) return;
  const ShowingProgress progress(session);
  kept_.more->computeAll();
}

void StatementRunner::deliver(Session& session, Result result) {
  if (!outputFile.empty()) {
    if (kept_.schema) printNote("kiln: this result replaced the one before in " + outputFile);
    kept_ = std::move(result);
    return;
  }
  if (hasReaderLeft_ && !isOutputRedirected()) return;
  printUnlessReaderLeft([&] {
    if (result.isExplanation && (printing.format == "box" || printing.format == "line"))
      return printExplanation(session, std::move(result));
    printResult(session, std::move(result), printing);
  });
}

void StatementRunner::printUnlessReaderLeft(const std::function<void()>& work) {
  try {
    work();
  } catch (const ReaderLeft&) {
    hasReaderLeft_ = true;
  }
}

void StatementRunner::writeOutputFile(Session& session) {
  if (!kept_.schema) return;
  Result result = std::exchange(kept_, {});
  throwIfSignalled();
  const ShowingProgress progress(session);
  session.write(std::move(result), outputFile);
}

void StatementRunner::checkEndOfScript(Session& session) const {
  if (mayBeInTransaction_ && mayLoseChanges(session)) {
    throw InputError(
        "The script ends inside a transaction, which is rolled back. End it with COMMIT or "
        "ROLLBACK");
  }
  if (!outputFile.empty() && !kept_.schema) {
    throw InputError("No statement returned rows, so " + outputFile + " was not written");
  }
}

}  // namespace kiln::tools
