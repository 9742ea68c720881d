#include "QueryEngine/DuckDb/Library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr const char* kLibraryName = "libduckdb.so";
constexpr const char* kLibraryVariable = "KILN_DUCKDB_LIBRARY";

std::vector<std::string> libraryCandidates() {
  const char* chosen = std::getenv(kLibraryVariable);  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return {chosen};

  std::vector<std::string> candidates;
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&libraryCandidates), &self) != 0) {
    const std::string path = self.dli_fname;
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    candidates = {concat(folder, "kiln/", kLibraryName), folder + kLibraryName};
  }
  candidates.emplace_back(kLibraryName);
  return candidates;
}

/// The library is never unloaded: results call into it when they are released.
void* loadLibrary() {
  std::string failure;
  for (const std::string& candidate : libraryCandidates()) {
    if (void* library = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    failure = dlerror();  // NOLINT(concurrency-mt-unsafe)
  }
  throw InputError(concat("SQL needs DuckDB 1.5, which could not be loaded (", failure, "). Put ",
                          kLibraryName, " beside libkiln.so, or give its path in ",
                          kLibraryVariable));
}

}  // namespace

void* duckDbFunction(const char* name) {
  static void* const library = loadLibrary();
  void* function = dlsym(library, name);
  if (function == nullptr) throw InputError(concat("SQL needs DuckDB 1.5, which has ", name));
  return function;
}

}  // namespace kiln
