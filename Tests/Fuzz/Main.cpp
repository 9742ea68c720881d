// One libFuzzer program for all the parsers: an input's first byte says which reads the rest.
// `--only=NAME` keeps to one of them. Other arguments are libFuzzer's.

#include <algorithm>
#include <cctype>
#include <span>

#include "Shared/Text.h"
#include "Tests/Differential/Random.h"
#include "Tests/Fuzz/Parsers.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);

namespace {

using namespace kiln;

const ScratchFolder folder;
const std::vector<fuzz::Parser>* parsers = nullptr;  // Never destroyed: they hold threads.

/// The run of letters and digits at or after a position.
std::string_view wordNear(std::string_view text, size_t position) {
  const auto isWord = [&](size_t i) {
    return std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  while (position < text.size() && !isWord(position)) ++position;
  size_t end = position;
  while (position > 1 && isWord(position - 1)) --position;
  while (end < text.size() && isWord(end)) ++end;
  return text.substr(position, end - position);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static std::vector<char*> arguments(*argv, *argv + *argc);
  static std::string corpus = folder / "corpus";
  std::filesystem::create_directory(corpus);
  auto chosen = fuzz::makeParsers(folder);
  bool hasInputs = false;
  for (const std::string_view argument : std::span(arguments).subspan(1)) {
    hasInputs = hasInputs || std::filesystem::is_regular_file(argument);
    if (!argument.starts_with("--only=")) continue;
    std::erase_if(chosen, [&](const auto& parser) { return parser.name != argument.substr(7); });
    if (chosen.empty()) throw InputError(concat("There is no such parser: ", argument));
  }
  for (size_t number = 0; number < chosen.size(); ++number) {
    size_t count = 0;
    for (const std::string& example : chosen[number].examples) {
      tools::writeFile(concat(corpus, '/', number, '-', count++),
                       static_cast<char>(number) + example);
    }
  }
  parsers = new std::vector(std::move(chosen));
  if (!hasInputs) arguments.push_back(corpus.data());
  *argc = static_cast<int>(arguments.size());
  *argv = arguments.data();
  return 0;
}

/// Most changes of bytes only break the syntax, so half of them put one word in another's place.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize,
                                          unsigned seed) {
  differential::Random random(seed);
  if (size < 2 || random.percent(50)) return LLVMFuzzerMutate(data, size, maxSize);
  std::string text(reinterpret_cast<char*>(data), size);
  const std::string_view old = wordNear(text, 1 + random.below(size - 1));
  const bool isNumber = !old.empty() && std::isdigit(static_cast<unsigned char>(old[0])) != 0;
  const std::string word(
      isNumber ? concat(random.pick<int64_t>({0, 1, 2, 3, 5, 9, 39, -1, INT32_MAX, INT64_MAX}))
               : wordNear(text, 1 + random.below(size - 1)));
  text.replace(old.data() - text.data(), old.size(), word);
  return text.copy(reinterpret_cast<char*>(data), maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  try {
    (*parsers)[data[0] % parsers->size()].read({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right outcome.
  }
  return 0;
}
