#pragma once

#include <cstring>
#include <memory>
#include <mutex>
#include <source_location>

#include "Tests/StandInDriver/StandIn.h"

namespace kiln::standin {

/// Counts as a live handle for as long as it exists.
class Counted {
 public:
  explicit Counted(std::string kind);
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted();

 private:
  std::string kind_;
};

struct Model {
  std::recursive_mutex mutex;
  std::map<const void*, std::unique_ptr<Counted>> handles;
  std::set<CUstream> busyStreams;
  std::set<std::pair<int, int>> enabledPeers;
};
Model& model();

/// The GPU of this thread's context.
int currentGpu();
int gpuOf(CUcontext context);

/// Ends the call with `code`.
void require(bool condition, CUresult code);
/// The same for what only a fault in the caller can cause.
void expect(bool condition, CUresult code, const std::string& misuse);

template <typename Object, typename... Arguments>
Object* create(Arguments&&... arguments) {
  auto object = std::make_unique<Object>(std::forward<Arguments>(arguments)...);
  Object* handle = object.get();
  model().handles[handle] = std::move(object);
  return handle;
}

template <typename Object>
Object& use(Object* handle) {
  expect(model().handles.contains(handle), CUDA_ERROR_INVALID_HANDLE, "a dead handle");
  return *handle;
}

template <typename Object>
void destroy(Object* handle) {
  use(handle);
  model().handles.erase(handle);
}

/// Checks that the stream is alive and of the current context.
void useStream(CUstream stream);
void waitImplicitly();

/// Where the stand-in keeps the bytes at `address`.
char* resolve(CUdeviceptr address, size_t bytes);

/// Memory of the current GPU for a module's global.
CUdeviceptr allocateGlobal(size_t bytes);
void freeGlobal(CUdeviceptr address);

enum class Needs : uint8_t { Nothing, Context, ContextToRelease, NothingToRelease };

CUresult runCall(Needs needs, const char* name, void (*invoke)(const void*), const void* body);

/// The frame of every entry point: it locks, counts, injects failures and checks the context.
template <typename Body>
CUresult call(Needs needs, const Body& body,
              std::source_location where = std::source_location::current()) {
  return runCall(
      needs, where.function_name(), [](const void* it) { (*static_cast<const Body*>(it))(); },
      &body);
}

}  // namespace kiln::standin
