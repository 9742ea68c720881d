#include "QueryEngine/Adbc/DriverStatement.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Import/Substrait/Substrait.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/OnePassSource.h"
#include "QueryEngine/Sql/Parameters.h"
#include "Shared/Text.h"

namespace kiln::adbc {
namespace {

constexpr std::array<std::string_view, 4> kExecutors{"auto", "native", "duckdb", "strict"};
constexpr std::array<std::string_view, 4> kIngestModes{
    ADBC_INGEST_OPTION_MODE_CREATE, ADBC_INGEST_OPTION_MODE_APPEND, ADBC_INGEST_OPTION_MODE_REPLACE,
    ADBC_INGEST_OPTION_MODE_CREATE_APPEND};

size_t choose(std::string_view key, std::string_view value,
              std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    throw InputError(concat("The option ", key, " must be one of ",
                            join(choices, ", ", std::identity()), ", not '", value, '\''));
  }
  return static_cast<size_t>(found - choices.begin());
}

/// As a result with these columns has it.
Owned<ArrowSchema> plainSchema(const std::vector<Field>& fields) {
  return schemaOf(*toArrowStream({arrowSchema(fields)}).get());
}

/// The rows of several runs, one after another.
DriverStatement::Outcome combine(std::vector<Result> results) {
  if (results.empty()) return {toArrowStream({}), 0};
  const std::vector<std::string> types = results[0].typeNames;
  Owned<ArrowSchema> schema;
  std::vector<Owned<ArrowArray>> batches;
  int64_t count = 0;
  for (Result& result : results) {
    if (result.typeNames != types) {
      throw InputError("The rows of parameters give results of different types; cast them");
    }
    if (!result.schema) count = result.rowsChanged < 0 ? -1 : count + result.rowsChanged;
    for (const Owned<ArrowArray>& batch : result.batches) count += batch->length;
    Owned<ArrowArrayStream> rows = toArrowStream(std::move(result));
    if (!schema) schema = schemaOf(*rows.get());
    std::ranges::move(allBatches(*rows.get(), types.size()), std::back_inserter(batches));
  }
  return {batchStream(std::move(schema), std::move(batches)), count};
}

}  // namespace

void DriverStatement::setOption(std::string_view key, std::string_view value) {
  if (key == ADBC_INGEST_OPTION_TARGET_TABLE) {
    target_.table = value;
    statements_.clear();
    substrait_.reset();
  } else if (key == ADBC_INGEST_OPTION_TARGET_DB_SCHEMA) {
    target_.schema = value;
  } else if (key == ADBC_INGEST_OPTION_TARGET_CATALOG) {
    target_.catalog = value;
  } else if (key == ADBC_INGEST_OPTION_MODE) {
    target_.mode = kIngestModes.at(choose(key, value, kIngestModes));
  } else if (key == ADBC_INGEST_OPTION_TEMPORARY) {
    target_.temporary = parseFlag(key, value);
  } else if (key == "adbc.statement.bind_by_name") {
    bindByName_ = parseFlag(key, value);
  } else if (key == ADBC_STATEMENT_OPTION_INCREMENTAL) {
    if (parseFlag(key, value)) unknownOption(key);
  } else if (key == "kiln.executor") {
    executor_ = static_cast<Executor>(choose(key, value, kExecutors));
  } else if (key == "kiln.count_at_once") {
    countsAtOnce_ = parseFlag(key, value);
  } else if (key == "kiln.timeout_seconds") {
    timeoutSeconds_ = parseNumber(key, value);
  } else {
    unknownOption(key);
  }
}

std::string DriverStatement::option(std::string_view key) const {
  if (key == ADBC_INGEST_OPTION_TARGET_TABLE) return target_.table;
  if (key == ADBC_INGEST_OPTION_MODE) return target_.mode;
  if (key == "kiln.executor") return std::string(kExecutors.at(static_cast<size_t>(executor_)));
  if (key == "kiln.timeout_seconds") return formatFixed(timeoutSeconds_, 6);
  if (key == "kiln.count_at_once") return countsAtOnce_ ? "true" : "false";
  if (key == "kiln.row_count") return more_ ? concat(more_->totalRows()) : concat(count_);
  if (key == "kiln.native") return wasNative_ ? "true" : "false";
  if (key == "kiln.fallback_reason") return fallbackReason_;
  if (key == "kiln.delegated") return delegated_;
  noSuchOption(key);
}

void DriverStatement::forgetQuery() {
  statements_.clear();
  substrait_.reset();
  target_.table.clear();
  bound_.reset();
  more_ = nullptr;
}

void DriverStatement::setSql(std::string_view sql) {
  Script script = splitScript(sql);
  forgetQuery();
  statements_ = std::move(script.statements);
  if (!script.rest.empty() || statements_.empty()) statements_.push_back(std::move(script.rest));
}

void DriverStatement::setSubstrait(std::string_view plan) {
  forgetQuery();
  substrait_ = plan;
}

void DriverStatement::prepare() const {
  if (statements_.empty() && !substrait_)
    throw StatusError(ADBC_STATUS_INVALID_STATE, "The statement has no SQL or plan");
}

Owned<ArrowSchema> DriverStatement::parameterSchema() const {
  prepare();
  std::vector<Field> fields;
  if (substrait_) {
    for (const std::optional<Type>& type : importSubstrait(*substrait_).document.parameters())
      fields.push_back({concat(fields.size() + 1), type.value_or(TypeId::Int32)});
    return plainSchema(fields);
  }
  for (std::string& name : parameterNames(tokenize(statements_.back()))) {
    fields.push_back({std::move(name), TypeId::Int32});
  }
  Owned<ArrowSchema> schema = arrowSchema(fields);
  for (size_t i = 0; i < fields.size(); ++i) schema->children[i]->format = "n";  // Any type.
  return schema;
}

Owned<ArrowSchema> DriverStatement::resultSchema() {
  prepare();
  if (substrait_) {
    const Plan plan = importSubstrait(*substrait_).document.plan;
    std::vector<Field> fields;
    for (const auto& [name, column] : plan.outputs)
      fields.push_back({name, plan.columns[column].type});
    return plainSchema(fields);
  }
  if (statements_.size() != 1) throw InputError("Only one query has a schema before it runs");
  std::vector<std::vector<SqlParameter>> rows;
  if (bound_) {
    const auto kept = ArrowSource::fromStream(std::move(bound_));
    bound_ = kept->readAll();
    rows = takeParameters();
    bound_ = kept->readAll();
  }
  if (rows.empty()) rows.emplace_back(parameterNames(tokenize(statements_[0])).size());
  Result none = connection_->ask(concat("FROM (", statements_[0], "\n) LIMIT 0"), rows[0]);
  return schemaOf(*toArrowStream(std::move(none)).get());
}

std::vector<std::vector<SqlParameter>> DriverStatement::takeParameters() {
  if (!bound_) return {{}};
  const auto source = ArrowSource::fromStream(std::move(bound_));
  const std::vector<Field>& fields = source->schema();
  if (fields.empty()) return {{}};
  Owned<ArrowArrayStream> stream = source->readAll();
  Result values{schemaOf(*stream.get()), allBatches(*stream.get(), fields.size())};
  const std::vector<std::string> names =
      parameterNames(tokenize(substrait_ ? "" : statements_.back()));
  const auto isNamed = [&](const Field& field) {
    return std::ranges::count(names, lowerCase(field.name)) != 0;
  };
  const bool byName =
      !names.empty() && names[0] != "1" && (bindByName_ || std::ranges::all_of(fields, isNamed));
  std::vector<SqlParameter> blank;
  for (size_t i = 0; i < fields.size(); ++i) {
    const bool isUntyped = std::string_view(values.schema->children[i]->format) == "n";
    blank.push_back(
        {.type = isUntyped ? "" : fields[i].type.name(), .name = byName ? fields[i].name : ""});
  }

  std::vector<std::vector<SqlParameter>> rows;
  const Result text = connection_->session().toText(std::move(values));
  for (const Owned<ArrowArray>& batch : text.batches) {
    for (int64_t row = 0; row < batch->length; ++row) {
      std::vector<SqlParameter>& parameters = rows.emplace_back(blank);
      for (size_t i = 0; i < fields.size(); ++i) {
        parameters[i].text = textCell(*batch->children[i], row);
      }
    }
  }
  return rows;
}

Result DriverStatement::run(const QueryOptions& options, bool streams) {
  if (!substrait_) return connection_->execute(statements_.back(), options, streams);
  Session& session = connection_->session();
  return streams ? session.streamSubstrait(*substrait_, options)
                 : session.executeSubstrait(*substrait_, options);
}

DriverStatement::Outcome DriverStatement::execute(bool counts) {
  QueryOptions options{
      .executor = executor_, .timeoutSeconds = timeoutSeconds_, .stop = connection_->stopToken()};
  wasNative_ = false;
  fallbackReason_.clear();
  delegated_.clear();
  more_ = nullptr;
  count_ = -1;
  if (!target_.table.empty()) return ingest(std::move(options));

  prepare();
  std::vector<std::vector<SqlParameter>> rows = takeParameters();
  for (size_t i = 0; i + 1 < statements_.size(); ++i) connection_->execute(statements_[i], options);
  std::vector<Result> results;
  for (std::vector<SqlParameter>& parameters : rows) {
    options.parameters = std::move(parameters);
    const Result& result = results.emplace_back(run(options, rows.size() == 1));
    wasNative_ = result.native;
    fallbackReason_ = result.fallbackReason;
    delegated_ = join(result.delegated, "\n", std::identity());
  }
  if (results.size() == 1 && results[0].more) {
    const std::shared_ptr<MoreRows> more = results[0].more;
    const bool countsNow = counts && countsAtOnce_;
    if (countsNow) count_ = static_cast<int64_t>(more->totalRows());
    if (!countsAtOnce_) more_ = more;
    return {toArrowStream(std::move(results[0])), count_};
  }
  Outcome outcome = combine(std::move(results));
  count_ = outcome.count;
  return outcome;
}

DriverStatement::Outcome DriverStatement::ingest(QueryOptions options) {
  if (!bound_) throw StatusError(ADBC_STATUS_INVALID_STATE, "Bind the rows to ingest first");
  if (target_.temporary && !(target_.catalog.empty() && target_.schema.empty())) {
    throw StatusError(ADBC_STATUS_INVALID_STATE, "A temporary table has no catalog or schema");
  }
  // Without a catalog, a temporary table of the same name would get the rows.
  std::string catalog = target_.temporary ? "temp" : target_.catalog;
  if (catalog.empty()) catalog = connection_->option(ADBC_CONNECTION_OPTION_CURRENT_CATALOG);
  const std::string table = qualifiedName(catalog, target_.schema, target_.table);
  const std::string kind = target_.temporary ? "TEMP TABLE " : "TABLE ";
  const std::string rows = " FROM temp.main.kiln_ingested";
  options.executor = Executor::DuckDb;
  options.tables.emplace("kiln_ingested", typesDependOnValues(*schemaOf(*bound_.get()))
                                              ? SessionTable::spool(std::move(bound_))
                                              : SessionTable(std::make_shared<OnePassSource>(
                                                    table, std::move(bound_))));

  std::string sql = concat("INSERT INTO ", table, " BY NAME", rows);
  if (target_.mode == ADBC_INGEST_OPTION_MODE_CREATE) {
    sql = concat("CREATE ", kind, table, " AS", rows);
  } else if (target_.mode == ADBC_INGEST_OPTION_MODE_REPLACE) {
    sql = concat("CREATE OR REPLACE ", kind, table, " AS", rows);
  } else if (target_.mode == ADBC_INGEST_OPTION_MODE_CREATE_APPEND) {
    connection_->execute(concat("CREATE ", kind, "IF NOT EXISTS ", table, " AS", rows, " LIMIT 0"),
                         options);
  }
  try {
    return {toArrowStream({}), connection_->execute(sql, options).rowsChanged};
  } catch (const InputError& error) {
    try {
      connection_->ask(concat("FROM ", table, " LIMIT 0"));
    } catch (const MissingTableError&) {
      if (target_.mode == ADBC_INGEST_OPTION_MODE_APPEND) throw;
      throw InputError(error.what());
    } catch (const Error&) {  // As in a transaction that has just failed.
      throw InputError(error.what());
    }
    if (target_.mode != ADBC_INGEST_OPTION_MODE_CREATE) throw;
    throw StatusError(ADBC_STATUS_ALREADY_EXISTS, error.what());
  }
}

}  // namespace kiln::adbc
