#include <bit>
#include <cmath>
#include <random>

#include "CudaMgr/Bench/ElementTypes.h"
#include "Tests/Device/Fixtures.h"

namespace kiln::bench {
namespace {

TEST(SmallFloats, EachValueRoundsToItselfAndEachTieToEven) {
  using enum ElementType;
  for (const auto& [type, largest] :
       {std::pair(E4M3, 448.0), {E5M2, 57344.0}, {F16, 65504.0}, {BF16, 0x1.FEp127}}) {
    const ElementFormat format = formatOf(type);
    EXPECT_EQ(format.valueOf(format.beyondFinite() - 1), largest);
    EXPECT_TRUE(std::isnan(format.valueOf(roundTo(format, NAN))));
    EXPECT_EQ(format.valueOf(roundTo(format, -HUGE_VAL)), type == E4M3 ? -largest : -HUGE_VAL);
    for (uint64_t bits = 0; bits + 1 < format.beyondFinite(); ++bits) {
      const double value = format.valueOf(bits);
      ASSERT_EQ(roundTo(format, -value), bits | format.signBit());
      ASSERT_EQ(roundTo(format, (value + format.valueOf(bits + 1)) / 2), bits + bits % 2);
      if (type == F16) ASSERT_EQ(value, std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
      if (type == BF16) ASSERT_EQ(value, std::bit_cast<float>(static_cast<uint32_t>(bits << 16)));
    }
  }
}

using Comparers = device::TargetFixture;
ON_BOTH_TARGETS(Comparers);

TEST_P(Comparers, CountTheDifferencesAndShowTheFirst) {
  std::mt19937 random(1);
  device::Comparer comparer(target());
  for (const size_t count : {3, 1000, 300'001}) {
    std::vector<int16_t> values(count, -5);
    const device::Buffer expected = upload(values);
    const size_t first = random() % (count - 1);
    values[first] = values.back() = 6;
    const auto difference = comparer.compare({upload(values), ElementType::I16}, expected, 10);
    EXPECT_EQ(difference.value().text, "2 of " + std::to_string(count) +
                                           " values are wrong; element " + std::to_string(first) +
                                           " is 6, not -5");
    EXPECT_FALSE(comparer.compare({expected, ElementType::I16}, expected));
  }
  EXPECT_ERROR(comparer.compare({allocate<int>(1), ElementType::I32}, allocate<int>(2)), InputError,
               "4 bytes with 8");
}

TEST_P(Comparers, FloatsAgreeWithinTheTolerance) {
  for (const size_t count : {1, 100'000}) {
    const auto holds = [&](float actual, float expected) {
      return testing::Value(upload(std::vector(count, actual)),
                            gtest::Holds(std::vector(count, expected), 1e-3));
    };
    EXPECT_TRUE(holds(1000.5, 1000) && holds(0.0005, 0) && holds(-0.0, 0) && holds(-NAN, NAN) &&
                holds(INFINITY, INFINITY));
    EXPECT_FALSE(holds(1002, 1000) || holds(NAN, 1) || holds(1, NAN) || holds(1e38, INFINITY) ||
                 holds(INFINITY, 1));
  }
  EXPECT_THAT(allocate<float>(2), gtest::Holds<float>({NAN, NAN}));
  EXPECT_THAT(allocate<float>(2), testing::Not(gtest::Holds<float>({NAN})));
}

}  // namespace
}  // namespace kiln::bench
