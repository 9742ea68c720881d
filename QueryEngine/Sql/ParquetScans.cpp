#include "QueryEngine/Sql/ParquetScans.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "QueryEngine/DuckDb/FooterCache.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Sql/EmptyFiles.h"
#include "QueryEngine/Sql/Output/FileWrite.h"
#include "QueryEngine/Sql/TableMentions.h"

// NOLINTBEGIN(misc-no-recursion): no definition is entered from within itself.

namespace kiln {
namespace {

/// When a text may be rewritten.
enum class Edit : uint8_t {
  Freely,
  IfNeeded,  ///< It could change a column's name, so it takes proof of a fault.
  Never,
};

/// What the texts that lead to a scan tell about it.
struct ScanContext {
  Edit edit = Edit::Freely;
  NamedColumns use;
  std::set<std::string> ctes;          ///< In lower case.
  std::vector<std::string> arguments;  ///< SQL for the paths that calls may pass down.
  std::string definition;              ///< The name of the view or macro that has been entered.
};

bool isParquetPath(const std::string& path) {
  return lowerCase(withoutQuery(path)).ends_with(".parquet");
}

/// The arguments of a call, as SQL that stands alone: each placeholder is its value.
std::vector<std::string> argumentsAt(const Statement& text, size_t open) {
  const Tokens& tokens = text.tokens();
  std::vector<std::string> arguments(1);
  int depth = 0;
  for (size_t i = open + 1, close = closingParenthesis(tokens, open); i < close; ++i) {
    const Token& token = tokens[i];
    depth += token.isAnyOf({"(", "[", "{"}) ? 1 : token.isAnyOf({")", "]", "}"}) ? -1 : 0;
    if (depth == 0 && token.is(",")) {
      arguments.emplace_back();
      continue;
    }
    const std::string written = text.text().substr(token.begin, token.end - token.begin);
    const bool isValue = token.kind == Token::Kind::String && !written.ends_with('\'');
    if (!arguments.back().empty() && tokens[i - 1].end < token.begin) arguments.back() += ' ';
    arguments.back() += isValue ? quoteString(token.text) : written;
  }
  return arguments;
}

/// Notes the columns of the min or max at `call`, unless it has groups or computes its argument.
void noteExtremes(const Tokens& tokens, size_t call, NamedColumns& use) {
  const size_t close = closingParenthesis(tokens, call + 1);
  if (close + 1 < tokens.size() && tokens[close + 1].isAnyOf({"over", "filter"})) return;
  for (size_t i = close + 1; i + 2 < tokens.size(); ++i) {
    if (tokens[i].isAnyOf({")", "union", "except", "intersect"})) break;
    if (tokens[i].is("group") && !tokens[i + 2].is("all")) return;
    if (tokens[i].is("(")) i = closingParenthesis(tokens, i);
  }
  std::set<std::string> names;
  for (size_t i = call + 2; i + 1 < tokens.size() && i < close; ++i) {
    if (opensCall(tokens, i) && !tokens[i].isAnyOf({"cast", "columns"})) return;
    if (tokens[i].canBeName() && !tokens[i + 1].is(".")) names.insert(lowerCase(tokens[i].text));
  }
  if (names.empty()) names.insert("");  // As in name.max().
  use.extremes.merge(names);
}

/// Whether it is SELECT * FROM one table, as the view of a registered path is.
bool onlyPassesOn(const Tokens& tokens, const TableMentions& mentions) {
  return mentions.tables.size() == 1 && mentions.tables[0].firstToken == 3 &&
         mentions.tables[0].lastToken + 1 == tokens.size() && tokens[1].is("*");
}

/// `context`, with what one more text tells.
ScanContext within(ScanContext context, const Tokens& tokens, const TableMentions& mentions) {
  if (onlyPassesOn(tokens, mentions) && !context.definition.empty()) return context;
  if (!context.definition.empty()) context.edit = std::max(context.edit, Edit::IfNeeded);
  context.use.readsUnnamed |= mentions.readsUnnamedColumns;
  context.ctes.insert(mentions.ctes.begin(), mentions.ctes.end());
  std::map<std::string, size_t> timesAlone;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string word = lowerCase(tokens[i].text);
    context.use.words.insert(word);
    if (i + 1 == tokens.size() || !tokens[i + 1].is(".")) ++timesAlone[word];
    if ((word == "min" || word == "max") && opensCall(tokens, i)) {
      noteExtremes(tokens, i, context.use);
    }
  }
  for (const TableMention& table : mentions.tables) {  // A table's name is also its whole row.
    const bool isWritten = !table.alias.empty() || aliasOf(table) == table.name.back();
    context.use.readsUnnamed |= timesAlone[lowerCase(aliasOf(table))] > (isWritten ? 1U : 0U);
  }
  return context;
}

std::string subqueryOf(const std::string& scan, const ScanMend& mend) {
  // DuckDB knows nothing of the result of least, and pushes no filter past an OFFSET.
  const auto hide = [](const std::string& name) {
    return concat("system.main.least(", quoteName(name), ") AS ", quoteName(name));
  };
  return concat("(SELECT *",
                mend.opaque.empty() ? "" : concat(" REPLACE (", join(mend.opaque, ", ", hide), ')'),
                join(mend.virtualColumns, "", [](const std::string& name) { return ", " + name; }),
                " FROM ", scan, mend.keepsFiltersOut ? " OFFSET 0)" : ")");
}

}  // namespace

/// One look at a statement and the definitions that it uses.
class ParquetScans::Walk {
 public:
  Walk(ParquetScans& owner, bool reads, const StopToken& stop)
      : connection_(owner.connection_),
        catalog_(owner.catalog_),
        remote_(owner.remote_),
        faults_(owner.faults_),
        reads_(reads),
        stop_(stop) {}

  /// The text as it must be. Empty if it is right as it is.
  std::string mend(const Statement& text, const ScanContext& outer) {
    const Tokens& tokens = text.tokens();
    const TableMentions mentions = findTableMentions(text.text(), tokens);
    if (mentions.tables.empty() && !text.mentions("select") && text.verb() != "set" &&
        text.verb() != "execute" && outer.definition.empty()) {
      return "";
    }
    std::optional<ScanContext> known;  // Most statements need none.
    const auto context = [&]() -> const ScanContext& {
      return known ? *known : known.emplace(within(outer, tokens, mentions));
    };

    for (size_t i = 0; i < tokens.size(); ++i) {
      if (!opensCall(tokens, i) && (i != 1 || text.verb() != "execute")) continue;
      const std::string name = lowerCase(tokens[i].text);
      std::vector<std::string> definitions = catalog_.definitionsOf(name, stop_);
      // Only in COPY does a list follow the name of a view.
      std::erase_if(definitions, [&](const std::string& sql) {
        return sql.starts_with("CREATE ") && text.verb() != "copy";
      });
      if (definitions.empty() && name != "query" && name != "query_table") continue;
      lookThroughCall(text, i, definitions, context());
    }

    return replaceTables(
        text.text(), tokens, mentions, [&](const TableMention& table) -> std::string {
          const std::string name = lowerCase(table.name.back());
          const bool isDefined = !catalog_.definitionsOf(name, stop_).empty();
          mayCacheFooters &=
              table.open == 0 || !name.starts_with("parquet_") || name == "parquet_scan";
          const bool isCopied = text.verb() == "copy" && table.followsFrom && !tokens[1].is("(");
          if (isCopied) {
            if (!isParquetPath(table.path()) && !text.mentions("parquet")) return "";
            mayCacheFooters = false;
            const ParquetScan scan{.files = filesOf(quoteString(table.path()))};
            faults_.checkPages(scan, {.readsUnnamed = true}, stop_);
          } else if (table.open != 0 ? name == "read_parquet" || name == "parquet_scan"
                                     : isParquetPath(table.path())) {
            if (isDefined || catalog_.hasRelation(table.path(), stop_)) return "";
            return mendScan(text, table, mentions.readsUnnamedColumns, context());
          } else if (table.open == 0 && isDefined) {
            return mendView(table, context());
          } else if (table.open != 0 ? isTextReader(name) && !isDefined
                                     : table.name.size() == 1 && isJsonPath(name)) {
            return withoutEmptyFiles(text, table, context());
          }
          return "";
        });
  }

  std::vector<std::string> files;  ///< Those that are scanned.
  FileWatch passedOver;
  bool mayCacheFooters = true;  ///< False if there may be others.

 private:
  std::string enter(const std::string& name, const std::string& sql, ScanContext context) {
    if (!entered_.insert(sql).second) return "";
    stop_.check();
    context.definition = name;
    std::string mended = mend(Statement(sql), context);
    entered_.erase(sql);
    return mended;
  }

  /// Into a macro, a prepared statement, or the SQL that `query` or `query_table` is given.
  void lookThroughCall(const Statement& text, size_t call,
                       const std::vector<std::string>& definitions, ScanContext context) {
    const std::string name = lowerCase(text.tokens()[call].text);
    context.edit = Edit::Never;
    mayCacheFooters &= !definitions.empty();
    if (opensCall(text.tokens(), call)) {
      for (const std::string& argument : argumentsAt(text, call + 1)) {
        const size_t value = argument.find_first_of("['");
        if (value != std::string::npos) context.arguments.push_back(argument.substr(value));
      }
    }
    for (const std::string& definition : definitions) enter(name, definition, context);
    if (!definitions.empty()) return;
    for (const std::string& argument : context.arguments) {
      for (const Token& token : tokenize(argument)) {
        if (token.kind != Token::Kind::String) continue;
        enter(name, name == "query" ? token.text : "FROM " + quoteString(token.text), context);
      }
    }
  }

  std::string mendView(const TableMention& table, ScanContext context) {
    const std::string& name = table.name.back();
    const View* view = catalog_.findView(table.name, stop_);
    if (view != nullptr) {
      context.edit = editOf(table, context);
      return inlineView(name, std::string(view->definition), context);
    }
    context.edit = Edit::Never;
    for (const std::string& definition : catalog_.definitionsOf(lowerCase(name), stop_)) {
      if (definition.starts_with("CREATE ") && !Statement(definition).createsTable())
        inlineView(name, definition, context);
    }
    return "";
  }

  std::string inlineView(const std::string& name, const std::string& definition,
                         ScanContext context) {
    const auto [columns, query] = partsOfView(definition);
    const Tokens tokens = tokenize(query);
    context.use.readsUnnamed |= !columns.empty();

    // A CTE may hide the view, or in its place a table that its query reads.
    const auto isCte = [&](const Token& t) { return context.ctes.contains(lowerCase(t.text)); };
    if (context.ctes.contains(lowerCase(name)) || std::ranges::any_of(tokens, isCte))
      context.edit = Edit::Never;
    const std::string mended = enter(name, query, context);
    if (mended.empty()) return "";

    const auto inlined = [&](const std::string& sql) {
      return concat("(FROM (", sql, ") AS ", quoteName(name), columns, ')');
    };
    const auto describe = [&](const std::string& from) {
      return connection_.queryText("DESCRIBE FROM " + from, stop_);
    };
    if (!mayRetypeNumbers(tokens) || describe(quoteName(name)) == describe(inlined(query))) {
      return inlined(mended);
    }
    context.edit = Edit::Never;
    return enter(name, query, context);
  }

  std::string mendScan(const Statement& text, const TableMention& table, bool hasStar,
                       const ScanContext& context) {
    const Tokens& tokens = text.tokens();
    ParquetScan scan{.paths = quoteString(table.path()), .columnAliases = table.columnAliases};
    std::string call = "read_parquet(" + scan.paths;
    if (table.open != 0) {
      const std::vector<std::string> arguments = argumentsAt(text, table.open);
      scan.paths = arguments[0];
      for (size_t i = 1; i < arguments.size(); ++i) scan.options += ", " + arguments[i];
      const size_t begin = tokens[table.firstToken].begin;
      call = text.text().substr(begin, tokens[table.lastToken].begin - begin);
    }
    const Tokens paths = tokenize(scan.paths);
    const bool isOneFile = paths.size() == 1 && paths[0].kind == Token::Kind::String &&
                           !isGlob(paths[0].text) && isParquetPath(paths[0].text);
    if (!reads_ && isOneFile && table.columnAliases.empty()) {
      files.push_back(paths[0].text);
      locate({&paths[0].text, 1});
      return "";
    }

    const auto isUsed = [&](const std::string& name) {
      return std::ranges::any_of(tokens, [&](const Token& token) {
        const bool isInScan = token.begin >= tokens[table.firstToken].begin &&
                              token.end <= tokens[table.lastToken].end;
        return !isInScan && lowerCase(token.text) == name;
      });
    };
    Edit edit = editOf(table, context);
    if (hasStar && std::ranges::any_of(kVirtualColumns, isUsed)) {
      edit = std::max(edit, Edit::IfNeeded);
    }

    ScanMend mend = mendOf(scan, edit, context);
    std::erase_if(mend.virtualColumns, std::not_fn(isUsed));
    if (mend.fault.empty() && (edit != Edit::Freely || !mend.isSubquery())) return "";
    if (edit == Edit::Never || (hasStar && mend.isSubquery() && !mend.virtualColumns.empty())) {
      throw InputError(concat(
          "DuckDB would misread ", withPlainUrls(scan.paths),
          context.definition.empty() ? "" : " in ", context.definition, ": ", mend.fault,
          ". Read the files in a plain FROM clause of the ",
          "statement or of a view, and give read_parquet the options for any virtual columns"));
    }
    call += mend.options + ')';
    return mend.isSubquery() ? subqueryOf(call, mend) : call;
  }

  std::string withoutEmptyFiles(const Statement& text, const TableMention& table,
                                const ScanContext& context) {
    const std::string pattern =
        table.open != 0 ? argumentsAt(text, table.open)[0] : quoteString(table.path());
    const Tokens paths = tokenize(pattern);
    if (context.edit == Edit::Never || (paths.size() == 1 && !isGlob(paths[0].text)) ||
        (table.open == 0 && catalog_.hasRelation(table.path(), stop_))) {
      return "";
    }
    std::vector<std::string> found = filesOf(pattern);
    const std::vector<std::string> empty =
        takeEmptyFiles(found, remote_.locate(found, stop_), stop_);
    if (empty.empty()) return "";
    for (const std::string& path : empty) passedOver.addPattern(path);
    const auto spell = [](const std::string& path) { return quoteString(escapeGlob(path)); };
    const std::string list = concat("([", join(found, ", ", spell), ']');
    if (table.open == 0) return concat("system.main.read_json", list, ')');

    // The options stay as they are written, with their parameters.
    const Tokens& tokens = text.tokens();
    const auto all = std::span(tokens).subspan(table.open + 1, table.lastToken - table.open - 1);
    const size_t end = splitAtOuterCommas(all)[0].back().end;
    const size_t begin = tokens[table.firstToken].begin;
    return concat(text.text().substr(begin, tokens[table.open].begin - begin), list,
                  text.text().substr(end, tokens[table.lastToken].end - end));
  }

  ScanMend mendOf(ParquetScan& scan, Edit edit, const ScanContext& context) {
    std::vector<std::string> candidates{scan.paths};
    if (scan.paths.find('\'') == std::string::npos) {  // Perhaps a macro's parameter.
      candidates.insert(candidates.end(), context.arguments.begin(), context.arguments.end());
    }
    for (const std::string& paths : candidates) {
      scan.paths = paths;
      scan.files = filesOf(paths);
      files.insert(files.end(), scan.files.begin(), scan.files.end());
      // With the cache, DuckDB would answer min and max from the footers of several files too.
      mayCacheFooters &= !scan.files.empty() && (scan.files.size() == 1 || !reads_);
      if (scan.files.empty() || (&paths != candidates.data() && !isParquetPath(scan.files[0]))) {
        continue;
      }
      // An object store gives an ETag, and a filter may leave few of a glob's files.
      if (std::ranges::any_of(scan.files, isWebUrl)) locate(scan.files);
      ScanMend mend = reads_ ? faults_.inReading(scan, context.use, edit != Edit::Freely, stop_)
                             : faults_.inBinding(scan, context.use, stop_);
      if (!mend.fault.empty() || edit != Edit::Never) return mend;
    }
    return {};
  }

  /// This also ends a statement at the first server that does not answer, before DuckDB asks again.
  void locate(std::span<const std::string> paths) {
    const FileWatch located = remote_.locate(paths, stop_);
    for (const std::string& path : paths) {
      const RemoteFilePtr file = located.locationOf(path).remote;
      mayCacheFooters &= !file || file->hasEtag();
    }
  }

  /// None where DuckDB will have something to say about `paths`.
  std::vector<std::string> filesOf(const std::string& paths) {
    try {
      std::vector<std::string> found = expandGlob(paths, connection_, stop_);
      const Tokens tokens = tokenize(paths);
      if (!found.empty() || tokens.size() != 1 || tokens[0].text.empty()) return found;
      const auto inFolder = std::filesystem::path(tokens[0].text) / "**" / "*.parquet";
      return expandGlob(quoteString(inFolder.string()), connection_, stop_);
    } catch (const InputError&) {
      return {};
    }
  }

  static Edit editOf(const TableMention& table, const ScanContext& context) {
    if (!table.takesQuery) return Edit::Never;
    return std::max(context.edit, table.namesResult ? Edit::IfNeeded : Edit::Freely);
  }

  Connection& connection_;
  Catalog& catalog_;
  RemoteFiles& remote_;
  ParquetFaults& faults_;
  bool reads_;
  const StopToken& stop_;
  std::set<std::string> entered_;
};

void ParquetScans::forgetLastStatement(const StopToken& stop) {
  if (cachesFooters_) stopCachingFooters(connection_, stop);
  cachesFooters_ = hasHugeFooters_ = false;
  passedOver_ = {};
}

std::optional<Statement> ParquetScans::check(const Statement& statement, const StopToken& stop,
                                             Use use) {
  forgetLastStatement(stop);
  const std::string& verb = statement.verb();
  const bool onlyStores = verb == "prepare" || (verb == "create" && !statement.createsTable());
  if (onlyStores && use != Use::Register) return std::nullopt;
  const bool onlyBinds = onlyStores || verb == "describe" || verb == "desc" || verb == "show" ||
                         (verb == "explain" && statement.onlyReads());
  Walk walk(*this, use == Use::Run && !onlyBinds, stop);
  const std::string mended = walk.mend(statement, {});
  passedOver_ = std::move(walk.passedOver);
  cachesFooters_ = walk.mayCacheFooters && cacheFooters(walk.files, connection_, stop);
  constexpr uint64_t kHugeFooterBytes = 1 << 20;
  hasHugeFooters_ = cachesFooters_ && std::ranges::any_of(walk.files, [](const std::string& file) {
                      return footerBytesOf(file) >= kHugeFooterBytes;
                    });
  return mended.empty() ? std::nullopt : std::optional(statement.withText(mended));
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
