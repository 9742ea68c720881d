// `Module::compileFile`.

#include <algorithm>
#include <map>
#include <memory>

#include "CudaMgr/Cuda/GpuModels.h"
#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Cuda/ModuleState.h"
#include "CudaMgr/Cuda/ToolkitLibrary.h"
#include "Shared/Text.h"

namespace kiln {
std::string_view stopHeaderSource();
}

namespace kiln::device {
namespace {

const ToolkitLibrary& nvrtc() {
  static const ToolkitLibrary library("NVRTC", "A .cu file");
  return library;
}

/// NVRTC's functions take pointers and `int`s, and return 0 on success.
template <typename... Parameters>
int callNvrtc(const char* name, Parameters... arguments) {
  return reinterpret_cast<int (*)(Parameters...)>(nvrtc().function(name))(arguments...);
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

/// NVRTC has no standard library, so its usual headers are libcu++'s under their usual names.
std::map<std::string, std::string> standInHeaders() {
  std::map<std::string, std::string> headers{
      {"kiln/device/Stop.cuh", std::string(stopHeaderSource())}};
  for (const std::string name : {"array", "bit", "cassert", "cfloat", "climits", "cmath", "cstddef",
                                 "cstdint", "limits", "tuple", "type_traits", "utility"}) {
    headers[name] =
        concat("#include <cuda/std/version>\n#include <cuda/std/", name,
               ">\nnamespace cuda::std {}\nnamespace std { using namespace ::cuda::std; }\n");
    if (name.starts_with('c'))
      headers[name.substr(1) + ".h"] = concat("#include <cuda/std/", name, ">\n");
  }
  // What these declare for a kernel, NVRTC has built in.
  for (const char* name : {"cstdio", "stdio.h", "cstdlib", "stdlib.h", "cuda.h"}) headers[name];
  return headers;
}

std::vector<std::string> allOptions(std::vector<std::string> options, const std::string& path,
                                    int computeCapability) {
  const int architecture = architectureFor(computeCapability);
  const bool native = architecture == computeCapability && !imitatesGpu();
  const auto namesArchitecture = [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(options, namesArchitecture)) {
    options.push_back(concat("-arch=", native ? "sm_" : "compute_", architecture));
  }
  const size_t slash = path.rfind('/');
  options.push_back("-I" + (slash == std::string::npos ? "." : path.substr(0, slash + 1)));
  std::vector<std::string> folders = toolkitFolders();
  folders.insert(folders.begin(), nvrtc().folder() + "/..");
  for (const std::string& folder : folders) {
    for (const char* below : {"/include", "/targets/x86_64-linux/include"}) {
      options.push_back("-I" + folder + below);
      options.push_back("-I" + folder + below + "/cccl");
    }
  }
  return options;
}

}  // namespace

Module Module::compileFile(const Device& device, const std::string& path,
                           const CompileOptions& options) {
  gpuOf(device, "CUDA modules");
  const std::string source = readFile(path);
  const std::vector<std::string> all =
      allOptions(options.options, path, device.info().computeCapability);
  static const std::map<std::string, std::string> headers = standInHeaders();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  void* program = nullptr;
  if (callNvrtc("nvrtcCreateProgram", &program, source.c_str(), path.c_str(),
                static_cast<int>(names.size()), texts.data(), names.data()) != 0) {
    throw Error(concat("NVRTC cannot start on ", path));
  }
  const auto destroy = [](void* owned) { callNvrtc("nvrtcDestroyProgram", &owned); };
  const std::unique_ptr<void, decltype(destroy)> owner(program);

  for (const std::string& kernel : options.templates)
    callNvrtc("nvrtcAddNameExpression", program, kernel.c_str());
  std::vector<const char*> words(all.size());
  std::ranges::transform(all, words.begin(), [](const std::string& s) { return s.c_str(); });
  if (callNvrtc("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data()) !=
      0) {
    throw InputError(concat(path, " does not compile:\n", outputOf(program, "ProgramLog")));
  }
  const std::string cubin = outputOf(program, "CUBIN");
  Module module = load(device, cubin.empty() ? outputOf(program, "PTX") : cubin);
  for (const std::string& kernel : options.templates) {
    const char* lowered = kernel.c_str();
    callNvrtc("nvrtcGetLoweredName", program, kernel.c_str(), &lowered);
    module.state().instantiations[kernel] = lowered;
  }
  return module;
}

}  // namespace kiln::device
