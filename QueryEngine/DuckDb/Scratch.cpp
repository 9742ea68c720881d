#include "QueryEngine/DuckDb/Scratch.h"

#include <algorithm>
#include "QueryEngine/Arrow/Unpack.h"
#include "QueryEngine/DuckDb/ExprToSql.h"
#include "QueryEngine/DuckDb/Sources.h"
#include "QueryEngine/DuckDb/SqlFunctions.h"
#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Storage/Table.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Some rows of `entries` from `begin` on, and after the last of all a NULL.
Owned<ArrowArray> entryBatch(const Column& entries, const Type& type, uint64_t& begin) {
  constexpr size_t kBatchBytes = size_t{16} << 20;
  const Type list = Type::list(type);
  std::string packed;
  for (; begin <= entries.rows() && packed.size() < kBatchBytes; ++begin) {
    packed += packScalars({begin < entries.rows() ? entries.at(begin) : Scalar()}, list);
  }
  std::vector<Payload> values;
  const int width = packedWidth(type);
  for (std::string_view rest = packed; !rest.empty();) values.push_back(takeItem(rest, width));
  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(unpackToArrow(type, values));
  return arrowBatch(std::ssize(values), std::move(columns));
}

}  // namespace

void Scratch::openEarly() {
  if (threads_ > 2) opening_ = std::async(std::launch::async, [this] { database(); });
}

std::shared_ptr<Database> Scratch::database() {
  const std::scoped_lock lock(mutex_);
  if (!database_) {
    const auto database = Database::open("", threads_);
    // Decimals leave as narrow as they are stored.
    Connection(database).execute("SET GLOBAL arrow_output_version = '1.5'", StopToken());
    database_ = database;
  }
  if (const std::string wanted = wantedLimit_ + wantedCalendar_; applied_ != wanted) {
    Connection(database_).execute(wanted, StopToken());
    applied_ = wanted;
  }
  database_->functions().follow(functions_);
  return database_;
}

void Scratch::setFunctions(UserFunctions functions) {
  const std::scoped_lock lock(mutex_);
  functions_ = std::move(functions);
}

void Scratch::setCalendar(const std::string& timeZone, const std::string& calendar) {
  const std::scoped_lock lock(mutex_);
  wantedCalendar_ = concat("SET GLOBAL TimeZone = ", quoteString(timeZone),
                           "; SET GLOBAL Calendar = ", quoteString(calendar));
}

void Scratch::limitMemory(const std::string& size) {
  const std::scoped_lock lock(mutex_);
  wantedLimit_ =
      size.empty() ? "RESET memory_limit;" : concat("SET memory_limit = ", quoteString(size), ';');
}

std::shared_ptr<Connection> Scratch::lending(std::shared_ptr<ColumnSource> rows) {
  return std::make_shared<Connection>(
      database(), [rows = std::move(rows)](const std::string&, const StopToken&) { return rows; });
}

ColumnPtr Scratch::evaluate(const Expr& expr, const Column& entries, const StopToken& stop) {
  Field field{"entry", entries.type()};
  const ExprPtr value = rewrite(std::make_shared<Expr>(expr), [&](const ExprPtr& part) {
    return part->isColumn() ? columnRef(0, field.type = part->type) : nullptr;
  });
  std::vector<Owned<ArrowArray>> batches;
  for (uint64_t next = 0; next <= entries.rows();)
    batches.push_back(entryBatch(entries, field.type, next));
  return evaluate({&value, 1}, {&field, 1}, std::move(batches), false, stop)[0];
}

std::vector<ColumnPtr> Scratch::evaluate(std::span<const ExprPtr> exprs,
                                         std::span<const Field> fields,
                                         std::vector<Owned<ArrowArray>> rows, bool groups,
                                         const StopToken& stop) {
  const auto argument = [](const Expr& column) {
    return concat("CAST(c", column.column, " AS ", column.type.name(), ')');
  };
  std::vector<Field> schema;
  std::vector<size_t> all;
  const std::string values = join(exprs, ", ", [&](const ExprPtr& expr) {
    all.push_back(schema.size());
    schema.push_back({concat("value", schema.size()), expr->type});
    return concat(toSql(*expr, argument), " AS ", schema.back().name);
  });
  std::vector<Field> numbered;
  for (const Field& field : fields) numbered.push_back({concat('c', numbered.size()), field.type});
  const bool reorders =
      std::ranges::any_of(exprs, [](const ExprPtr& expr) { return expr->isCall(kWindowFunction); });
  const bool hasEffects = forEffects_ && !exprs.empty() && exprs[0]->isCall(kEffectFunction);
  const auto turn = hasEffects ? std::unique_lock(effectsMutex_) : std::unique_lock<std::mutex>();
  std::string source = selectLent(kKey, numbered);
  if (reorders) source = concat("SELECT *, row_number() OVER () AS place FROM (", source, ')');
  try {
    const auto lent = std::make_shared<ArrowSource>(arrowSchema(numbered), std::move(rows));
    Table table(
        "delegated values",
        openQuery({.name = "delegated values",
                   .schema = schema,
                   .onlyConnection = hasEffects ? forEffects_(lent) : lending(lent)},
                  concat("(SELECT ", values, " FROM (", source,
                         groups ? ") GROUP BY ALL)" : (reorders ? ") ORDER BY place)" : "))"))));
    ThreadPool caller(1);
    table.load(all, caller, stop);
    std::vector<ColumnPtr> columns;
    columns.reserve(all.size());
    for (const size_t field : all) columns.push_back(table.column(field));
    return columns;
  } catch (const Error& error) {
    stop.check();
    const std::string_view message = error.what();
    throw UnsupportedError(
        concat("DuckDB cannot work out ",
               groups ? "an aggregate" : (hasEffects ? exprs[0]->args[0] : exprs[0])->function,
               " for every value of the column: ", message.substr(0, message.find('\n'))));
  }
}

ArrowRows Scratch::toText(std::shared_ptr<ColumnSource> rows, const std::vector<bool>& asJson,
                          const StopToken& stop) {
  size_t position = 0;
  const auto asText = [&](const Field& field) {
    const bool isJson = position < asJson.size() && asJson[position];
    return concat(isJson ? "to_json(#" : "(#", ++position, ")::VARCHAR",
                  field.name.empty() ? "" : " AS " + quoteName(field.name));
  };
  const std::string sql = concat("SELECT ", join(rows->schema(), ", ", asText), " FROM (",
                                 selectLent("", rows->schema()), ')');
  return lending(std::move(rows))->query(sql, stop);
}

}  // namespace kiln
