#include "CudaMgr/Cuda/ToolkitLibrary.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>

#include "Shared/Text.h"
#include "kiln/device/Device.h"

namespace kiln::device {
namespace {

std::vector<std::string> placesOf(const std::string& file) {
  std::vector<std::string> paths;
  // The driver's own major version first: a newer one makes code that it cannot load.
  for (const std::string& name : {concat(file, '.', driverVersion() / 1000), file, file + ".12"}) {
    paths.push_back(name);
    for (const std::string& folder : toolkitFolders()) {
      for (const char* lib : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"})
        paths.push_back(folder + lib + name);
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> toolkitFolders() {
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const char* folder = secure_getenv(variable)) folders.emplace_back(folder);
  }
  folders.emplace_back("/usr/local/cuda");
  return folders;
}

ToolkitLibrary::ToolkitLibrary(std::string name, const std::string& purpose)
    : name_(std::move(name)) {
  const std::string file = concat("lib", lowerCase(name_), ".so");
  const char* chosen = secure_getenv(("KILN_" + name_).c_str());
  for (const std::string& path :
       chosen != nullptr ? std::vector<std::string>{chosen} : placesOf(file)) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) continue;
    char origin[PATH_MAX] = {};
    dlinfo(handle_, RTLD_DI_ORIGIN, origin);
    folder_ = origin;
    return;
  }
  throw UnsupportedError(concat(purpose, " needs ", name_,
                                ", which was not found. Install the CUDA toolkit, or set KILN_",
                                name_, " to the path of ", file));
}

void* ToolkitLibrary::function(const char* symbol) const {
  void* found = dlsym(handle_, symbol);
  if (found == nullptr)
    throw UnsupportedError(concat(name_, " in ", folder_, " is too old: it lacks ", symbol));
  return found;
}

}  // namespace kiln::device
