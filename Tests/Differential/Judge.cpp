#include "Tests/Differential/Judge.h"

#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "Tools/Results/Compare.h"

namespace kiln::differential {
namespace {

using tools::TextResult;

constexpr double kDuckDbSeconds = 5;
constexpr double kKilnSeconds = 40;

struct Answer {
  std::optional<TextResult> rows;
  std::string error;
  bool isCausedByData = false;
};

/// @throws UnsupportedError  Kiln would fall back.
Answer ask(Session& session, const std::string& query, Executor executor) {
  const bool isKiln = executor == Executor::Native;
  try {
    Result result = session.execute(query, {executor, isKiln ? kKilnSeconds : kDuckDbSeconds});
    return {TextResult(session, std::move(result))};
  } catch (const std::exception& error) {
    if (isKiln && dynamic_cast<const UnsupportedError*>(&error) != nullptr) throw;
    return {.error = error.what(),
            .isCausedByData = dynamic_cast<const ExecutionError*>(&error) != nullptr &&
                              dynamic_cast<const OutOfMemoryError*>(&error) == nullptr};
  }
}

Finding compareAnswers(Session& session, const Case& tested, const Answer& ours,
                       const Answer& theirs) {
  if (!theirs.rows && !theirs.isCausedByData) return {Verdict::NoOracle, theirs.error};
  if (!ours.rows) {
    const bool agree = !theirs.rows && ours.isCausedByData;
    return {agree ? Verdict::BothFail : Verdict::OnlyKilnFails, ours.error};
  }
  if (!theirs.rows) return {Verdict::OnlyDuckDbFails, theirs.error};

  const std::vector<tools::Row> rows = ours.rows->rows();
  tools::Difference difference = tools::compareColumns(*ours.rows, *theirs.rows);
  if (!difference && tested.keepsOrder) {
    difference = tools::RowComparer(ours.rows->columns()).inOrder(rows, theirs.rows->rows());
  } else if (!difference) {
    difference = tools::compareAnswers(session, tested.query.str(), *ours.rows, *theirs.rows);
  }
  if (difference) return {Verdict::OtherRows, *difference};
  return {rows.empty() ? Verdict::BothEmpty : Verdict::SameRows};
}

}  // namespace

Judge::Judge(SessionOptions options) : options_(std::move(options)), session_(options_) {}

Judge::~Judge() { force(""); }

void Judge::tellDuckDb(const std::string& statement) {
  session_.execute(statement, {.executor = Executor::DuckDb});
}

void Judge::load(const Case& tested) {
  force(tested.forced);
  if (std::exchange(forced_, tested.forced) != tested.forced) created_.clear();
  if (std::exchange(created_["the zone"], tested.timeZone) != tested.timeZone)
    tellDuckDb(concat("SET TimeZone = '", tested.timeZone, '\''));
  for (const TableRecipe& table : tested.tables) {
    const std::string statement = table.createStatements(folder_.path());
    if (created_[table.name] == statement) continue;
    for (const std::string& part : splitScript(statement).statements) tellDuckDb(part);
    created_[table.name] = statement;
  }
}

Finding Judge::compare(const Case& tested, bool skipIfEmpty) {
  const std::string query = tested.query.str();
  const Answer theirs = ask(session_, query, Executor::DuckDb);
  if (!theirs.rows && !theirs.isCausedByData) return {Verdict::NoOracle, theirs.error};
  if (skipIfEmpty && theirs.rows && theirs.rows->rows().empty()) return {Verdict::Skipped};
  const Answer ours = ask(session_, query, Executor::Native);
  Finding finding = compareAnswers(session_, tested, ours, theirs);
  if (!isFault(finding.verdict)) return finding;

  tellDuckDb("PRAGMA disable_optimizer");
  const Finding second =
      compareAnswers(session_, tested, ours, ask(session_, query, Executor::DuckDb));
  tellDuckDb("PRAGMA enable_optimizer");
  if (second.verdict > Verdict::BothFail) return finding;
  return {Verdict::NoOracle, "DuckDB agrees only without its optimizer"};
}

void Judge::runOnlyInDuckDb(const Case& tested) {
  load(tested);
  ask(session_, tested.query.str(), Executor::DuckDb);
}

Finding Judge::judge(const Case& tested, bool skipIfEmpty) {
  try {
    load(tested);
    Finding finding = compare(tested, skipIfEmpty);
    // After an internal error, DuckDB refuses every statement.
    if (finding.verdict == Verdict::NoOracle) tellDuckDb("SELECT 1");
    return finding;
  } catch (const UnsupportedError& reason) {
    return {Verdict::FallsBack, reason.what()};
  } catch (const Error& error) {
    session_ = Session(options_);
    created_.clear();
    return {Verdict::NoOracle, error.what()};
  }
}

}  // namespace kiln::differential
