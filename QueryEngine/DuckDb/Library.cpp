#include "QueryEngine/DuckDb/Library.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "QueryEngine/Httpfs/Httpfs.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr const char* kLibraryName = "libduckdb.so";
constexpr const char* kLibraryVariable = "KILN_DUCKDB_LIBRARY";

/// A bare name may be the host's own DuckDB, so it is only for a Kiln that has no copy.
std::string libraryPath(const char* name) {
  Dl_info unused{};
  void* self = nullptr;
  char folder[PATH_MAX] = "";  // Absolute, even if Kiln was loaded by a relative path.
  dladdr1(reinterpret_cast<void*>(&libraryPath), &unused, &self, RTLD_DL_LINKMAP);
  dlinfo(self, RTLD_DI_ORIGIN, folder);
  for (const char* place : {"/kiln/", "/", "/../lib/"}) {  // The last from a build's internal/.
    std::string path = concat(folder, place, name);
    if (std::error_code error; std::filesystem::exists(path, error)) return path;
  }
  return name;
}

/// The library is never unloaded: results call into it when they are released.
void* loadLibrary() {
  const char* chosen = std::getenv(kLibraryVariable);  // NOLINT(concurrency-mt-unsafe)
  const std::string path =
      chosen != nullptr && *chosen != '\0' ? chosen : libraryPath(kLibraryName);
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

/// Or why there is none.
std::pair<const Httpfs*, std::string> loadHttpfs() {
  void* const function = duckDbFunction("duckdb_library_version");
  void* library = dlopen(libraryPath("libkiln_httpfs.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {nullptr, dlerror()};  // NOLINT(concurrency-mt-unsafe)
  const auto entry = reinterpret_cast<decltype(&kilnHttpfs)>(dlsym(library, "kilnHttpfs"));
  return {entry(function), concat("it does not go with the DuckDB in ", kLibraryVariable)};
}

}  // namespace

void* duckDbFunction(const char* name) {
  static void* const library = loadLibrary();
  void* function = dlsym(library, name);
  if (function == nullptr) throw InputError(concat("SQL needs DuckDB 1.5, which has ", name));
  return function;
}

const Httpfs& httpfs() {
  static const auto loaded = loadHttpfs();
  if (loaded.first != nullptr) return *loaded.first;
  throw InputError(concat("Remote files need a part of Kiln that could not be loaded (",
                          loaded.second,
                          "). In Python it is the package kiln-sql-remote; see docs/remote.md"));
}

}  // namespace kiln
