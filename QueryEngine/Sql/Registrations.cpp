#include "QueryEngine/Sql/Registrations.h"

#include <algorithm>
#include <filesystem>

#include "QueryEngine/Readers/ArrowFiles.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/Csv/CsvText.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Sql/Paths.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

bool startsWithMarkedArray(const Location& file, const StopToken& stop) try {
  return CsvText(file, stop).read(0, 4) == "\xEF\xBB\xBF[";
} catch (const InputError&) {
  return false;  // DuckDB says what is wrong with it as JSON.
}

/// @throws InputError  The files are empty, or their first records are no JSON.
std::string selectJson(const std::string& pattern, const Location& first, Connection& connection,
                       const StopToken& stop) {
  // Behind a byte-order mark, DuckDB would take an array of records for one value.
  const bool isArray = startsWithMarkedArray(first, stop);
  const std::string arguments = concat(pattern, ", format = ", isArray ? "'array'" : "'auto'");
  // It would also guess at the order in "01-02-24", and take "1-2-3" for a date.
  const std::string sql = concat(
      R"(SELECT system.main.bool_or(system.main.regexp_matches(json, '"\d\d?-\d\d?-\d+[" ]'))::VARCHAR )",
      "FROM (FROM system.main.read_json_objects(", arguments, ") LIMIT 20480)");
  const std::string hasOddDates = connection.queryText(sql, stop).at(0).at(0);
  if (hasOddDates.empty()) cannotRead(first.path, "it holds no record, and so has no columns");
  return concat("FROM read_json(", arguments,
                hasOddDates == "true"
                    ? ", dateformat = '%Y stays text', timestampformat = '%Y stays text')"
                    : ")");
}

}  // namespace

/// What a statement does to the temporary view whose name is at `position`.
Registrations::Effect Registrations::effectOn(const Statement& statement, size_t position) {
  const Tokens& tokens = statement.tokens();
  const auto is = [&](size_t at, std::initializer_list<std::string_view> words) {
    return at < tokens.size() && tokens[at].isAnyOf(words);
  };
  const auto changesIf = [](bool holds) { return holds ? Effect::Changes : Effect::None; };
  if (is(position + 1, {"."})) return Effect::None;
  size_t first = position;
  bool saysTemporary = false;
  for (; first >= 2 && is(first - 1, {"."}); first -= 2) {
    const std::string qualifier = lowerCase(tokens[first - 2].text);
    if (qualifier != "temp" && qualifier != "main") return Effect::None;
    saysTemporary |= qualifier == "temp";
  }
  while (is(first - 1, {"if", "not", "exists", "only"})) --first;

  if (is(first - 1, {"table", "view"})) {
    if (is(first - 2, {"drop"})) return Effect::Drops;
    if (is(first - 2, {"alter", "truncate"})) return Effect::Changes;
    const bool isTemporary = is(first - 2, {"temp", "temporary"}) || saysTemporary;
    if (isTemporary && is(first - 1, {"table"})) return Effect::Changes;
    if (isTemporary) return is(2, {"replace"}) ? Effect::Replaces : Effect::None;
    return is(first - 2, {"create", "replace"}) ? Effect::Hides : Effect::None;
  }
  if (is(first - 1, {"to"}) && is(first - 2, {"rename"})) return Effect::Hides;
  if (is(first - 1, {"on"})) return changesIf(is(0, {"create"}) && is(1, {"index", "unique"}));
  if (is(first - 1, {"from"})) return changesIf(is(first - 2, {"delete"}));
  if (is(first - 1, {"copy"})) {
    const size_t next = position + 1;
    return changesIf(is(is(next, {"("}) ? closingParenthesis(tokens, next) + 1 : next, {"from"}));
  }
  return changesIf(is(first - 1, {"into", "update", "truncate"}));
}

std::string selectLentCsv(const std::string& key) {
  // A function whose value holds for one query makes a prepared statement bind each time.
  return concat("FROM system.main.", kLentRowsFunction, '(', key,
                ", rebind := system.main.current_database())");
}

std::string Registrations::newKey() { return concat("table:", keys_++); }

void Registrations::define(Registration entry, const std::string& query, const StopToken& stop) {
  if (entry.name.empty()) throw InputError("A registered table needs a name");
  const std::string name = lowerCase(entry.name);
  const Statement plain(
      concat(entries_.contains(name) || !entry.path.empty() ? "CREATE OR REPLACE" : "CREATE",
             " TEMP VIEW ", quoteName(entry.name), " AS ", query));
  const Statement create = parquet_.check(plain, stop, ParquetScans::Use::Register).value_or(plain);
  // The view is bound at once, so its rows must already be here.
  RegistrationPtr previous =
      std::exchange(entries_[name], std::make_shared<Registration>(std::move(entry)));
  try {
    catalog_.outdateView(name);
    connection_.execute(create.text(), stop);
  } catch (...) {
    entries_.erase(name);
    if (previous) entries_.emplace(name, std::move(previous));
    throw;
  }
}

void Registrations::defineRows(const std::string& name, const NamedTable& rows, bool isShared) {
  if (rows.rows->schema().empty())
    throw InputError(concat("The table ", quoteName(name), " has no column"));
  const std::string key = newKey();
  // After an interrupt, nothing would tell whether the view exists.
  define({name, key, rows.rows, rows.table, isShared}, selectLent(key, rows.rows->schema()),
         StopToken());
}

void Registrations::add(const std::string& name, std::shared_ptr<ColumnSource> rows, bool isShared,
                        const StopToken& stop) {
  stop.check();
  const RegistrationPtr previous = find(name);
  defineRows(name, {std::make_shared<Table>(name, rows), std::move(rows)}, isShared);
  if (isShared) publish(name, previous);
}

void Registrations::publish(const std::string& name, const RegistrationPtr& previous) {
  const RegistrationPtr entry = find(name);
  const bool isShared = entry && entry->isShared;
  if (isShared) registry_->setTable(entry->name, {entry->table, entry->rows});
  if (previous && previous->isShared && (!isShared || previous->name != entry->name)) {
    registry_->setTable(previous->name, {}, previous->table.get());
  }
  if (beforeTransaction_) publishedInTransaction_.insert(lowerCase(name));
}

void Registrations::followEngine() {
  if (std::exchange(followed_, registry_->version()) == followed_) return;
  const auto tables = registry_->find().tables;
  for (const auto& [key, entry] : Entries(entries_)) {
    if (entry->isShared && !tables.contains(entry->name)) dropView(entry->name);
  }
  for (const auto& [name, rows] : tables) {
    try {
      const auto entry = find(name);
      if (entry && entry->rows && !entry->isShared) continue;
      if (!entry || entry->table != rows.table) defineRows(name, rows, true);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
      // A temporary table keeps its name.
    }
  }
}

std::string Registrations::patternOf(const std::string& path, const StopToken& stop) {
  return patternFor(path,
                    [&](const std::string& sql) { return expandGlob(sql, connection_, stop); });
}

void Registrations::addFiles(const std::string& name, const std::string& path,
                             const StopToken& stop) {
  std::error_code error;
  const bool isRemote = isUrl(path);
  Registration entry{
      .name = name,
      .key = newKey(),
      .path = isRemote ? path : std::filesystem::absolute(localPath(path), error).string()};
  const bool isWatched =
      !isRemote && !isPipe(entry.path);  // A pipe is read once, and its rows are kept.
  if (isWatched) entry.files.addPattern(entry.path);
  entry.pattern = patternOf(entry.path, stop);
  const std::vector<std::string> files =
      path.empty() ? std::vector<std::string>() : expandGlob(entry.pattern, connection_, stop);
  if (files.empty()) {
    throw InputError(concat(isGlob(path) ? "No file matches " : "No such file: ", plainPath(path)));
  }
  for (const std::string& file : files) {
    if (isWatched) entry.files.add(file);
  }
  if (isRemote) {
    entry.matches = files;
    entry.files = remote_.locate({files.data(), 1}, stop);
  }

  std::string query = selectLentCsv(quoteString(entry.key));
  const Location first = entry.files.locationOf(files[0]);
  const FileFormat format = formatOf(first);
  if (!isRemote && !isWatched && format != FileFormat::Csv)
    cannotRead(path, "only CSV can come through a pipe");
  if (format == FileFormat::Parquet) {
    query = concat("FROM read_parquet(", entry.pattern, ')');
  } else if (format == FileFormat::Json) {
    query = selectJson(entry.pattern, first, connection_, stop);
  } else if (format == FileFormat::Arrow) {
    entry.files.add(remote_.locate(files, stop));
    entry.rows = openArrowFiles(files, entry.files, stop);
    entry.table = std::make_shared<Table>(name, entry.rows);
    query = selectLent(entry.key, entry.rows->schema());
  }
  const RegistrationPtr previous = find(name);
  define(std::move(entry), query, stop);
  publish(name, previous);
}

void Registrations::dropView(const std::string& name) {
  catalog_.outdateView(name);
  connection_.tryExecute("DROP VIEW IF EXISTS temp.main." + quoteName(name));
  entries_.erase(lowerCase(name));
}

bool Registrations::remove(const std::string& name) {
  const RegistrationPtr previous = find(name);
  if (!previous) return false;
  dropView(name);
  if (!previous->isShared) followed_.reset();  // It may have hidden one of the engine's.
  publish(name, previous);
  return true;
}

RegistrationPtr Registrations::find(const std::string& name) const {
  const auto found = entries_.find(lowerCase(name));
  return found != entries_.end() ? found->second : nullptr;
}

RegistrationPtr Registrations::findByKey(const std::string& key) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.second->key == key; });
  return found != entries_.end() ? found->second : nullptr;
}

bool Registrations::isCurrent(const Registration& entry, const StopToken& stop) {
  if (entry.matches.empty()) {
    // DuckDB never opens Arrow files, and so would not apply its limits on access to them.
    if (entry.rows && !entry.path.empty()) expandGlob(entry.pattern, connection_, stop);
    return entry.files.isCurrent();
  }
  if (patternOf(entry.path, stop) != entry.pattern ||
      expandGlob(entry.pattern, connection_, stop) != entry.matches) {
    return false;
  }
  // The first gives a view its columns. Its query looks at the others, unless they are Arrow files.
  remote_.locate(std::span(entry.matches).first(entry.rows ? entry.matches.size() : 1), stop);
  return entry.files.seemsCurrent();
}

bool Registrations::refresh(Dependencies& dependencies, const StopToken& stop) {
  bool changed = false;
  for (const std::string& name : dependencies.names) {
    const RegistrationPtr entry = find(name);
    if (!entry) continue;
    if (!isCurrent(*entry, stop)) {
      addFiles(entry->name, entry->path, stop);
      changed = true;
    }
    dependencies.files.add(find(name)->files);
  }
  return changed;
}

std::pair<Registrations::Effect, std::string> Registrations::effectOf(
    const Statement& statement) const {
  const Tokens& tokens = statement.tokens();
  for (size_t i = 0; !entries_.empty() && i < tokens.size(); ++i) {
    const RegistrationPtr entry = tokens[i].canBeName() ? find(tokens[i].text) : nullptr;
    const Effect effect = entry ? effectOn(statement, i) : Effect::None;
    if (effect != Effect::None) return {effect, entry->name};
  }
  return {};
}

bool Registrations::beforeRunning(const Statement& statement) {
  const auto [effect, name] = effectOf(statement);
  if (effect == Effect::Changes) {
    throw InputError(concat("The table ", quoteName(name),
                            " is registered, and so cannot be changed. Copy it with CREATE TABLE "
                            "... AS FROM ",
                            quoteName(name), ", or unregister it"));
  }
  return effect == Effect::Drops && remove(name);
}

void Registrations::afterRunning(const Statement& statement) {
  const auto [effect, name] = effectOf(statement);
  if (effect == Effect::Hides) remove(name);
  if (effect == Effect::Replaces) publish(name, entries_.extract(lowerCase(name)).mapped());
}

void Registrations::endTransaction(bool committed) {
  std::optional<Entries> before = std::exchange(beforeTransaction_, {});
  const std::set<std::string> published = std::exchange(publishedInTransaction_, {});
  if (!before || committed) return;
  Entries undone = std::exchange(entries_, std::move(*before));
  for (const std::string& name : published) publish(name, undone[name]);
  followed_.reset();
}

}  // namespace kiln
