// All that knows that the host is DuckDB's Python module, which has no API for these two things.

#include <unistd.h>

#include <chrono>

#include "QueryEngine/Extension/Extension.h"

// Of Python's stable ABI.
extern "C" {
int PyGILState_Ensure();
void PyGILState_Release(int);
int PyErr_CheckSignals();
void PyErr_Fetch(void** type, void** value, void** traceback);
void PyErr_Restore(void* type, void* value, void* traceback);
int Py_AddPendingCall(int (*)(void*), void*);
}

namespace kiln::extension {
namespace {

/// How nanobind begins an object.
struct BoundObject {
  void* head[2];
  int32_t offset;
};

/// How `DuckDBPyConnection` begins.
struct PythonConnection {
  const void* self;  ///< The pointer of its `enable_shared_from_this`.
  const void* counts;
  DuckDB* database;
};

/// Null if it is closed, or not laid out as expected.
DuckDB* databaseOf(const BoundObject* object) {
  // The C++ object lies at the offset, or a pointer to it does.
  const auto* place = reinterpret_cast<const PythonConnection*>(
      reinterpret_cast<const char*>(object) + object->offset);
  const auto* connection = static_cast<const PythonConnection*>(place->self);
  return connection != nullptr && connection->self == connection ? connection->database : nullptr;
}

}  // namespace

bool signalHasRaised() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kInterval(50);  // Another thread may have the GIL.
  static Clock::time_point last;
  if (gettid() != getpid() || Clock::now() - last < kInterval) return false;
  const int state = PyGILState_Ensure();
  const bool hasRaised = PyErr_CheckSignals() != 0;
  if (hasRaised) {
    // The host's own error would replace it, so Python gets it once that has been raised.
    static void* raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    const auto raise = [](void*) {
      PyErr_Restore(raised[0], raised[1], raised[2]);
      return -1;
    };
    Py_AddPendingCall(raise, nullptr);
  }
  PyGILState_Release(state);
  last = Clock::now();
  return hasRaised;
}

}  // namespace kiln::extension

/// For `kiln.duckdb.load`, with the GIL. Returns null, or a message that lasts until the next call.
extern "C" __attribute__((visibility("default"))) const char* kilnLoadIntoDuckDb(
    const void* connection, const char* target, uint64_t memoryLimitBytes) {
  using namespace kiln::extension;
  static std::string failure;
  try {
    DuckDB* database = databaseOf(static_cast<const BoundObject*>(connection));
    if (database == nullptr) return "The connection is closed";
    loadInto(*database, {.target = target, .memoryLimitBytes = memoryLimitBytes});
    return nullptr;
  } catch (const std::exception& error) {
    return (failure = ErrorData(error).Message()).c_str();
  }
}
