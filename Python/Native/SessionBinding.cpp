#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "Python/Native/Rows.h"
#include "kiln/detail/Tables.h"

namespace kiln::python {
namespace {

using Parameters = std::vector<SqlParameter>;
using Tables = std::map<std::string, SessionTable>;

/// A session waits for its threads when it ends, and they may need the GIL to release a buffer.
struct HeldSession {
  explicit HeldSession(Session held) : session(std::make_unique<Session>(std::move(held))) {}
  HeldSession(const HeldSession&) = delete;
  HeldSession& operator=(const HeldSession&) = delete;
  ~HeldSession() {
    const nb::gil_scoped_release unlocked;
    session.reset();
  }

  std::unique_ptr<Session> session;
};

/// How a statement's rows are handed over.
enum class Delivery : uint8_t { Whole, Stream, OnDevice };

nb::object execute(HeldSession& self, const std::string& sql, const Parameters& parameters,
                   const Tables& tables, Executor executor, double timeoutSeconds,
                   Delivery delivery, const nb::object& onWait) {
  const std::stop_source stop;
  const QueryOptions options{.executor = executor,
                             .timeoutSeconds = timeoutSeconds,
                             .stop = stop.get_token(),
                             .parameters = parameters,
                             .tables = tables,
                             .onDevice = delivery == Delivery::OnDevice};
  Result result;
  const auto run = [&](const std::stop_token&) {
    result = delivery == Delivery::Stream ? self.session->stream(sql, options)
                                          : self.session->execute(sql, options);
  };
  try {
    runInterruptibly(run, onWait, stop);
  } catch (const nb::python_error&) {
    const nb::gil_scoped_release unlocked;  // The rows to come wait for threads, which may need it.
    result = {};
    throw;
  }
  if (options.onDevice) return toDeviceRows(std::move(result));
  return nb::cast(Rows(std::move(result), stop, onWait));
}

std::string_view viewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Rows executeSubstrait(HeldSession& self, const nb::bytes& plan, const Parameters& parameters,
                      const Tables& tables, Executor executor, double timeoutSeconds) {
  Result result;
  runInterruptibly([&, bytes = viewOf(plan)](std::stop_token stop) {
    result = self.session->executeSubstrait(bytes, {.executor = executor,
                                                    .timeoutSeconds = timeoutSeconds,
                                                    .stop = std::move(stop),
                                                    .parameters = parameters,
                                                    .tables = tables});
  });
  return Rows(std::move(result));
}

std::string explainSubstrait(HeldSession& self, const nb::bytes& plan, const Parameters& parameters,
                             const Tables& tables, bool analyze) {
  std::string text;
  runInterruptibly([&, bytes = viewOf(plan)](std::stop_token stop) {
    text = self.session->explainSubstrait(
        bytes,
        {.analyze = analyze, .stop = std::move(stop), .parameters = parameters, .tables = tables});
  });
  return text;
}

std::string explain(HeldSession& self, const std::string& sql, const Parameters& parameters,
                    const Tables& tables, bool analyze) {
  std::string text;
  runInterruptibly([&](std::stop_token stop) {
    text = self.session->explain(
        sql,
        {.analyze = analyze, .stop = std::move(stop), .parameters = parameters, .tables = tables});
  });
  return text;
}

template <typename Stream>
SessionTable tableFromStream(nb::handle capsule) {
  Owned<Stream> stream = fromCapsule<Stream>(capsule);
  const nb::gil_scoped_release unlocked;
  return SessionTable(std::move(stream));
}

SessionTable spooledTable(nb::handle capsule) {
  Owned<ArrowArrayStream> stream = fromCapsule<ArrowArrayStream>(capsule);
  const nb::gil_scoped_release unlocked;
  return SessionTable::spool(std::move(stream));
}

SessionTable tableFromDeviceArray(nb::handle schemaCapsule, nb::handle arrayCapsule) {
  auto* rows = static_cast<ArrowDeviceArray*>(
      PyCapsule_GetPointer(arrayCapsule.ptr(), "arrow_device_array"));
  if (rows == nullptr) throw nb::python_error();
  Owned<ArrowSchema> schema = fromCapsule<ArrowSchema>(schemaCapsule);
  const nb::gil_scoped_release unlocked;
  return {std::move(schema), *rows};
}

/// Its buffers lie on that GPU, and are complete once CUDA's default stream is done.
SessionTable tableFromGpuBatch(nb::handle schemaCapsule, nb::handle arrayCapsule, int gpu) {
  Owned<ArrowSchema> schema = fromCapsule<ArrowSchema>(schemaCapsule);
  const Owned<ArrowArray> rows = fromCapsule<ArrowArray>(arrayCapsule);
  const nb::gil_scoped_release unlocked;
  awaitDefaultStream(gpu);
  return {std::move(schema), ArrowDeviceArray{*rows, gpu, ARROW_DEVICE_CUDA}};
}

/// @param read  Takes the positions of columns, and gives a stream's capsule.
SessionTable tableOnDemand(const SessionTable& model, nb::object read) {
  const std::shared_ptr<PyObject> held(read.release().ptr(), [](PyObject* function) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire locked;
    Py_DECREF(function);
  });
  return detail::tableOnDemand(model, [held](std::span<const size_t> columns) {
    const nb::gil_scoped_acquire locked;
    try {
      const nb::handle function = held.get();
      return fromCapsule<ArrowArrayStream>(function(std::vector(columns.begin(), columns.end())));
    } catch (const nb::python_error& error) {
      throw InputError(nb::str(error.value()).c_str());
    }
  });
}

void bindInputs(nb::module_& module) {
  nb::enum_<Delivery>(module, "Delivery")
      .value("WHOLE", Delivery::Whole)
      .value("STREAM", Delivery::Stream)
      .value("ON_DEVICE", Delivery::OnDevice);
  nb::enum_<Executor>(module, "Executor")
      .value("AUTO", Executor::Auto)
      .value("NATIVE", Executor::Native)
      .value("DUCKDB", Executor::DuckDb)
      .value("STRICT", Executor::Strict);
  nb::class_<SqlParameter>(module, "Parameter")
      .def(nb::init<std::optional<std::string>, std::string, std::string>(), nb::arg().none(),
           nb::arg(), nb::arg());
  nb::class_<SessionTable>(module, "Table")
      .def_static("from_stream", tableFromStream<ArrowArrayStream>)
      .def_static("spool", spooledTable)
      .def_static("on_demand", tableOnDemand)
      .def_static("from_device_stream", tableFromStream<ArrowDeviceArrayStream>)
      .def_static("from_device_array", tableFromDeviceArray)
      .def_static("from_gpu_batch", tableFromGpuBatch);
  module.def("split_script", [](const std::string& sql) {
    Script script = splitScript(sql);
    if (!script.rest.empty()) script.statements.push_back(std::move(script.rest));
    return script.statements;
  });
}

}  // namespace

void bindSession(nb::module_& module) {
  bindInputs(module);
  nb::class_<HeldSession>(module, "Session")
      .def(
          "__init__",
          [](HeldSession* self, std::string database, std::string target, unsigned threads,
             uint64_t memoryLimitBytes, bool readOnly, std::map<std::string, std::string> settings,
             bool tracksProgress) {
            new (self) HeldSession(Session({.target = std::move(target),
                                            .threads = threads,
                                            .memoryLimitBytes = memoryLimitBytes,
                                            .database = std::move(database),
                                            .readOnly = readOnly,
                                            .settings = std::move(settings),
                                            .tracksProgress = tracksProgress}));
          },
          WithoutGil())
      .def(
          "__init__",
          [](HeldSession* self, const HeldSession& first) {
            new (self) HeldSession(first.session->connect());
          },
          WithoutGil())
      .def("execute", execute, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("explain", explain)
      .def("execute_substrait", executeSubstrait)
      .def("explain_substrait", explainSubstrait)
      .def(
          "device_name", [](HeldSession& self) { return self.session->deviceName(); }, WithoutGil())
      .def(
          "register_file",
          [](HeldSession& self, const std::string& name, const std::string& path) {
            self.session->registerFile(name, path);
          },
          WithoutGil())
      .def(
          "register_table",
          [](HeldSession& self, const std::string& name, const SessionTable& rows, bool isShared) {
            isShared ? self.session->registerTable(name, rows)
                     : self.session->registerOwnTable(name, rows);
          },
          WithoutGil())
      .def(
          "unregister",
          [](HeldSession& self, const std::string& name) { self.session->unregister(name); },
          WithoutGil())
      .def(
          "register_function",
          [](HeldSession& self, const BitcodeFunction& code) {
            self.session->registerFunction(code);
          },
          WithoutGil())
      .def(
          "register_aggregate",
          [](HeldSession& self, const BitcodeAggregate& code) {
            self.session->registerAggregate(code);
          },
          WithoutGil())
      .def(
          "progress",
          [](HeldSession& self) {
            StatementProgress now = self.session->progress();
            return std::pair(std::move(now.text), now.share);
          },
          WithoutGil())
      .def("interrupt", [](HeldSession& self) { self.session->interrupt(); }, WithoutGil());
}

}  // namespace kiln::python
