#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "Python/Native/Binding.h"
#include "kiln/Session.h"

namespace kiln::python {
namespace {

using Parameters = std::vector<SqlParameter>;
using Tables = std::map<std::string, SessionTable>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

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

Result execute(HeldSession& self, const std::string& sql, const Parameters& parameters,
               const Tables& tables, Executor executor, double timeoutSeconds, bool onDevice) {
  Result result;
  runInterruptibly([&](std::stop_token stop) {
    result = self.session->execute(sql, {.executor = executor,
                                         .timeoutSeconds = timeoutSeconds,
                                         .stop = std::move(stop),
                                         .parameters = parameters,
                                         .tables = tables,
                                         .onDevice = onDevice});
  });
  return result;
}

std::string_view viewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Result executeSubstrait(HeldSession& self, const nb::bytes& plan, const Parameters& parameters,
                        const Tables& tables, Executor executor, double timeoutSeconds) {
  Result result;
  runInterruptibly([&, bytes = viewOf(plan)](std::stop_token stop) {
    result = self.session->executeSubstrait(bytes, {.executor = executor,
                                                    .timeoutSeconds = timeoutSeconds,
                                                    .stop = std::move(stop),
                                                    .parameters = parameters,
                                                    .tables = tables});
  });
  return result;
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

void bindInputs(nb::module_& module) {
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
      .def_static("from_device_stream", tableFromStream<ArrowDeviceArrayStream>)
      .def_static("from_device_array", tableFromDeviceArray)
      .def_static("from_gpu_batch", tableFromGpuBatch);
  module.def("split_script", [](const std::string& sql) {
    Script script = splitScript(sql);
    if (!script.rest.empty()) script.statements.push_back(std::move(script.rest));
    return script.statements;
  });
}

/// Arrow has no type for an interval that is too long for nanoseconds, but Python has one, so
/// such a column passes as plain bytes.
nb::capsule takeStream(Result& self) {
  const Owned<ArrowSchema> original = std::move(self.schema);
  if (!original) return toCapsule(toArrowStream({}));
  std::vector<ArrowSchema> columns(original->n_children);
  std::vector<ArrowSchema*> pointers;
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i] = *original->children[i];
    if (self.typeNames.at(i) == "INTERVAL") columns[i].metadata = nullptr;
    pointers.push_back(&columns[i]);
  }
  ArrowSchema lent = *original;
  lent.children = pointers.data();
  lent.release = [](ArrowSchema* schema) { schema->release = nullptr; };
  return toCapsule(toArrowStream({.schema = Owned(&lent), .batches = std::move(self.batches)}));
}

void bindResult(nb::module_& module) {
  nb::class_<Result>(module, "Rows")
      .def_ro("types", &Result::typeNames)
      .def_ro("rows_changed", &Result::rowsChanged)
      .def_ro("native", &Result::native)
      .def_ro("fallback_reason", &Result::fallbackReason)
      .def_ro("delegated", &Result::delegated)
      .def_ro("notice", &Result::notice)
      .def_ro("load_ms", &Result::loadMs)
      .def_ro("compile_ms", &Result::compileMs)
      .def("take_stream", takeStream);
}

}  // namespace

void bindSession(nb::module_& module) {
  bindInputs(module);
  bindResult(module);
  nb::class_<HeldSession>(module, "Session")
      .def(
          "__init__",
          [](HeldSession* self, std::string database, std::string target, unsigned threads,
             uint64_t memoryLimitBytes) {
            new (self) HeldSession(Session({.target = std::move(target),
                                            .threads = threads,
                                            .memoryLimitBytes = memoryLimitBytes,
                                            .database = std::move(database)}));
          },
          WithoutGil())
      .def(
          "__init__",
          [](HeldSession* self, const HeldSession& first) {
            new (self) HeldSession(first.session->connect());
          },
          WithoutGil())
      .def("execute", execute)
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
          [](HeldSession& self, const std::string& name, const SessionTable& rows) {
            self.session->registerTable(name, rows);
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
      .def("interrupt", [](HeldSession& self) { self.session->interrupt(); }, WithoutGil());
}

}  // namespace kiln::python
