// Modules and launches. It reads the declarations in PTX; its cubin is that PTX in an ELF file.

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <sstream>

#include "Tests/StandInDriver/Model.h"

using namespace kiln::standin;

namespace {

struct Variable {
  std::string name;
  size_t bytes;
};

/// The rest of a declaration such as ".param .align 8 .b8 words[16]".
Variable readVariable(std::istream& words) {
  size_t elementBytes = 0;
  std::string word;
  while (words >> word && (word[0] == '.' || std::isdigit(word[0]) != 0)) {
    if (word[0] == '.' && std::isdigit(word[2]) != 0) elementBytes = std::stoul(word.substr(2)) / 8;
  }
  const size_t bracket = word.find('[');
  return {word.substr(0, bracket),
          elementBytes * (bracket == std::string::npos ? 1 : std::stoul(word.substr(bracket + 1)))};
}

std::string ptxIn(const char* image) {
  uint64_t bytes = 0;
  if (image[0] == '/' || image[0] == '.') {
    bytes = std::strlen(image);
  } else if (std::string_view(image, 4) == ELFMAG) {
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof(header));
    bytes = header.e_phoff;
  } else {
    require(machine().driverVersion >= CUDA_VERSION, CUDA_ERROR_INVALID_IMAGE);  // A fatbin.
    std::memcpy(&bytes, image + 8, sizeof(bytes));
    bytes += 16;
  }
  const std::string_view contents(image, bytes);
  const size_t start = contents.rfind(".version ");
  require(start != std::string_view::npos, CUDA_ERROR_NO_BINARY_FOR_GPU);
  return std::string(contents.substr(start, contents.find('\0', start) - start));
}

/// The one kernel that it runs, since the engine waits by watching for its result.
void readBack(void** arguments) {
  const auto word = [arguments](int i) { return *static_cast<uint64_t*>(arguments[i]); };
  const unsigned bytes = *static_cast<unsigned*>(arguments[2]);
  std::memcpy(resolve(word(0), bytes), resolve(word(1), bytes), bytes);
  std::memcpy(resolve(word(3), sizeof(uint64_t)), arguments[4], sizeof(uint64_t));
}

}  // namespace

struct CUfunc_st {
  std::string name;
  int gpu;
  std::vector<size_t> parameterBytes;
  size_t maxSharedBytes = 48 << 10;
};

struct CUmod_st : Counted {
  explicit CUmod_st(std::string ptx) : Counted("module") {
    std::ranges::replace_if(ptx, [](char c) { return std::strchr("(),;", c) != nullptr; }, ' ');
    std::istringstream words(ptx);
    bool inSignature = false;
    for (std::string word; words >> word;) {
      if (word == ".entry" && words >> word) {
        functions.push_back({word, currentGpu()});
        inSignature = true;
      } else if (word == "{") {
        inSignature = false;
      } else if (word == ".param" && inSignature) {
        functions.back().parameterBytes.push_back(readVariable(words).bytes);
      } else if (word == ".global" && !inSignature) {
        const Variable variable = readVariable(words);
        globals[variable.name] = {allocateGlobal(variable.bytes), variable.bytes};
      }
    }
  }

  std::list<CUfunc_st> functions;
  std::map<std::string, std::pair<CUdeviceptr, size_t>> globals;
};

struct CUlinkState_st : Counted {
  CUlinkState_st() : Counted("link") {}
  char* log = nullptr;
  std::string cubin;
};

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  return call(Needs::Context, [&] {
    *link = create<CUlinkState_st>();
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER) (*link)->log = static_cast<char*>(values[i]);
    }
  });
}
CUresult cuLinkAddData(CUlinkState link, CUjitInputType, void* data, size_t, const char*, unsigned,
                       CUjit_option*, void**) {
  return call(Needs::Context, [&] {
    const std::string ptx = static_cast<const char*>(data);
    require(std::stoi(ptx.substr(ptx.find(".version") + 8)) < 10,
            CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    if (ptx.find(".entry") == std::string::npos) {
      std::snprintf(use(link).log, 100, "Parsing error near '%s'", &ptx[ptx.rfind('\n') + 1]);
      require(false, CUDA_ERROR_INVALID_PTX);
    }
    // The real one refuses only those that take more registers than their kernel may.
    require(ptx.find(".weak .func") == std::string::npos, CUDA_ERROR_INVALID_PTX);
    Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                      .e_machine = EM_CUDA,
                      .e_phoff = sizeof(Elf64_Ehdr) + ptx.size()};
    use(link).cubin = std::string(reinterpret_cast<char*>(&header), sizeof(header)) + ptx;
  });
}
CUresult cuLinkComplete(CUlinkState link, void** cubin, size_t* bytes) {
  return call(Needs::Context, [&] {
    *cubin = use(link).cubin.data();
    *bytes = link->cubin.size();
  });
}
CUresult cuLinkDestroy(CUlinkState link) {
  return call(Needs::ContextToRelease, [&] { destroy(link); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return call(Needs::Context,
              [&] { *module = create<CUmod_st>(ptxIn(static_cast<const char*>(image))); });
}
CUresult cuModuleUnload(CUmodule module) {
  return call(Needs::ContextToRelease, [&] {
    waitImplicitly();
    for (const auto& [name, global] : use(module).globals) freeGlobal(global.first);
    destroy(module);
  });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(Needs::Context, [&] {
    const auto found = std::ranges::find(use(module).functions, name, &CUfunc_st::name);
    require(found != module->functions.end(), CUDA_ERROR_NOT_FOUND);
    *function = &*found;
  });
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return call(Needs::Context, [&] {
    require(use(module).globals.contains(name), CUDA_ERROR_NOT_FOUND);
    std::tie(*address, *bytes) = module->globals[name];
  });
}
CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return call(Needs::Context, [&] { *count = use(module).functions.size(); });
}
CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned, CUmodule module) {
  return call(Needs::Context, [&] {
    for (CUfunc_st& function : use(module).functions) *functions++ = &function;
  });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return call(Needs::Context, [&] { *name = function->name.c_str(); });
}
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t*, size_t* bytes) {
  return call(Needs::Context, [&] {
    require(index < function->parameterBytes.size(), CUDA_ERROR_INVALID_VALUE);
    *bytes = function->parameterBytes[index];
  });
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return call(Needs::Context,
              [&] { *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0; });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call(Needs::Context, [&] {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      function->maxSharedBytes = value;
    }
  });
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int blockSize,
                                                     size_t) {
  return call(Needs::Context, [&] { *blocks = std::min(32, 2048 / blockSize); });
}
CUresult cuOccupancyMaxPotentialBlockSize(int* blocks, int* blockSize, CUfunction,
                                          CUoccupancyB2DSize, size_t, int) {
  return call(Needs::Context, [&] { std::tie(*blocks, *blockSize) = std::pair(264, 1024); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned, unsigned, unsigned blockX,
                        unsigned, unsigned, unsigned sharedBytes, CUstream stream, void** arguments,
                        void**) {
  return call(Needs::Context, [&] {
    useStream(stream);
    expect(function->gpu == currentGpu(), CUDA_ERROR_INVALID_HANDLE, "a foreign kernel");
    require(sharedBytes <= function->maxSharedBytes, CUDA_ERROR_INVALID_VALUE);
    if (function->name != "readBack") ++record().launches;
    record().lastGridX = gridX;
    record().lastBlockX = blockX;
    if (function->name == "readBack") readBack(arguments);
    if (machine().holdKernels) model().busyStreams.insert(stream);
  });
}
