#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Sql/Statement.h"

namespace kiln {

/// The settings of DuckDB that matter to Kiln.
struct Settings {
  std::string timeZone;
  std::string calendar;
  std::string disabledOptimizers;
  std::string pivotThreshold;
  std::string currentDatabase;
  std::string forFindingFiles;  ///< SQL that lets another connection find the same files.
  bool defaultSearchPath = true;
  bool scansInOrder = true;
  bool sortsAsUsual = true;  ///< Ascending, and with NULLs last.
  std::string whyNotNative;  ///< Empty unless a setting changes what every plan means.
};

struct View {
  std::string database;
  std::string schema;
  std::string definition;  ///< CREATE VIEW ...
};

/// The list of columns of such a definition, which may be empty, and its query.
std::pair<std::string, std::string> partsOfView(const std::string& definition);

/// DuckDB writes the DOUBLE 1e0 of a definition as 1.0, which it reads back as a DECIMAL.
bool mayRetypeNumbers(const Tokens& definition);

/// What a statement's result depends on besides tables and settings, through views and macros too.
/// It is found from words alone, and so errs on the side of more.
struct Dependencies {
  bool reusable = true;          ///< False if it may read the clock, or files that are not watched.
  bool callsTextReader = false;  ///< Or may, through the path of a JSON file.
  bool namesCsvFile = false;     ///< By its path alone.
  bool needsHiddenReader = false;  ///< See `callsHiddenReader`.
  bool mayReadPipe = false;        ///< Through a reader of DuckDB's, which binding would consume.
  bool mayBeRemote = false;
  bool namesCredentials = false;   ///< In a URL.
  bool writesOtherTables = false;  ///< Such as the tables of a CSV's rejected rows.
  FileWatch files;
  std::set<std::string> names;  ///< In lower case.
  /// Those of them that are called with OVER or ORDER BY. The empty name stands for any.
  std::set<std::string> orderedCalls;
};

/// What Kiln knows of the user's database. Each part is fetched when first needed.
class Catalog {
 public:
  /// @param macroVersion  That of the database.
  Catalog(std::shared_ptr<Connection> connection, bool isFile, uint64_t& macroVersion);

  /// Forgets what `statement` may change. Call it whether or not the statement succeeds.
  void outdate(const Statement& statement);
  /// The same for a statement that only creates or drops a view of this name.
  void outdateView(const std::string& name);
  void outdateAll();
  /// Forgets what other connections may have changed.
  void catchUp();
  /// Others now see this connection's macros, and it sees theirs.
  void endTransaction();

  const Settings& settings(const StopToken& stop);
  Dependencies dependencies(const Tokens& tokens, const StopToken& stop);
  /// The paths that are the first argument of the call whose parenthesis is at `open`, as they are
  /// written, or in a variable or a parameter. Nothing if they are computed.
  std::optional<std::vector<std::string>> pathsOf(const Tokens& tokens, size_t open,
                                                  const StopToken& stop);

  /// Of every view, macro, prepared statement and table with generated columns of this name, which
  /// is in lower case.
  std::vector<std::string> definitionsOf(const std::string& name, const StopToken& stop);

  /// Whether an index leads DuckDB to the few rows that the query asks for.
  bool hasIndexFor(const Statement::Lookup& lookup, const StopToken& stop);

  /// Whether a table or view, in any schema, has this name.
  bool hasRelation(const std::string& name, const StopToken& stop);
  /// The view that a name, in its parts, stands for, where that is certain.
  const View* findView(std::span<const std::string> name, const StopToken& stop);

 private:
  /// By name in lower case.
  struct Relations {
    std::multimap<std::string, View> views;
    std::multimap<std::string, std::string> tableDatabases;
    std::multimap<std::string, std::string> generatingTables;
    std::set<std::string> outdated;
    std::set<std::string> outdatedTables;  ///< Only `tableDatabases` may be wrong about these.
  };
  using Macros = std::multimap<std::string, std::string>;

  /// What it says of `name`, which is in lower case, is current.
  const Relations& relations(const std::string& name, const StopToken& stop);
  /// The same, with its `tableDatabases`.
  const Relations& relationsAndTables(const std::string& name, const StopToken& stop);
  const Macros& macros(const StopToken& stop);

  std::shared_ptr<Connection> connection_;
  std::optional<Settings> settings_;
  std::optional<Relations> relations_;
  std::optional<Macros> macros_;
  /// By table: the first column of each index, and whether that alone is unique.
  std::map<std::string, std::multimap<std::string, bool>> indexes_;
  uint64_t& macroVersion_;
  uint64_t knownMacroVersion_ = 0;
  // Both since the last transaction ended.
  bool changedMacros_ = false;
  bool othersChangedMacros_ = false;
  std::map<std::string, std::string> prepared_;
};

struct SqlColumn {
  std::string name;
  std::string type;
};

/// The names and types that DuckDB gives the result of `query`.
std::vector<SqlColumn> describeQuery(const std::string& query, Connection& connection,
                                     const StopToken& stop);

/// Whether this token calls read_csv_auto by its bare name, which a macro of Kiln's hides.
bool callsHiddenReader(const Tokens& tokens, size_t position);

/// Whether a built-in function or keyword has another value in the next query.
bool readsClock(std::string_view name);

/// Whether DuckDB reads a table of this name as CSV.
bool isCsvPath(std::string_view path);
bool isJsonPath(std::string_view path);
/// Of a name in lower case: whether it is one of DuckDB's readers of CSV or of JSON records.
bool isTextReader(std::string_view function);

/// The files that `pattern`, which is SQL for a path or a list of them, matches. On the user's
/// connection this also applies the user's limits on access to files.
std::vector<std::string> expandGlob(const std::string& pattern, Connection& connection,
                                    const StopToken& stop);

}  // namespace kiln
