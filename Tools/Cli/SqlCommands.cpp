#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Prompt.h"
#include "Tools/Cli/SessionSetup.h"
#include "Tools/Cli/Shell.h"

namespace kiln::tools {
namespace {

/// The options of `kiln sql`, which `kiln explain` takes too.
struct SqlOptions {
  SqlInput input;
  SessionSetup setup;
  StatementRunner runner;

  bool parse(Options& options, Arguments arguments) {
    input.addTo(options);
    setup.addTo(options);
    runner.addTo(options);
    options.flag("read-only", setup.session.readOnly, "Open --db so that nothing can change it");
    if (!options.parse(arguments)) return false;
    if (setup.session.readOnly && setup.session.database.empty())
      throw UsageError("--read-only is for a database: name it with --db");
    setup.session.tracksProgress = beginStatus();
    input.open();
    runner.query.timeoutSeconds = setup.timeoutSeconds;
    setup.session.safeCsv = runner.printing.safeCsv;
    return true;
  }
};

bool isArchitecture(std::string_view text) {
  return text.starts_with("sm_") && text.size() > 3 &&
         text.find_first_not_of("0123456789", 3) == std::string_view::npos;
}

ExplainOptions::Emit emitNamed(std::string_view name) {
  using enum ExplainOptions::Emit;
  return name == "ir" ? Ir : name == "ptx" ? Ptx : Plan;
}

}  // namespace

ExitStatus runSql(Arguments arguments) {
  Options options(
      "kiln sql [SQL | -f FILE] [OPTION...]\n\n"
      "Runs statements in order, and stops at the first that fails. Without SQL or a file it "
      "reads\n"
      "standard input, or starts a prompt if that is a terminal.");
  SqlOptions sql;
  if (!sql.parse(options, arguments)) return kDone;

  Session session = sql.setup.open();
  const InterruptScope interruptible(session);
  if (sql.input.isTerminal()) {
    runPrompt(session, sql.runner);
  } else {
    Shell shell(session, sql.runner);
    sql.input.read([&](const auto& items) { return shell.run(sql.input.name(), items); });
    sql.runner.checkEndOfScript(session);
    shell.writeOutputFile();
  }
  return kDone;
}

ExitStatus runExplain(Arguments arguments) {
  Options options(
      "kiln explain [SQL | -f FILE] [OPTION...]\n\n"
      "Shows how Kiln runs the last statement, a query. Any before it run as in `kiln sql`.");
  ExplainOptions explain;
  std::string emit = "plan";
  const auto takeArchitecture = [&](const std::string& value) {
    explain.arch = value;
    return isArchitecture(value);
  };
  options.flag("analyze", explain.analyze, "Run the query, and add rows and times to the plan");
  options.flag("counters", explain.counters, "The same, with a GPU's hardware counters");
  options.choice("emit", "plan|ir|ptx", emit, "What to show; plan by default");
  options.custom("arch", "sm_NN", takeArchitecture, "Generate code for this GPU, present or not");
  SqlOptions sql;
  if (!sql.parse(options, arguments)) return kDone;
  if (sql.input.isTerminal()) throw UsageError("Give a query to explain");
  explain.analyze |= explain.counters;
  if (explain.analyze && (emit != "plan" || !explain.arch.empty())) {
    throw UsageError("--analyze runs the plan on this machine: it excludes --emit and --arch");
  }
  if (!sql.runner.outputFile.empty())
    throw UsageError("An explanation is text: use > FILE, not -o");
  explain.emit = emitNamed(emit);

  Session session = sql.setup.open();
  const InterruptScope interruptible(session);
  std::vector<ScriptItem> script;
  sql.input.read([&](const auto& items) {
    script.insert(script.end(), items.begin(), items.end());
    return true;
  });
  if (script.empty() || script.back().isCommand) throw UsageError("Give a query to explain");
  Shell shell(session, sql.runner);
  if (shell.run(sql.input.name(), std::span(script).first(script.size() - 1)))
    shell.explain(sql.input.name(), script.back(), explain);
  return kDone;
}

}  // namespace kiln::tools
