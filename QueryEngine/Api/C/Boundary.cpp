#include "QueryEngine/Api/C/Boundary.h"

#include "kiln/Log.h"

namespace kiln::c {
namespace {

constexpr const char* kNoMemory = "Out of memory on the host";

thread_local std::string keptMessage;
thread_local const char* lastMessage = "";

kiln_status failWith(kiln_status status, const char* message) noexcept {
  try {
    lastMessage = keptMessage.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    lastMessage = kNoMemory;
  }
  return status;
}

}  // namespace

kiln_status statusOfException() noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return failWith(KILN_INPUT_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return failWith(KILN_UNSUPPORTED, error.what());
  } catch (const OutOfMemoryError& error) {
    return failWith(KILN_OUT_OF_MEMORY, error.what());
  } catch (const ExecutionError& error) {
    return failWith(KILN_EXECUTION_ERROR, error.what());
  } catch (const DeviceError& error) {
    return failWith(KILN_DEVICE_ERROR, error.what());
  } catch (const TimeoutError& error) {
    return failWith(KILN_TIMED_OUT, error.what());
  } catch (const InterruptedError& error) {
    return failWith(KILN_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return failWith(KILN_OUT_OF_MEMORY, kNoMemory);
  } catch (const std::exception& error) {
    return failWith(KILN_INTERNAL_ERROR, error.what());
  } catch (...) {
    return failWith(KILN_INTERNAL_ERROR, "An exception of an unknown type was thrown");
  }
}

}  // namespace kiln::c

const char* kiln_last_error() { return kiln::c::lastMessage; }

kiln_status kiln_set_log(void (*sink)(void*, const char*), void* context) {
  return kiln::c::guarded([&] {
    const auto forward = [=](std::string_view message) {
      sink(context, std::string(message).c_str());
    };
    kiln::setLogSink(sink != nullptr ? kiln::LogSink(forward) : nullptr);
  });
}
