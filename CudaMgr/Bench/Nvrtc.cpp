#include "CudaMgr/Bench/Nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "CudaMgr/Cuda/Image.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
std::string_view stopHeaderSource();
}

namespace kiln::bench {
namespace {

std::vector<std::string> toolkitFolders() {
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const char* folder = secure_getenv(variable)) folders.emplace_back(folder);
  }
  folders.emplace_back("/usr/local/cuda");
  return folders;
}

void* openNvrtc() {
  std::vector<std::string> paths;
  if (const char* chosen = secure_getenv("KILN_NVRTC")) {
    paths = {chosen};
  } else {
    for (const std::string name : {"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"}) {
      paths.push_back(name);
      for (const std::string& folder : toolkitFolders()) {
        for (const char* lib : {"/lib64/", "/lib/"}) paths.push_back(folder + lib + name);
      }
    }
  }
  for (const std::string& path : paths) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw UnsupportedError(
      "A .cu file needs NVRTC, which was not found. Install the CUDA toolkit, set KILN_NVRTC to "
      "the path of libnvrtc.so, or give PTX, a cubin or a fatbin");
}

/// NVRTC's functions take pointers and `int`s, and return 0 on success.
template <typename... Parameters>
int callNvrtc(const char* name, Parameters... arguments) {
  static void* const library = openNvrtc();
  const auto function = reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name));
  if (function == nullptr) throw UnsupportedError(concat("NVRTC is too old: it lacks ", name));
  return function(arguments...);
}

/// @param what  "CUBIN", "PTX" or "ProgramLog".
std::string outputOf(void* program, std::string_view what) {
  size_t bytes = 0;
  callNvrtc(concat("nvrtcGet", what, "Size").c_str(), program, &bytes);
  std::string output(bytes, '\0');
  if (bytes != 0) callNvrtc(concat("nvrtcGet", what).c_str(), program, output.data());
  if (what != "CUBIN" && bytes != 0) output.pop_back();  // Text ends in a zero.
  return output;
}

/// The newest that NVRTC knows and the GPU can run.
int architectureFor(int computeCapability) {
  int count = 0;
  callNvrtc("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> known(count);
  callNvrtc("nvrtcGetSupportedArchs", known.data());
  std::erase_if(known, [&](int architecture) { return architecture > computeCapability; });
  if (known.empty())
    throw UnsupportedError(concat("NVRTC cannot compile for sm_", computeCapability));
  return std::ranges::max(known);
}

}  // namespace

CompiledSource compileCudaSource(const std::string& path, const std::string& kernel,
                                 std::vector<std::string> options, int computeCapability) {
  const std::string source = device::readFile(path);
  const int architecture = architectureFor(computeCapability);
  const bool native = architecture == computeCapability;
  const auto namesArchitecture = [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(options, namesArchitecture)) {
    options.push_back(concat("-arch=", native ? "sm_" : "compute_", architecture));
  }
  const size_t slash = path.rfind('/');
  options.push_back("-I" + (slash == std::string::npos ? "." : path.substr(0, slash + 1)));
  for (const std::string& folder : toolkitFolders()) {
    options.push_back("-I" + folder + "/include");
    options.push_back("-I" + folder + "/include/cccl");
  }

  const std::string header(stopHeaderSource());
  const char* headers[] = {header.c_str()};
  const char* headerNames[] = {"kiln/device/Stop.cuh"};
  void* program = nullptr;
  if (callNvrtc("nvrtcCreateProgram", &program, source.c_str(), path.c_str(), 1, +headers,
                +headerNames) != 0) {
    throw Error(concat("NVRTC cannot start on ", path));
  }
  const auto destroy = [](void* owned) { callNvrtc("nvrtcDestroyProgram", &owned); };
  const std::unique_ptr<void, decltype(destroy)> owner(program);

  const bool isTemplate = kernel.ends_with('>');
  if (isTemplate) callNvrtc("nvrtcAddNameExpression", program, kernel.c_str());
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), [](const std::string& s) { return s.c_str(); });
  if (callNvrtc("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data()) !=
      0) {
    throw InputError(concat(path, " does not compile:\n", outputOf(program, "ProgramLog")));
  }
  const char* lowered = kernel.c_str();
  if (isTemplate) callNvrtc("nvrtcGetLoweredName", program, kernel.c_str(), &lowered);
  std::string image = outputOf(program, "CUBIN");
  return {image.empty() ? outputOf(program, "PTX") : std::move(image), lowered};
}

}  // namespace kiln::bench
