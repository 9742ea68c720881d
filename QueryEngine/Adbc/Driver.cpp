// ADBC's table of C functions. No exception leaves them.

#include <charconv>
#include <cstring>

#include "QueryEngine/Adbc/DriverStatement.h"
#include "QueryEngine/Adbc/Metadata.h"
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
  const std::string_view message = error.what();
  const std::string_view line = message.substr(0, message.find('\n'));
  if (line.starts_with("Catalog Error")) {
    if (line.find("already exists") != std::string_view::npos) return ADBC_STATUS_ALREADY_EXISTS;
    if (line.find("does not exist") != std::string_view::npos) return ADBC_STATUS_NOT_FOUND;
  }
  if (line.starts_with("Constraint Error")) return ADBC_STATUS_INTEGRITY;
  if (line.starts_with("IO Error") || is<DeviceError>(error)) return ADBC_STATUS_IO;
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

template <typename Handle>
AdbcStatusCode makeNew(Handle* handle, AdbcError* error) {
  return guarded(error, [&] { create(handle); });
}

template <typename Handle>
AdbcStatusCode release(Handle* handle, AdbcError* error) {
  return guarded(error, [&] {
    delete &object(handle);
    handle->private_data = nullptr;
  });
}

template <typename Handle>
AdbcStatusCode cancel(Handle* handle, AdbcError* error) {
  return guarded(error, [&] { object(handle)->cancel(); });
}

template <typename Handle>
AdbcStatusCode setOption(Handle* handle, const char* key, const char* value, AdbcError* error) {
  return guarded(error, [&] { object(handle)->setOption(text(key), textOrEmpty(value)); });
}

template <typename Handle, typename Number>
AdbcStatusCode setNumber(Handle* handle, const char* key, Number value, AdbcError* error) {
  return guarded(error, [&] {
    std::array<char, 32> digits{};
    std::to_chars(digits.data(), &digits.back(), value);
    object(handle)->setOption(text(key), digits.data());
  });
}

template <typename Handle>
AdbcStatusCode getOption(Handle* handle, const char* key, char* out, size_t* length,
                         AdbcError* error) {
  return guarded(error, [&] {
    const std::string value = object(handle)->option(text(key));
    if (required(length) > value.size())
      std::memcpy(&required(out), value.c_str(), value.size() + 1);
    *length = value.size() + 1;
  });
}

template <typename Handle, typename Number>
AdbcStatusCode getNumber(Handle* handle, const char* key, Number* out, AdbcError* error) {
  return guarded(error, [&] {
    required(out) = static_cast<Number>(parseNumber(text(key), object(handle)->option(key)));
  });
}

/// Makes `function` one that fails, so that a caller without a driver manager finds none missing.
template <typename... Args>
void refuse(AdbcStatusCode (*&function)(Args...)) {
  function = [](Args... args) {
    return guarded(std::get<AdbcError*>(std::tuple(args...)), [] {
      throw UnsupportedError("Kiln has no partitions, Substrait plans, statistics or byte options");
    });
  };
}

void addConnectionFunctions(AdbcDriver& driver) {
  driver.ConnectionNew = makeNew;
  driver.ConnectionRelease = release;
  driver.ConnectionCancel = cancel;
  driver.ConnectionSetOption = setOption;
  driver.ConnectionSetOptionInt = setNumber;
  driver.ConnectionSetOptionDouble = setNumber;
  driver.ConnectionGetOption = getOption;
  driver.ConnectionGetOptionInt = getNumber;
  driver.ConnectionGetOptionDouble = getNumber;
  driver.ConnectionInit = [](AdbcConnection* self, AdbcDatabase* database, AdbcError* error) {
    return guarded(error, [&] { object(self)->init(*object(database)); });
  };
  driver.ConnectionCommit = [](AdbcConnection* self, AdbcError* error) {
    return guarded(error, [&] { object(self)->endTransaction("COMMIT"); });
  };
  driver.ConnectionRollback = [](AdbcConnection* self, AdbcError* error) {
    return guarded(error, [&] { object(self)->endTransaction("ROLLBACK"); });
  };
  refuse(driver.ConnectionReadPartition);
  refuse(driver.ConnectionGetStatistics);
  refuse(driver.ConnectionGetStatisticNames);
  refuse(driver.ConnectionGetOptionBytes);
  refuse(driver.ConnectionSetOptionBytes);
}

void addMetadataFunctions(AdbcDriver& driver) {
  driver.ConnectionGetInfo = [](AdbcConnection* self, const uint32_t* codes, size_t count,
                                ArrowArrayStream* out, AdbcError* error) {
    return guarded(error, [&] {
      const auto wanted = codes != nullptr ? std::optional(std::span(codes, count)) : std::nullopt;
      required(out) = driverInfo(*object(self), wanted).release();
    });
  };
  driver.ConnectionGetTableTypes = [](AdbcConnection* self, ArrowArrayStream* out,
                                      AdbcError* error) {
    return guarded(error, [&] { required(out) = tableTypes(*object(self)).release(); });
  };
  driver.ConnectionGetTableSchema = [](AdbcConnection* self, const char* catalog,
                                       const char* schema, const char* table, ArrowSchema* out,
                                       AdbcError* error) {
    return guarded(error, [&] {
      const std::string name =
          qualifiedName(textOrEmpty(catalog), textOrEmpty(schema), text(table));
      required(out) = tableSchema(*object(self), name).release();
    });
  };
  driver.ConnectionGetObjects = [](AdbcConnection* self, int depth, const char* catalog,
                                   const char* schema, const char* table, const char** types,
                                   const char* column, ArrowArrayStream* out, AdbcError* error) {
    return guarded(error, [&] {
      ObjectFilter filter{depth, optionalText(catalog), optionalText(schema), optionalText(table),
                          optionalText(column)};
      if (types != nullptr) {
        std::vector<std::string>& names = filter.tableTypes.emplace();
        for (; *types != nullptr; ++types) names.emplace_back(*types);
      }
      required(out) = catalogObjects(*object(self), filter).release();
    });
  };
}

void addStatementFunctions(AdbcDriver& driver) {
  driver.StatementRelease = release;
  driver.StatementCancel = cancel;
  driver.StatementSetOption = setOption;
  driver.StatementSetOptionInt = setNumber;
  driver.StatementSetOptionDouble = setNumber;
  driver.StatementGetOption = getOption;
  driver.StatementGetOptionInt = getNumber;
  driver.StatementGetOptionDouble = getNumber;
  driver.StatementNew = [](AdbcConnection* connection, AdbcStatement* self, AdbcError* error) {
    return guarded(error, [&] { create(self, object(connection)); });
  };
  driver.StatementSetSqlQuery = [](AdbcStatement* self, const char* sql, AdbcError* error) {
    return guarded(error, [&] { object(self)->setSql(text(sql)); });
  };
  driver.StatementPrepare = [](AdbcStatement* self, AdbcError* error) {
    return guarded(error, [&] { object(self)->prepare(); });
  };
  driver.StatementBind = [](AdbcStatement* self, ArrowArray* rows, ArrowSchema* schema,
                            AdbcError* error) {
    return guarded(error, [&] {
      std::vector<Owned<ArrowArray>> batches;
      batches.emplace_back(&required(rows));
      object(self)->bind(ArrowSource(Owned(&required(schema)), std::move(batches)).readAll());
    });
  };
  driver.StatementBindStream = [](AdbcStatement* self, ArrowArrayStream* rows, AdbcError* error) {
    return guarded(error, [&] { object(self)->bind(Owned(&required(rows))); });
  };
  driver.StatementGetParameterSchema = [](AdbcStatement* self, ArrowSchema* out, AdbcError* error) {
    return guarded(error, [&] { required(out) = object(self)->parameterSchema().release(); });
  };
  driver.StatementExecuteSchema = [](AdbcStatement* self, ArrowSchema* out, AdbcError* error) {
    return guarded(error, [&] { required(out) = object(self)->resultSchema().release(); });
  };
  driver.StatementExecuteQuery = [](AdbcStatement* self, ArrowArrayStream* out, int64_t* count,
                                    AdbcError* error) {
    return guarded(error, [&] {
      DriverStatement::Outcome outcome = object(self)->execute();
      if (out != nullptr) *out = outcome.rows.release();
      if (count != nullptr) *count = outcome.count;
    });
  };
  refuse(driver.StatementExecutePartitions);
  refuse(driver.StatementSetSubstraitPlan);
  refuse(driver.StatementGetOptionBytes);
  refuse(driver.StatementSetOptionBytes);
}

AdbcDriver makeDriver() {
  AdbcDriver driver{};
  driver.release = [](AdbcDriver*, AdbcError*) -> AdbcStatusCode { return ADBC_STATUS_OK; };
  driver.ErrorGetDetailCount = [](const AdbcError*) { return 0; };
  driver.ErrorGetDetail = [](const AdbcError*, int) { return AdbcErrorDetail{}; };
  driver.ErrorFromArrayStream = [](ArrowArrayStream*, AdbcStatusCode*) -> const AdbcError* {
    return nullptr;
  };
  driver.DatabaseNew = makeNew;
  driver.DatabaseRelease = release;
  driver.DatabaseSetOption = setOption;
  driver.DatabaseSetOptionInt = setNumber;
  driver.DatabaseSetOptionDouble = setNumber;
  driver.DatabaseGetOption = getOption;
  driver.DatabaseGetOptionInt = getNumber;
  driver.DatabaseGetOptionDouble = getNumber;
  driver.DatabaseInit = [](AdbcDatabase* self, AdbcError* error) {
    return guarded(error, [&] { object(self)->init(); });
  };
  refuse(driver.DatabaseGetOptionBytes);
  refuse(driver.DatabaseSetOptionBytes);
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
