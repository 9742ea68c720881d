#include "Tools/Cli/StatementRunner.h"

#include <algorithm>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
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
  options.choice("format", "box|csv|json", printing.format, "How to print results; box by default");
  options.custom("null", "TEXT", takeNull,
                 "How to show NULL: by default NULL in box, nothing in csv");
  options.custom("output,o", "FILE", takeOutput,
                 "Write the result: .parquet, .arrow, .csv, .tsv, .jsonl, .csv.gz");
  options.flag("safe-csv", printing.safeCsv,
               "In CSV, keep spreadsheets from running text as formulas");
  options.flag("timer", timer, "Report each statement's time");
  options.custom("no-fallback", nullptr, forbidFallback, "Fail rather than run a query in DuckDB");
  options.custom("no-delegation", nullptr, forbidDelegation,
                 "Fail rather than leave any part of a query to DuckDB");
}

void StatementRunner::run(Session& session, const std::string& statement) {
  if (kept_.more) kept_.more->computeAll();  // A script stops at the first statement that fails.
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
  if (result.schema) deliver(session, std::move(result));
  if (timer) printNote(time);
}

void StatementRunner::deliver(Session& session, Result result) {
  if (!outputFile.empty()) {
    if (kept_.schema) printNote("kiln: this result replaced the one before in " + outputFile);
    kept_ = std::move(result);
    return;
  }
  try {
    if (!hasReaderLeft_) printResult(session, std::move(result), printing);
  } catch (const ReaderLeft&) {
    hasReaderLeft_ = true;
  }
}

void StatementRunner::writeOutputFile(Session& session) {
  if (!kept_.schema) return;
  Result result = std::exchange(kept_, {});
  throwIfSignalled();
  session.write(std::move(result), outputFile);
}

void StatementRunner::finishScript(Session& session) {
  if (mayBeInTransaction_ && mayLoseChanges(session)) {
    throw InputError(
        "The script ends inside a transaction, which is rolled back. End it with COMMIT or "
        "ROLLBACK");
  }
  if (!outputFile.empty() && !kept_.schema) {
    throw InputError("No statement returned rows, so " + outputFile + " was not written");
  }
  writeOutputFile(session);
}

}  // namespace kiln::tools
