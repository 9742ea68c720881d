#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <string>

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

}  // namespace
}  // namespace kiln
