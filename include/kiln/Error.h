#pragma once

#include <stdexcept>

namespace kiln {

/// Base of every exception that Kiln throws. `what()` names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad SQL, a malformed plan or array, a missing or damaged file, an argument out of range.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Valid input that Kiln, or this device or driver, has no way to run.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// The data made a query fail: an overflow, a failed cast. There is no partial result.
class ExecutionError : public Error {
 public:
  using Error::Error;
};

/// The memory limit, or the device's memory, is too small. The message says how much was needed.
class OutOfMemoryError : public ExecutionError {
 public:
  using ExecutionError::ExecutionError;
};

/// There is no such device, or its driver failed. The message says how to recover.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The caller cancelled the work.
class InterruptedError : public Error {
 public:
  using Error::Error;
};

/// The work ran past its deadline.
class TimeoutError : public InterruptedError {
 public:
  using InterruptedError::InterruptedError;
};

}  // namespace kiln
