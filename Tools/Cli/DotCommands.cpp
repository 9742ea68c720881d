#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <charconv>
#include <filesystem>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/Shell.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

/// The command's argument is not one that it takes.
class WrongArgument : public std::exception {};

const std::string& required(const std::string& argument) {
  if (argument.empty()) throw WrongArgument();
  return argument;
}

bool isOn(const std::string& argument) {
  if (argument != "on" && argument != "off") throw WrongArgument();
  return argument == "on";
}

std::string unquoted(const std::string& text) {
  const bool isQuoted =
      text.size() >= 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  return isQuoted ? text.substr(1, text.size() - 2) : text;
}

std::string pathIn(const std::string& argument) {
  const std::string path = unquoted(argument);
  if (path.starts_with('|')) throw InputError("Kiln starts no programs: name a file");
  return withHome(path);
}

std::string formatNamed(const std::string& name) {
  if (name == "duckbox") return "box";
  if (std::ranges::count(split(kFormats, '|'), name) == 0) throw WrongArgument();
  return name;
}

uint64_t rowsIn(const std::string& text) {
  if (text == "-1") return UINT64_MAX;
  uint64_t rows = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, rows).ptr != end || rows == 0) throw WrongArgument();
  return rows;
}

bool isSameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  return std::filesystem::equivalent(a, b, error);
}

}  // namespace

struct Shell::Command {
  const char* name;
  const char* argument;
  const char* help;  ///< Null for another name of the one before.
  void (*run)(Shell&, const std::string& argument);
};

std::span<const Shell::Command> Shell::commands() {
  using Text = const std::string&;
  constexpr auto kSetFormat = [](Shell& shell, Text name) {
    shell.runner_.printing.format = formatNamed(name);
  };
  constexpr auto kQuit = [](Shell& shell, Text) { shell.hasQuit_ = true; };
  static constexpr Command kCommands[] = {
      {".tables", "", "List the tables and views",
       [](Shell& shell, Text) {
         for (const Row& row : askDuckDb(shell.session_, "SHOW TABLES").rows())
           print(row[0].value_or("") + '\n');
       }},
      {".schema", "[TABLE]", "List a table's columns, or those of all",
       [](Shell& shell, Text table) { shell.showSchema(table); }},
      {".explain", "QUERY", "Show how Kiln runs a query",
       [](Shell& shell, Text query) { shell.explainQuery(required(query), {}); }},
      {".analyze", "QUERY", "Run it, and show rows and times",
       [](Shell& shell, Text query) { shell.explainQuery(required(query), {.analyze = true}); }},
      {".read", "FILE", "Run a script",
       [](Shell& shell, Text file) { shell.read(pathIn(required(file))); }},
      {".output", "[FILE]", "Print results to a file, or no longer",
       [](Shell& shell, Text file) {
         shell.redirect(file == "stdout" ? "" : pathIn(file), false);
       }},
      {".once", "FILE", "The same, for the next statement alone",
       [](Shell& shell, Text file) { shell.redirect(pathIn(required(file)), true); }},
      {".print", "[TEXT]", "Print a line", [](Shell&, Text text) { print(unquoted(text) + '\n'); }},
      {".param", "[NAME[:TYPE]=VALUE]", "Give $NAME a value, or list the values",
       [](Shell& shell, Text text) {
         Parameters& parameters = shell.runner_.parameters;
         if (text.empty()) return print(parameters.list());
         const size_t equals = text.find('=');
         if (equals == std::string::npos) throw WrongArgument();
         const std::string value(trimmed(text.substr(equals + 1)));
         std::string name(trimmed(text.substr(0, equals)));
         if (value != unquoted(value) && name.find(':') == std::string::npos) name += ":VARCHAR";
         if (!parameters.set(name + '=' + unquoted(value))) throw WrongArgument();
       }},
      {".mode", kFormats, "Choose how results print", kSetFormat},
      {".format", kFormats, nullptr, kSetFormat},
      {".headers", "on|off", "Begin a CSV with the columns' names",
       [](Shell& shell, Text text) { shell.runner_.printing.hasHeader = isOn(text); }},
      {".nullvalue", "TEXT", "Choose how NULL prints",
       [](Shell& shell, Text text) { shell.runner_.printing.nullText = unquoted(required(text)); }},
      {".maxrows", "N", "Show so many rows at the prompt; -1 for all",
       [](Shell& shell, Text text) { shell.runner_.printing.mostRows = rowsIn(text); }},
      {".timer", "on|off", "Report each statement's time",
       [](Shell& shell, Text text) { shell.runner_.timer = isOn(text); }},
      {".changes", "on|off", "Report how many rows a statement has written",
       [](Shell& shell, Text text) { shell.runner_.reportsChanges = isOn(text); }},
      {".help", "", "Show this help", [](Shell& shell, Text) { shell.showHelp(); }},
      {".quit", "", "Leave; so does Ctrl-D", kQuit},
      {".exit", "", nullptr, kQuit}};
  return kCommands;
}

std::vector<std::string> Shell::commandNames() {
  std::vector<std::string> names;
  for (const Command& command : commands()) names.emplace_back(command.name);
  return names;
}

void Shell::runCommand(std::string_view line) {
  if (line.ends_with(';') && !line.starts_with(".print")) line.remove_suffix(1);
  const std::string name(line.substr(0, line.find_first_of(" \t")));
  const std::string argument(trimmed(line.substr(name.size())));
  const std::span<const Command> all = commands();
  const auto command = std::ranges::find(all, name, &Command::name);
  if (command == all.end()) throw InputError("Unknown command " + name + ". Try .help");
  try {
    if (*command->argument == '\0' && !argument.empty()) throw WrongArgument();
    runner_.printUnlessReaderLeft([&] { command->run(*this, argument); });
  } catch (const WrongArgument&) {
    throw InputError("Usage: " + name + ' ' + command->argument);
  }
}

void Shell::showHelp() {
  std::string text =
      "A statement runs once it ends in a semicolon; until then Enter adds a line.\n"
      "Tab completes names. Up and Down move through history, and Ctrl-R searches it.\n"
      "Ctrl-C stops a statement or discards the input.\n";
  for (const Command& command : commands()) {
    if (command.help == nullptr) continue;
    const std::string usage = formatted("%s %s", command.name, command.argument);
    text += formatted("\n%-28s %s", usage.c_str(), command.help);
  }
  printNote(text);
}

void Shell::showSchema(const std::string& table) {
  const std::string query = table.empty()
                                ? "SELECT name AS table_name, unnest(column_names) AS column_name, "
                                  "unnest(column_types) AS column_type FROM (SHOW ALL TABLES)"
                                : "SELECT column_name, column_type FROM (DESCRIBE " + table + "\n)";
  PrintOptions printing = runner_.printing;
  printing.mostRows = UINT64_MAX;
  printResult(session_, session_.execute(query, {.executor = Executor::DuckDb}), printing);
}

void Shell::read(const std::string& path) {
  if (std::ranges::any_of(reading_, std::bind_front(isSameFile, path)))
    throw InputError(path + " reads itself, which would never end");
  const std::vector<ScriptItem> items = itemsOf(readFile(path));
  reading_.push_back(path);
  const boost::scope::scope_exit done([this] { reading_.pop_back(); });
  runItems(path, items);
}

void Shell::redirect(const std::string& path, bool once) {
  const std::string name = lowerCase(path);
  if (name.ends_with(".parquet") || name.ends_with(".arrow") || name.ends_with(".gz"))
    throw InputError("Results print as text. Write " + path + " with COPY (...) TO, or with -o");
  if (std::error_code error; std::filesystem::is_regular_file(path, error)) {
    Session other = session_.connect();  // The user's transaction may have failed.
    for (const Row& row : askDuckDb(other, "SELECT path FROM duckdb_databases()").rows()) {
      if (row[0] && isSameFile(path, *row[0]))
        throw InputError(path + " is an open database, which printing to it would destroy");
    }
  }
  redirectOutput(path);
  redirectsOnce_ = once;
}

}  // namespace kiln::tools
