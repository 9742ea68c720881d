#include "QueryEngine/Adbc/DriverConnection.h"

#include <charconv>
#include <cmath>

#include "QueryEngine/Sql/Statement.h"
#include "Shared/ForkGuard.h"
#include "Shared/Text.h"

namespace kiln::adbc {

namespace {

uint64_t parseCount(std::string_view key, std::string_view value, uint64_t most) {
  const double number = parseNumber(key, value);
  if (number != std::floor(number) || number > static_cast<double>(most)) {
    throw InputError(concat("The option ", key, " must be a whole number up to ", most));
  }
  return static_cast<uint64_t>(number);
}

/// Outside a transaction, each statement has one of its own.
bool isInTransaction(Session& session) try {
  const auto id = [&] {
    Result result =
        session.execute("SELECT system.main.txid_current()", {.executor = Executor::DuckDb});
    return textCell(*session.toText(std::move(result)).batches.at(0)->children[0], 0);
  };
  return id() == id();  // NOLINT(misc-redundant-expression)
} catch (const Error&) {
  return true;  // It was aborted.
}

}  // namespace

void unknownOption(std::string_view key) {
  throw UnsupportedError(concat("Kiln does not have the option ", key));
}

void noSuchOption(std::string_view key) {
  throw StatusError(ADBC_STATUS_NOT_FOUND, concat("Kiln has no value for the option ", key));
}

bool parseFlag(std::string_view key, std::string_view value) {
  if (value != ADBC_OPTION_VALUE_ENABLED && value != ADBC_OPTION_VALUE_DISABLED) {
    throw InputError(concat("The option ", key, " must be true or false, not '", value, '\''));
  }
  return value == ADBC_OPTION_VALUE_ENABLED;
}

double parseNumber(std::string_view key, std::string_view value) {
  double number = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, number);
  if (error != std::errc() || stop != end || !(number >= 0)) {
    throw InputError(concat("The option ", key, " must be 0 or more, not '", value, '\''));
  }
  return number;
}

std::string qualifiedName(std::string_view catalog, std::string_view schema,
                          std::string_view name) {
  std::string text;
  for (const std::string_view qualifier : {catalog, schema}) {
    if (!qualifier.empty()) text += quoteName(qualifier) + '.';
  }
  return text + quoteName(name);
}

std::optional<std::string> textCell(const ArrowArray& column, int64_t row) {
  row += column.offset;
  const auto* validity = static_cast<const uint8_t*>(column.buffers[0]);
  if (validity != nullptr && ((validity[row / 8] >> (row % 8)) & 1) == 0) return std::nullopt;
  const auto* offsets = static_cast<const int32_t*>(column.buffers[1]) + row;
  const auto* bytes = static_cast<const char*>(column.buffers[2]);
  return std::string(bytes + offsets[0], bytes + offsets[1]);
}

void DriverDatabase::setOption(std::string_view key, std::string_view value) {
  if (session_) {
    throw StatusError(ADBC_STATUS_INVALID_STATE,
                      concat("The option ", key, " must be set before the database is opened"));
  }
  if (key == ADBC_OPTION_URI || key == "path") {
    for (const std::string_view scheme : {"kiln://", "kiln:", "file://", "file:"}) {
      if (key == ADBC_OPTION_URI && value.starts_with(scheme)) value.remove_prefix(scheme.size());
    }
    options_.database = value == ":memory:" ? "" : value;
  } else if (key == "kiln.target") {
    options_.target = value;
  } else if (key == "kiln.threads") {
    options_.threads = static_cast<unsigned>(parseCount(key, value, 4096));
  } else if (key == "kiln.memory_limit_bytes") {
    options_.memoryLimitBytes = parseCount(key, value, uint64_t{1} << 53);
  } else {
    unknownOption(key);
  }
}

std::string DriverDatabase::option(std::string_view key) const {
  if (key == ADBC_OPTION_URI || key == "path") return options_.database;
  if (key == "kiln.target") return options_.target;
  if (key == "kiln.threads") return std::to_string(options_.threads);
  if (key == "kiln.memory_limit_bytes") return std::to_string(options_.memoryLimitBytes);
  noSuchOption(key);
}

void DriverDatabase::init() {
  if (session_) throw StatusError(ADBC_STATUS_INVALID_STATE, "The database is already open");
  session_.emplace(options_);
}

DriverConnection::~DriverConnection() {
  try {
    if (inTransaction_) ask("ROLLBACK");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is not committed either.
  }
}

void DriverConnection::init(const DriverDatabase& database) {
  if (session_) throw StatusError(ADBC_STATUS_INVALID_STATE, "The connection is already open");
  if (!database.session_) throw StatusError(ADBC_STATUS_INVALID_STATE, "The database is not open");
  session_ = database.session_->connect();
}

Session& DriverConnection::session() {
  checkNotForked();
  if (!session_) throw StatusError(ADBC_STATUS_INVALID_STATE, "The connection is not open");
  return *session_;
}

void DriverConnection::setOption(std::string_view key, std::string_view value) {
  if (key == ADBC_CONNECTION_OPTION_AUTOCOMMIT) {
    const bool autocommit = parseFlag(key, value);
    if (autocommit && !autocommit_ && session_) endTransaction("COMMIT");
    autocommit_ = autocommit;
  } else if (key == ADBC_CONNECTION_OPTION_CURRENT_CATALOG ||
             key == ADBC_CONNECTION_OPTION_CURRENT_DB_SCHEMA) {
    ask("USE " + quoteName(value));
  } else if (key == ADBC_CONNECTION_OPTION_READ_ONLY) {
    if (parseFlag(key, value)) throw UnsupportedError("Kiln has no read-only connections");
  } else if (key == ADBC_CONNECTION_OPTION_ISOLATION_LEVEL) {
    // Until its first write, a connection sees what others commit.
    if (value != ADBC_OPTION_ISOLATION_LEVEL_DEFAULT &&
        value != ADBC_OPTION_ISOLATION_LEVEL_READ_UNCOMMITTED &&
        value != ADBC_OPTION_ISOLATION_LEVEL_READ_COMMITTED) {
      throw UnsupportedError(concat("Kiln's isolation level is read_committed, not ", value));
    }
  } else {
    unknownOption(key);
  }
}

std::string DriverConnection::option(std::string_view key) {
  const auto valueOf = [this](std::string_view function) {
    const Result text = session().toText(ask(concat("SELECT system.main.", function, "()")));
    return textCell(*text.batches.at(0)->children[0], 0).value_or("");
  };
  if (key == ADBC_CONNECTION_OPTION_AUTOCOMMIT) return autocommit_ ? "true" : "false";
  if (key == ADBC_CONNECTION_OPTION_CURRENT_CATALOG) return valueOf("current_database");
  if (key == ADBC_CONNECTION_OPTION_CURRENT_DB_SCHEMA) return valueOf("current_schema");
  if (key == ADBC_CONNECTION_OPTION_READ_ONLY) return ADBC_OPTION_VALUE_DISABLED;
  if (key == ADBC_CONNECTION_OPTION_ISOLATION_LEVEL) {
    return ADBC_OPTION_ISOLATION_LEVEL_READ_COMMITTED;
  }
  if (key == "kiln.device") return session().deviceName();
  noSuchOption(key);
}

Result DriverConnection::execute(std::string_view sql, const QueryOptions& options, bool streams) {
  Session& own = session();
  const Statement statement(sql);
  if (statement.empty() || statement.onlyReads()) {
    return streams ? own.stream(sql, options) : own.execute(sql, options);
  }

  const Token& verb = statement.tokens().front();
  const bool begins = verb.isAnyOf({"begin", "start"});
  if (!autocommit_ && !inTransaction_ && !begins) {
    own.execute("BEGIN");
    inTransaction_ = true;
  }
  const bool ends = verb.isAnyOf({"commit", "end", "rollback", "abort"});
  try {
    Result result = own.execute(sql, options);
    if (begins || ends) inTransaction_ = begins;
    return result;
  } catch (const Error&) {
    // A commit that DuckDB refuses has ended the transaction, but one that does not parse has not.
    if (ends && !isInTransaction(own)) inTransaction_ = false;
    throw;
  }
}

Result DriverConnection::ask(std::string_view sql, std::vector<SqlParameter> parameters) {
  return execute(
      sql,
      {.executor = Executor::DuckDb, .stop = stopToken(), .parameters = std::move(parameters)});
}

void DriverConnection::endTransaction(std::string_view verb) {
  session();
  if (inTransaction_) {
    ask(verb);
  } else if (autocommit_) {
    throw StatusError(ADBC_STATUS_INVALID_STATE, "There is no transaction: autocommit is on");
  }
}

std::stop_token DriverConnection::stopToken() {
  const std::scoped_lock lock(stopMutex_);
  return stop_.get_token();
}

void DriverConnection::cancel() {
  const std::scoped_lock lock(stopMutex_);
  std::exchange(stop_, {}).request_stop();
}

}  // namespace kiln::adbc
