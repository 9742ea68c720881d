#include "CudaMgr/Cuda/KernelName.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::device {
namespace {

std::string withoutSpaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

/// `name` may leave out the outer namespaces, the parameters, and then the template's arguments.
bool names(const std::string& name, std::string_view signature) {
  for (;;) {
    if (signature.starts_with(name)) {
      const std::string_view rest = signature.substr(name.size());
      if (rest.empty() || rest.starts_with('(') || rest.starts_with('<')) return true;
    }
    const size_t scope = signature.find("::");
    // From the second character, which lets "(anonymous namespace)" pass.
    if (scope == std::string_view::npos || signature.find_first_of("(<", 1) < scope) return false;
    signature.remove_prefix(scope + 2);
  }
}

}  // namespace

std::string signatureOf(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const auto release = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(release)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr));
  if (!text) return symbol;
  const std::string_view signature = text.get();
  return std::string(signature.starts_with("void ") ? signature.substr(5) : signature);
}

std::string resolveKernelName(std::string_view name, std::span<const std::string> symbols) {
  const std::string wanted = withoutSpaces(std::string(name));
  std::vector<std::string> matches;
  for (const std::string& symbol : symbols) {
    if (!wanted.empty() && names(wanted, withoutSpaces(signatureOf(symbol)))) {
      matches.push_back(symbol);
    }
  }
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    throw InputError(concat("The module has no kernel named '", name, "'. It has: ",
                            symbols.empty() ? "none" : join(symbols, "; ", signatureOf)));
  }
  throw InputError(
      concat("Several kernels are named '", name, "': ", join(matches, "; ", signatureOf)));
}

}  // namespace kiln::device
