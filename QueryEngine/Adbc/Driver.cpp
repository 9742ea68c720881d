// ADBC's table of C functions. No exception leaves them.

#include <charconv>
#include <cstring>

#include "QueryEngine/Adbc/DriverStatement.h"
#include "QueryEngine/Adbc/Metadata.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "Shared/FunctionRef.h"
#include "Shared/Text.h"
#include "kiln/Adbc.h"

namespace kiln::adbc {
namespace {

template <typename Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

AdbcStatusCode statusOf(const std::exception& error) {
  if (const auto* known = dynamic_cast<const StatusError*>(&error)) return known->status;
  if (is<MissingTableError>(error)) return ADBC_STATUS_NOT_FOUND;
  if (is<ConstraintError>(error)) return ADBC_STATUS_INTEGRITY;
  if (is<FileError>(error) || is<DeviceError>(error)) return ADBC_STATUS_IO;
  if (is<InputError>(error)) return ADBC_STATUS_INVALID_ARGUMENT;
  if (is<UnsupportedError>(error)) return ADBC_STATUS_NOT_IMPLEMENTED;
  if (is<OutOfMemoryError>(error)) return ADBC_STATUS_INTERNAL;
  if (is<ExecutionError>(error)) return ADBC_STATUS_INVALID_DATA;
  if (is<TimeoutError>(error)) return ADBC_STATUS_TIMEOUT;
  return is<InterruptedError>(error) ? ADBC_STATUS_CANCELLED : ADBC_STATUS_INTERNAL;
}

AdbcStatusCode guarded(AdbcError* error, FunctionRef<void()> work) noexcept {
  try {
    work();
    return ADBC_STATUS_OK;
  } catch (const std::exception& failure) {
    if (error != nullptr) {
      if (error->release != nullptr) error->release(error);
      error->message = strdup(failure.what());
      error->release = [](AdbcError* self) {
        std::free(self->message);  // NOLINT(*-no-malloc)
        self->message = nullptr;
        self->release = nullptr;
      };
    }
    return statusOf(failure);
  }
}

template <typename T>
T& required(T* argument) {
  if (argument == nullptr) throw InputError("A pointer that ADBC requires is NULL");
  return *argument;
}

std::string_view text(const char* argument) { return &required(argument); }
std::string_view textOrEmpty(const char* argument) { return argument != nullptr ? argument : ""; }
std::optional<std::string> optionalText(const char* argument) {
  return argument != nullptr ? std::optional<std::string>(argument) : std::nullopt;
}

/// A handle's `private_data` points to a `shared_ptr` of this.
template <typename Handle>
using ObjectOf = std::conditional_t<
    std::is_same_v<Handle, AdbcDatabase>, DriverDatabase,
    std::conditional_t<std::is_same_v<Handle, AdbcConnection>, DriverConnection, DriverStatement>>;

template <typename Handle>
std::shared_ptr<ObjectOf<Handle>>& object(Handle* handle) {
  if (required(handle).private_data == nullptr) {
    throw StatusError(ADBC_STATUS_INVALID_STATE, "The handle is not initialised, or is released");
  }
  return *static_cast<std::shared_ptr<ObjectOf<Handle>>*>(handle->private_data);
}

template <typename Handle, typename... Args>
void create(Handle* handle, Args... args) {
  void*& data = required(handle).private_data;
  data = new std::shared_ptr(std::make_shared<ObjectOf<Handle>>(std::move(args)...));
}

/// Makes `function` call `work`, a lambda that takes the same arguments and captures nothing.
template <typename Work, typename... Args>
void serve(AdbcStatusCode (*&function)(Args...), Work /*work*/) {
  function = [](Args... args) {
    return guarded(std::get<AdbcError*>(std::tuple(args...)), [&] { Work()(args...); });
  };
}

/// Makes each one that fails, so that a caller without a driver manager finds none missing.
void refuse(auto&... functions) {
  const auto fail = [](auto...) {
    throw UnsupportedError("Kiln has no partitions, statistics or byte options");
  };
  (serve(functions, fail), ...);
}

constexpr auto kRelease = [](auto* self, AdbcError*) {
  delete &object(self);
  self->private_data = nullptr;
};

void serveSetters(auto& ofText, auto&... ofNumbers) {
  serve(ofText, [](auto* self, const char* key, const char* value, AdbcError*) {
    object(self)->setOption(text(key), textOrEmpty(value));
  });
  const auto setNumber = [](auto* self, const char* key, auto value, AdbcError*) {
    std::array<char, 32> digits{};
    std::to_chars(digits.data(), &digits.back(), value);
    object(self)->setOption(text(key), digits.data());
  };
  (serve(ofNumbers, setNumber), ...);
}

void serveGetters(auto& ofText, auto&... ofNumbers) {
  serve(ofText, [](auto* self, const char* key, char* out, size_t* length, AdbcError*) {
    const std::string value = object(self)->option(text(key));
    if (required(length) > value.size())
      std::memcpy(&required(out), value.c_str(), value.size() + 1);
    *length = value.size() + 1;
  });
  const auto getNumber = []<typename Number>(auto* self, const char* key, Number* out, AdbcError*) {
    required(out) = static_cast<Number>(parseNumber(text(key), object(self)->option(key)));
  };
  (serve(ofNumbers, getNumber), ...);
}

void addConnectionFunctions(AdbcDriver& driver) {
  serve(driver.ConnectionNew, [](auto* self, auto) { create(self); });
  serve(driver.ConnectionRelease, kRelease);
  serve(driver.ConnectionCancel, [](auto* self, auto) { object(self)->cancel(); });
  serve(driver.ConnectionInit,
        [](auto* self, AdbcDatabase* database, auto) { object(self)->init(*object(database)); });
  serve(driver.ConnectionCommit, [](auto* self, auto) { object(self)->endTransaction("COMMIT"); });
  serve(driver.ConnectionRollback,
        [](auto* self, auto) { object(self)->endTransaction("ROLLBACK"); });
  serveSetters(driver.ConnectionSetOption, driver.ConnectionSetOptionInt,
               driver.ConnectionSetOptionDouble);
  serveGetters(driver.ConnectionGetOption, driver.ConnectionGetOptionInt,
               driver.ConnectionGetOptionDouble);
  refuse(driver.ConnectionReadPartition, driver.ConnectionGetStatistics,
         driver.ConnectionGetStatisticNames, driver.ConnectionGetOptionBytes,
         driver.ConnectionSetOptionBytes);
}

void addMetadataFunctions(AdbcDriver& driver) {
  serve(driver.ConnectionGetInfo, [](auto* self, auto* codes, size_t count, auto* out, auto) {
    const auto wanted = codes != nullptr ? std::optional(std::span(codes, count)) : std::nullopt;
    required(out) = driverInfo(*object(self), wanted).release();
  });
  serve(driver.ConnectionGetTableTypes,
        [](auto* self, auto* out, auto) { required(out) = tableTypes(*object(self)).release(); });
  const auto getSchema = [](auto* self, auto* catalog, auto* schema, auto* table, auto* out, auto) {
    const std::string name = qualifiedName(textOrEmpty(catalog), textOrEmpty(schema), text(table));
    required(out) = tableSchema(*object(self), name).release();
  };
  serve(driver.ConnectionGetTableSchema, getSchema);
  serve(driver.ConnectionGetObjects, [](auto* self, int depth, auto* catalog, auto* schema,
                                        auto* table, auto** types, auto* column, auto* out, auto) {
    ObjectFilter filter{depth, optionalText(catalog), optionalText(schema), optionalText(table),
                        optionalText(column)};
    if (types != nullptr) {
      std::vector<std::string>& names = filter.tableTypes.emplace();
      for (; *types != nullptr; ++types) names.emplace_back(*types);
    }
    required(out) = catalogObjects(*object(self), filter).release();
  });
}

void addStatementFunctions(AdbcDriver& driver) {
  serve(driver.StatementNew,
        [](AdbcConnection* connection, auto* self, auto) { create(self, object(connection)); });
  serve(driver.StatementRelease, kRelease);
  serve(driver.StatementCancel, [](auto* self, auto) { object(self)->cancel(); });
  serve(driver.StatementSetSqlQuery,
        [](auto* self, const char* sql, auto) { object(self)->setSql(text(sql)); });
  serve(driver.StatementSetSubstraitPlan, [](auto* self, const uint8_t* plan, size_t length, auto) {
    if (plan == nullptr) throw InputError("The Substrait plan is null");
    object(self)->setSubstrait({reinterpret_cast<const char*>(plan), length});
  });
  serve(driver.StatementPrepare, [](auto* self, auto) { object(self)->prepare(); });
  serve(driver.StatementBind, [](auto* self, ArrowArray* rows, ArrowSchema* schema, auto) {
    std::vector<Owned<ArrowArray>> batches;
    batches.emplace_back(&required(rows));
    object(self)->bind(ArrowSource(Owned(&required(schema)), std::move(batches)).readAll());
  });
  serve(driver.StatementBindStream,
        [](auto* self, auto* rows, auto) { object(self)->bind(Owned(&required(rows))); });
  serve(driver.StatementGetParameterSchema, [](auto* self, auto* out, auto) {
    required(out) = object(self)->parameterSchema().release();
  });
  serve(driver.StatementExecuteSchema, [](auto* self, auto* out, auto) {
    required(out) = object(self)->resultSchema().release();
  });
  serve(driver.StatementExecuteQuery, [](auto* self, ArrowArrayStream* out, int64_t* count, auto) {
    DriverStatement::Outcome outcome = object(self)->execute(count != nullptr);
    if (out != nullptr) {
      *out = outcome.rows.release();
    } else {  // The query is still to run to its end.
      const auto columns = static_cast<size_t>(schemaOf(*outcome.rows.get())->n_children);
      while (nextBatch(*outcome.rows.get(), columns)) {
      }
    }
    if (count != nullptr) *count = outcome.count;
  });
  serveSetters(driver.StatementSetOption, driver.StatementSetOptionInt,
               driver.StatementSetOptionDouble);
  serveGetters(driver.StatementGetOption, driver.StatementGetOptionInt,
               driver.StatementGetOptionDouble);
  refuse(driver.StatementExecutePartitions, driver.StatementGetOptionBytes,
         driver.StatementSetOptionBytes);
}

AdbcDriver makeDriver() {
  AdbcDriver driver{};
  driver.release = [](AdbcDriver*, AdbcError*) -> AdbcStatusCode { return ADBC_STATUS_OK; };
  driver.ErrorGetDetailCount = [](const AdbcError*) { return 0; };
  driver.ErrorGetDetail = [](const AdbcError*, int) { return AdbcErrorDetail{}; };
  driver.ErrorFromArrayStream = [](ArrowArrayStream*, AdbcStatusCode*) -> const AdbcError* {
    return nullptr;
  };
  serve(driver.DatabaseNew, [](auto* self, auto) { create(self); });
  serve(driver.DatabaseRelease, kRelease);
  serve(driver.DatabaseInit, [](auto* self, auto) { object(self)->init(); });
  serveSetters(driver.DatabaseSetOption, driver.DatabaseSetOptionInt,
               driver.DatabaseSetOptionDouble);
  serveGetters(driver.DatabaseGetOption, driver.DatabaseGetOptionInt,
               driver.DatabaseGetOptionDouble);
  refuse(driver.DatabaseGetOptionBytes, driver.DatabaseSetOptionBytes);
  addConnectionFunctions(driver);
  addMetadataFunctions(driver);
  addStatementFunctions(driver);
  return driver;
}

}  // namespace
}  // namespace kiln::adbc

// NOLINTBEGIN(readability-identifier-naming): driver managers look for these names.

extern "C" AdbcStatusCode AdbcKilnInit(int version, void* driver, AdbcError* error) {
  using namespace kiln::adbc;
  return guarded(error, [&] {
    if (version != ADBC_VERSION_1_0_0 && version != ADBC_VERSION_1_1_0) {
      throw kiln::UnsupportedError("Kiln implements ADBC 1.0.0 and 1.1.0");
    }
    const AdbcDriver functions = makeDriver();
    std::memcpy(&required(static_cast<char*>(driver)), &functions,
                version == ADBC_VERSION_1_0_0 ? ADBC_DRIVER_1_0_0_SIZE : ADBC_DRIVER_1_1_0_SIZE);
  });
}

extern "C" AdbcStatusCode AdbcDriverInit(int version, void* driver, AdbcError* error) {
  return AdbcKilnInit(version, driver, error);
}

// NOLINTEND(readability-identifier-naming)
