#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <string>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateDefinition.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Runtime/WordSearch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Only a GPU runs this search in queries, so here it is checked on every machine.
TEST(WordSearch, FindsTheFirstMatchAtEveryAlignment) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  alignas(16) std::array<char, 512> memory{};
  for (int round = 0; round < 20'000; ++round) {
    const unsigned letters = 2 + round % 3;
    for (char& c : memory) c = "ab\0\xC3"[random() % letters];
    const std::string_view text(memory.data() + random() % 32, random() % 300);
    const std::string_view wanted(memory.data() + random() % 340, 1 + random() % 20);

    const auto bytes = [](std::string_view view) {
      return reinterpret_cast<const runtime::Byte*>(view.data());
    };
    runtime::Needle needle{bytes(wanted), static_cast<int32_t>(wanted.size()), 0};
    wanted.copy(reinterpret_cast<char*>(&needle.head), sizeof needle.head);
    const auto size = static_cast<int32_t>(text.size());
    const auto expected = static_cast<int32_t>(text.find(wanted));

    ASSERT_EQ(runtime::findByWords<runtime::ShortFilter>(bytes(text), size, needle), expected);
    if (needle.size < 7) continue;
    ASSERT_EQ(runtime::findByWords<runtime::LongFilter>(bytes(text), size, needle), expected);
  }
}

std::string replaceAll(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// A table in Markdown for each family.
template <typename Family>
std::string tablesOf(std::span<const Family> families) {
  std::string text;
  for (const Family& family : families) {
    text += concat("\n### ", family.title, "\n\n| Names | Arguments | Result |\n|---|---|---|\n");
    for (const auto& function : family.functions) {
      const std::string names = replaceAll(std::string(function.names), "|", "\\|");
      const std::string types = replaceAll(std::string(function.signature), "|", " or ");
      text += concat("| `", replaceAll(names, " ", "` `"), "` | ", replaceAll(types, " -> ", " | "),
                     " |\n");
    }
  }
  return text;
}

/// The page ends in `tables`, from its first heading of that level.
void expectListed(std::string_view name, const std::string& tables) {
  const std::string path = concat(KILN_SOURCE_DIR "/docs/", name);
  std::stringstream file;
  file << std::ifstream(path).rdbuf();
  const std::string page = file.str();
  const size_t start = page.find("\n### ");
  ASSERT_NE(start, std::string::npos) << path;
  if (std::getenv("KILN_UPDATE_DOCS") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    std::ofstream(path) << page.substr(0, start) << tables;
    GTEST_SKIP() << "Rewrote " << path;
  }
  EXPECT_EQ(page.substr(start), tables) << "Run this with KILN_UPDATE_DOCS=1.";
}

TEST(Manual, ListsEveryFunction) { expectListed("functions.md", tablesOf(functionFamilies())); }
TEST(Manual, ListsEveryAggregate) { expectListed("aggregates.md", tablesOf(aggregateFamilies())); }

}  // namespace
}  // namespace kiln
