#include "QueryEngine/DuckDb/Library.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr const char* kLibraryName = "libduckdb.so";
constexpr const char* kLibraryVariable = "KILN_DUCKDB_LIBRARY";

/// A bare name may be the host's own DuckDB, so it is only for a Kiln that has no copy.
std::string libraryPath() {
  const char* chosen = std::getenv(kLibraryVariable);  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return chosen;

  Dl_info unused{};
  void* self = nullptr;
  char folder[PATH_MAX] = "";  // Absolute, even if Kiln was loaded by a relative path.
  dladdr1(reinterpret_cast<void*>(&libraryPath), &unused, &self, RTLD_DL_LINKMAP);
  dlinfo(self, RTLD_DI_ORIGIN, folder);
  for (const char* place : {"/kiln/", "/"}) {
    std::string path = concat(folder, place, kLibraryName);
    if (std::error_code error; std::filesystem::exists(path, error)) return path;
  }
  return kLibraryName;
}

/// The library is never unloaded: results call into it when they are released.
void* loadLibrary() {
  const std::string path = libraryPath();
  const auto refusal = [](std::string_view cause) {
    return InputError(concat("SQL needs DuckDB 1.5, but ", cause, ". Put its ", kLibraryName,
                             " beside libkiln.so, or give its path in ", kLibraryVariable));
  };
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (library == nullptr) throw refusal(concat("it could not be loaded (", dlerror(), ')'));
  const auto version =
      reinterpret_cast<const char* (*)()>(dlsym(library, "duckdb_library_version"));
  if (version == nullptr) throw refusal(concat(path, " is not DuckDB"));
  if (!std::string_view(version()).starts_with("v1.5.")) {
    throw refusal(concat(path, " is DuckDB ", version()));
  }
  return library;
}

}  // namespace

void* duckDbFunction(const char* name) {
  static void* const library = loadLibrary();
  void* function = dlsym(library, name);
  if (function == nullptr) throw InputError(concat("SQL needs DuckDB 1.5, which has ", name));
  return function;
}

}  // namespace kiln
