#pragma once

#include <functional>
#include <string>
#include <vector>

#include "Tests/Support/ScratchFolder.h"

namespace kiln::fuzz {

/// Something of Kiln's that reads bytes from outside. It may refuse them with a `kiln::Error`.
struct Parser {
  std::string name;
  std::vector<std::string> examples;
  std::function<void(const std::string& bytes)> read;
};

void save(const std::string& path, const std::string& bytes);

Parser parquetFiles(const ScratchFolder& folder);
Parser compressedPages(const ScratchFolder& folder);
Parser substraitPlans();

/// @param folder  For those that read files. It must outlive the result.
std::vector<Parser> makeParsers(const ScratchFolder& folder);

}  // namespace kiln::fuzz
