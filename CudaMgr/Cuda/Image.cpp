#include "CudaMgr/Cuda/Image.h"

#include <elf.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::device {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t headerBytes;
  uint64_t contentBytes;
};

/// The start of each cubin or PTX in a fatbin.
struct FatbinEntry {
  uint16_t kind;
  uint16_t version;
  uint32_t headerBytes;
  uint64_t contentBytes;
};

void requireRange(std::string_view image, uint64_t offset, uint64_t bytes) {
  if (offset > image.size() || bytes > image.size() - offset) {
    throw InputError(concat("The image is cut off or damaged: it has ", image.size(),
                            " bytes, but names ", bytes, " at offset ", offset));
  }
}

template <typename Struct>
Struct readAt(std::string_view image, uint64_t offset) {
  requireRange(image, offset, sizeof(Struct));
  Struct value;
  std::memcpy(&value, image.data() + offset, sizeof(Struct));
  return value;
}

void checkCubin(std::string_view image) {
  const auto header = readAt<Elf64_Ehdr>(image, 0);
  if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64) {
    throw InputError("The image is an ELF file, but no cubin");
  }
  requireRange(image, header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize);
  requireRange(image, header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = readAt<Elf64_Shdr>(image, header.e_shoff + i * header.e_shentsize);
    // Some of NVIDIA's own types, such as shared memory, have a size but no bytes in the file.
    if (section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC) {
      requireRange(image, section.sh_offset, section.sh_size);
    }
  }
}

void checkFatbin(std::string_view image) {
  const auto header = readAt<FatbinHeader>(image, 0);
  requireRange(image, header.headerBytes, header.contentBytes);
  for (std::string_view rest = image.substr(header.headerBytes, header.contentBytes);
       !rest.empty();) {
    const auto entry = readAt<FatbinEntry>(rest, 0);
    if (entry.headerBytes < sizeof(entry)) throw InputError("The fatbin is damaged");
    requireRange(rest, entry.headerBytes, entry.contentBytes);
    rest.remove_prefix(entry.headerBytes + entry.contentBytes);
  }
}

}  // namespace

ImageFormat inspectImage(std::string_view image) {
  if (image.starts_with(ELFMAG)) {
    checkCubin(image);
    return ImageFormat::Cubin;
  }
  if (image.starts_with(kFatbinMagic)) {
    checkFatbin(image);
    return ImageFormat::Fatbin;
  }
  if (image.substr(0, image.find('\0')).find(".version") == std::string_view::npos) {
    throw InputError(concat("The image of ", image.size(), " bytes is no PTX, cubin or fatbin"));
  }
  return ImageFormat::Ptx;
}

std::string readFile(const std::string& path) {
  const auto fail = [&path] {
    return InputError(concat("Cannot read ", path, ": ", std::generic_category().message(errno)));
  };
  const auto close = [](FILE* file) { static_cast<void>(std::fclose(file)); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  if (!file) throw fail();
  std::string contents;
  std::array<char, 16384> block{};
  while (std::feof(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw fail();
  }
  return contents;
}

}  // namespace kiln::device
