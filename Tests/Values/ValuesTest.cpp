#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <string>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateDefinition.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Intrinsics/RoundResults.h"
#include "QueryEngine/Intrinsics/Search.h"
#include "QueryEngine/Intrinsics/WordSearch.h"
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

    const auto check = [&]<typename Filter>() {
      EXPECT_EQ(runtime::findByWords<Filter>(bytes(text), size, needle), expected);
      if (size > runtime::kBriefText || needle.size > runtime::kBriefNeedle) return;
      EXPECT_EQ((runtime::findByWords<Filter, true>(bytes(text), size, needle)), expected);
    };
    check.operator()<runtime::ShortFilter>();
    if (needle.size >= 4) check.operator()<runtime::MediumFilter>();
    if (needle.size >= 7) check.operator()<runtime::LongFilter>();
    ASSERT_FALSE(HasFailure()) << "in round " << round;
  }
}

/// Likewise.
TEST(RoundResults, RepairEstimatesThatAreOffInTheLastBit) {
  const auto off = [](double x) { return std::nextafter(x, 0.0); };
  for (int k = -1074; k < 1024; ++k) {
    const double power = std::ldexp(1.0, k);
    ASSERT_EQ(runtime::repairedPower(2, k, off(power)), power);
    ASSERT_EQ(runtime::repairedLogarithm(2, power, off(k)), k);
  }
  for (int k = -22; k <= 22; ++k) {
    const double power = std::stod(concat("1e", k));
    ASSERT_EQ(runtime::repairedPower(10, k, off(power)), power);
    ASSERT_EQ(runtime::repairedLogarithm(10, power, off(k)), k);
    ASSERT_EQ(runtime::repairedCubeRoot(k * k * k, off(k)), k);
  }
  EXPECT_EQ(runtime::repairedPower(-3, 5, 0), -243);
  EXPECT_EQ(runtime::repairedPower(0, -1, INFINITY), INFINITY);
  EXPECT_EQ(runtime::repairedPower(3, 0.25, 1.25), 1.25);
  EXPECT_EQ(runtime::repairedLogarithm(10, 999, 2.9995), 2.9995);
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
