#include "QueryEngine/Sql/ArrowTables.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Some columns of another source, under other names.
class ChosenColumns final : public ColumnSource {
 public:
  explicit ChosenColumns(std::shared_ptr<ColumnSource> all) : all_(std::move(all)) {}

  void choose(size_t field, const std::string& name) {
    fields_.push_back(field);
    schema_.push_back({name, all_->schema()[field].type});
  }

  const std::vector<Field>& schema() const override { return schema_; }
  size_t parts() const override { return all_->parts(); }
  std::optional<uint64_t> rows() const override { return all_->rows(); }
  bool concurrent() const override { return all_->concurrent(); }

  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override {
    std::vector<size_t> original;
    for (const size_t field : fields) original.push_back(fields_[field]);
    return all_->read(part, original, stop);
  }

 private:
  std::shared_ptr<ColumnSource> all_;
  std::vector<size_t> fields_;
  std::vector<Field> schema_;
};

/// Arrow's half floats and 256-bit decimals, and what Arrow may add.
bool duckDbLacks(const Type& type) {
  if (type.id() != TypeId::Other) return false;
  const std::string name = type.name();
  return name == "FLOAT" || name == "UNKNOWN" ||
         (name.starts_with("DECIMAL(") && name.ends_with(')'));
}

/// Names that are neither empty nor repeated, made as DuckDB makes them.
std::vector<std::string> usableNames(const std::vector<Field>& fields) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Field& field : fields) {
    const std::string stem = field.name.empty() ? concat('v', names.size()) : field.name;
    std::string name = stem;
    for (int repeat = 1; !taken.insert(lowerCase(name)).second; ++repeat) {
      name = concat(stem, '_', repeat);
    }
    names.push_back(std::move(name));
  }
  return names;
}

std::string tableDefinition(const std::string& name, const std::vector<Field>& fields) {
  const auto declare = [](const Field& field) {
    return concat(quoteName(field.name), ' ', field.type.name());
  };
  return concat("TEMP TABLE ", quoteName(name), " (", join(fields, ", ", declare), ')');
}

/// DuckDB trusts its input, so Kiln's own reader looks at it first.
void requireWellFormed(const std::string& name, const std::shared_ptr<ColumnSource>& rows,
                       ThreadPool& pool, const StopToken& stop) {
  for (size_t field = 0; field < rows->schema().size(); ++field) {
    try {
      Table(name, rows).load({&field, 1}, pool, stop);
    } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): DuckDB may still read it.
    }
  }
}

/// Whether the name at `position` is that of a temporary table which the statement changes.
bool isTarget(const Statement& statement, size_t position) {
  const Tokens& tokens = statement.tokens();
  if (position + 1 < tokens.size() && tokens[position + 1].is(".")) return false;
  size_t first = position;
  bool saysTemporary = statement.mentions("temp") || statement.mentions("temporary");
  for (; first >= 2 && tokens[first - 1].is("."); first -= 2) {
    const std::string qualifier = lowerCase(tokens[first - 2].text);
    if (qualifier != "temp" && qualifier != "main") return false;
    saysTemporary |= qualifier == "temp";
  }
  while (first > 0 && tokens[first - 1].isAnyOf({"if", "not", "exists", "only"})) --first;
  if (first == 0) return false;

  const Token& before = tokens[first - 1];
  if (statement.verb() == "create") {
    if (before.is("on")) return first >= 3 && tokens[1].isAnyOf({"index", "unique"});
    return before.isAnyOf({"table", "view"}) && saysTemporary && !tokens[first - 2].is("as");
  }
  if (before.is("copy")) {
    size_t next = position + 1;
    if (next < tokens.size() && tokens[next].is("(")) next = closingParenthesis(tokens, next) + 1;
    return next < tokens.size() && tokens[next].is("from");
  }
  if (before.is("from")) return first >= 2 && tokens[first - 2].is("delete");
  if (before.isAnyOf({"table", "view"})) {
    return first >= 2 && tokens[first - 2].isAnyOf({"alter", "drop", "truncate"});
  }
  return before.isAnyOf({"into", "update", "truncate"});
}

}  // namespace

void ArrowTables::add(const std::string& name, std::shared_ptr<ColumnSource> rows,
                      const StopToken& stop) {
  if (name.empty()) throw InputError("A registered table needs a name");
  const std::vector<Field>& fields = rows->schema();
  const std::vector<std::string> names = usableNames(fields);
  const auto readable = std::make_shared<ChosenColumns>(std::move(rows));
  std::string viewColumns;
  for (size_t i = 0; i < fields.size(); ++i) {
    viewColumns += i == 0 ? "" : ", ";
    if (duckDbLacks(fields[i].type)) {
      const std::string message =
          concat("The column ", quoteName(names[i]), " of ", quoteName(name),
                 " has an Arrow type that SQL cannot read; cast it first");
      viewColumns += concat("system.main.error(", quoteString(message), ")::VARCHAR AS ");
    } else {
      readable->choose(i, names[i]);
    }
    viewColumns += quoteName(names[i]);
  }
  if (readable->schema().empty()) {
    throw InputError(concat("The table ", quoteName(name), " has no column that SQL can read"));
  }

  const bool needsView = readable->schema().size() < fields.size();
  const std::string storage = needsView ? "kiln_readable_" + name : name;
  const Statement create("CREATE " + tableDefinition(storage, readable->schema()));
  stop.check();
  const StopToken never;  // After an interrupt, nothing would tell whether the table exists.
  catalog_.outdate(create);
  connection_.execute(create.text(), never);
  try {
    if (needsView) {
      connection_.execute(concat("CREATE TEMP VIEW ", quoteName(name), " AS SELECT ", viewColumns,
                                 " FROM temp.main.", quoteName(storage)),
                          never);
    }
  } catch (const Error&) {
    connection_.tryExecute("DROP TABLE temp.main." + quoteName(storage));
    throw;
  }
  entries_[lowerCase(name)] = {name, storage, readable, std::make_shared<Table>(name, readable)};
}

bool ArrowTables::remove(const std::string& name) {
  const auto found = entries_.find(lowerCase(name));
  if (found == entries_.end()) return false;
  // These fail only in a failed transaction, whose rollback then puts everything right.
  const Entry& entry = found->second;
  const Statement drop("DROP TABLE IF EXISTS temp.main." + quoteName(entry.storage));
  catalog_.outdate(drop);
  connection_.tryExecute(drop.text());
  if (entry.storage != entry.name) {
    connection_.tryExecute("DROP VIEW IF EXISTS temp.main." + quoteName(entry.name));
  }
  entries_.erase(found);
  return true;
}

TablePtr ArrowTables::find(const TableReference& scanned) const {
  if (scanned.catalog != "temp") return nullptr;
  for (const auto& [key, entry] : entries_) {
    if (entry.storage == scanned.table) return entry.table;
  }
  return nullptr;
}

const ArrowTables::Entry* ArrowTables::targetOf(const Statement& statement) const {
  if (entries_.empty() || statement.onlyReads()) return nullptr;
  const Tokens& tokens = statement.tokens();
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (!tokens[i].canBeName()) continue;
    const auto found = entries_.find(lowerCase(tokens[i].text));
    if (found != entries_.end() && isTarget(statement, i)) return &found->second;
  }
  return nullptr;
}

void ArrowTables::beforeBinding(const Statement& query, const StopToken& stop) {
  // The values of a column become the names of the result's.
  if (query.mentions("pivot") || query.mentions("pivot_wider")) fillUsedBy(query, stop);
}

void ArrowTables::beforeRunning(const Statement& statement, const StopToken& stop) {
  const std::string& verb = statement.verb();
  if (verb == "drop") return;
  if (const Entry* target = targetOf(statement)) {
    throw InputError(concat("The table ", quoteName(target->name),
                            " is registered, and so cannot be changed. Copy it with CREATE TABLE "
                            "... AS FROM ",
                            quoteName(target->name), ", or unregister it"));
  }
  const bool readsNoRows = verb == "describe" || verb == "desc" || verb == "show" ||
                           (verb == "create" && !statement.mentions("table") &&
                            statement.mentions("view") && !statement.mentions("type"));
  readsNoRows ? beforeBinding(statement, stop) : fillUsedBy(statement, stop);
}

void ArrowTables::afterRunning(const Statement& statement) {
  if (statement.verb() != "drop") return;
  if (const Entry* target = targetOf(statement)) remove(std::string(target->name));
}

void ArrowTables::endTransaction(bool committed) {
  if (beforeTransaction_ && !committed) entries_ = std::move(*beforeTransaction_);
  beforeTransaction_.reset();
}

void ArrowTables::fillUsedBy(const Statement& statement, const StopToken& stop) {
  if (std::ranges::all_of(entries_, [](const auto& entry) { return entry.second.filled; })) return;
  const std::set<std::string> names = catalog_.dependencies(statement.tokens(), stop).names;
  // These reach tables that their words do not name.
  const bool mayReadAny =
      (statement.verb() == "copy" && statement.mentions("database")) ||
      std::ranges::any_of(
          std::array{"query", "query_table", "execute", "json_execute_serialized_sql"},
          [&](const char* word) { return names.contains(word); });
  for (auto& [key, entry] : entries_) {
    const bool isUsed =
        mayReadAny || names.contains(key) || names.contains(lowerCase(entry.storage));
    if (isUsed && !entry.filled) fill(entry, stop);
  }
}

void ArrowTables::fill(Entry& entry, const StopToken& stop) {
  ThreadPool pool(threads_);
  requireWellFormed(entry.name, entry.rows, pool, stop);

  // An earlier try may have been stopped halfway.
  const std::vector<Field>& schema = entry.rows->schema();
  connection_.execute("CREATE OR REPLACE " + tableDefinition(entry.storage, schema), stop);
  std::vector<size_t> fields(schema.size());
  std::iota(fields.begin(), fields.end(), 0);
  for (size_t part = 0; part < entry.rows->parts(); ++part) {
    Owned<ArrowArrayStream> stream = entry.rows->read(part, fields, stop);
    ArrowRows rows{.schema = schemaOf(*stream.get())};
    while (Owned<ArrowArray> batch = nextBatch(*stream.get(), fields.size())) {
      rows.batches.push_back(std::move(batch));
    }
    connection_.append(entry.storage, std::move(rows), stop);
  }
  entry.filled = true;
}

}  // namespace kiln
