#include <unistd.h>

#include <chrono>
#include <cstring>
#include <future>

#include "Python/Native/Binding.h"
#include "kiln/Session.h"

namespace kiln::python {
namespace {

template <typename Kind>
bool is(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

const char* classNameOf(const Error& error) {
  if (is<InputError>(error)) return "InputError";
  if (is<UnsupportedError>(error)) return "UnsupportedError";
  if (is<OutOfMemoryError>(error)) return "OutOfMemoryError";
  if (is<ExecutionError>(error)) return "ExecutionError";
  if (is<DeviceError>(error)) return "DeviceError";
  if (is<TimeoutError>(error)) return "TimeoutError";
  return is<InterruptedError>(error) ? "InterruptedError" : "Error";
}

void translateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote the bytes of a damaged file.
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
        error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"));
    const nb::object raised =
        nb::module_::import_("kiln.errors").attr("_from_engine")(classNameOf(error), message);
    if (const auto* missing = dynamic_cast<const MissingTableError*>(&error)) {
      raised.attr("missing_table") = nb::str(missing->table().data(), missing->table().size());
    }
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

void runInterruptibly(const std::function<void(std::stop_token)>& work, nb::handle onWait,
                      std::stop_source stop) {
  const bool reports = onWait.is_valid() && !onWait.is_none();
  const nb::gil_scoped_release unlocked;
  if (gettid() != getpid()) {
    work(stop.get_token());
    return;
  }
  constexpr std::chrono::milliseconds kSignalInterval(20);
  const auto start = std::chrono::steady_clock::now();
  // Its destructor waits, and does so without the GIL.
  std::future<void> outcome = std::async(std::launch::async, std::cref(work), stop.get_token());
  for (bool hasWaited = false, isDone = false; !isDone; hasWaited = true) {
    isDone = outcome.wait_for(kSignalInterval) == std::future_status::ready;
    if (isDone && !hasWaited) break;
    const nb::gil_scoped_acquire locked;
    try {
      if (!isDone && PyErr_CheckSignals() != 0) throw nb::python_error();
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      if (reports) onWait(isDone ? nb::none() : nb::cast(waited.count()));
    } catch (const nb::python_error&) {
      stop.request_stop();
      if (reports) onWait(nb::none());
      throw;
    }
  }
  outcome.get();
}

}  // namespace kiln::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // A program may well end with objects alive.
  nanobind::register_exception_translator(kiln::python::translateError);
  module.attr("VERSION") = KILN_VERSION;
  kiln::python::bindFunctions(module);
  kiln::python::bindRows(module);
  kiln::python::bindSession(module);
  kiln::python::bindTensors(module);
  kiln::python::bindCluster(module);
  kiln::python::bindBench(module);
}
