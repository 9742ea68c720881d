#include "QueryEngine/Device/Sort.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "Shared/Forced.h"
#include "Shared/FunctionRef.h"
#include "Tests/Support/SmallTests.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

struct TestKey {
  std::vector<uint64_t> words;
  int bits = 64;
  std::vector<std::string> strings;
  bool descending = false;

  int compare(uint32_t a, uint32_t b) const {
    if (!strings.empty()) return strings[descending ? b : a].compare(strings[descending ? a : b]);
    return static_cast<int>(words[a] > words[b]) - static_cast<int>(words[a] < words[b]);
  }
};
using TestKeys = std::vector<TestKey>;

/// Just over one tile of a GPU is enough for a small test.
size_t orFewer(size_t rows) { return wantsSmallTests() ? std::min<size_t>(rows, 4200) : rows; }

class SortTest : public testing::TestWithParam<TargetKind> {
 protected:
  void SetUp() override {
    if (const auto why = whyUnavailable(GetParam())) GTEST_SKIP() << *why;
    device_ = openDevice(GetParam(), 0, std::make_shared<ThreadPool>(3));
    queue_ = device_->makeQueue(stop_);
  }

  void TearDown() override { force(""); }

  static TestKey words(size_t rows, int bits, FunctionRef<uint64_t(size_t row)> value) {
    TestKey key{.bits = bits};
    for (size_t row = 0; row < rows; ++row) key.words.push_back(value(row));
    return key;
  }

  TestKey randomWords(size_t rows, int bits) {
    return words(rows, bits, [&](size_t) { return bits == 0 ? 0 : random_() >> (64 - bits); });
  }

  /// Few distinct words that use all 64 bits.
  TestKey tiedWords(size_t rows, uint64_t distinct) {
    return words(rows, 64, [&](size_t) { return random_() % distinct * 0x9e3779b97f4a7c15; });
  }

  /// `prefix` and up to `maxLength` bytes, which include the least and the greatest.
  TestKey strings(size_t rows, const std::string& prefix, size_t maxLength, bool descending) {
    TestKey key{.descending = descending};
    for (size_t row = 0; row < rows; ++row) {
      std::string text = prefix;
      for (size_t n = random_() % (maxLength + 1); n > 0; --n) text += "\0\0a\xff"[random_() % 4];
      key.strings.push_back(text);
    }
    return key;
  }

  template <typename Values>
  uint64_t upload(const Values& values) {
    const size_t bytes = values.size() * sizeof(values[0]);
    memory_.push_back(queue_->allocate(bytes));
    queue_->upload(memory_.back().address(), values.data(), bytes);
    return memory_.back().address();
  }

  SortColumn uploadKey(const TestKey& key) {
    if (key.strings.empty()) return {.values = upload(key.words), .bits = key.bits};
    std::string bytes;
    for (const std::string& text : key.strings) bytes += text;
    uint64_t next = upload(bytes);
    std::vector<uint64_t> addresses;
    std::vector<uint32_t> lengths;
    for (const std::string& text : key.strings) {
      addresses.push_back(text.empty() ? 0 : next);
      lengths.push_back(text.size());
      next += text.size();
    }
    return {.values = upload(addresses), .lengths = upload(lengths), .descending = key.descending};
  }

  void expectSorts(size_t rows, const TestKeys& keys, const std::vector<uint64_t>& limits) {
    std::vector<uint32_t> expected(rows);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, [&](uint32_t a, uint32_t b) {
      for (const TestKey& key : keys) {
        if (const int order = key.compare(a, b); order != 0) return order < 0;
      }
      return false;
    });

    memory_.clear();
    std::vector<SortColumn> columns;
    for (const TestKey& key : keys) columns.push_back(uploadKey(key));
    for (const uint64_t limit : limits) {
      const DeviceMemory result = sortRows(*device_, *queue_, columns, rows, limit, stop_);
      std::vector<uint32_t> actual(std::min<uint64_t>(rows, limit));
      ASSERT_EQ(result.bytes, actual.size() * sizeof(uint32_t));
      queue_->download(actual.data(), result.address(), result.bytes);
      const auto wrong = std::ranges::mismatch(actual, expected).in1;
      ASSERT_TRUE(wrong == actual.end())
          << rows << " rows, limit " << limit << ": wrong at " << wrong - actual.begin();
    }
  }

  std::mt19937_64 random_{1};
  StopToken stop_;
  std::shared_ptr<ComputeDevice> device_;
  std::unique_ptr<Queue> queue_;
  std::vector<DeviceMemory> memory_;
};

constexpr uint64_t kAll = UINT64_MAX;
const auto kLimits = wantsSmallTests() ? std::vector<uint64_t>{512, 513, kAll}
                                       : std::vector<uint64_t>{1, 100, 512, 513, 5000, kAll};

TEST_P(SortTest, SizesAroundEachThreshold) {
  for (const size_t rows :
       {0, 1, 2, 5, 20, 21, 1023, 1025, 4096, 4097, 8192, 8193, 12'289, 32'768, 32'769}) {
    if (rows > orFewer(rows)) break;
    expectSorts(rows, {randomWords(rows, 9), randomWords(rows, 3)}, {0, 1, 10, rows - 1, kAll});
  }
}

TEST_P(SortTest, KeysThatStraddleThePrefix) {
  const size_t rows = orFewer(9000);
  expectSorts(rows, {randomWords(rows, 5), tiedWords(rows, 7), randomWords(rows, 64)}, kLimits);
  expectSorts(rows, {tiedWords(rows, 2), randomWords(rows, 0), randomWords(rows, 1)}, kLimits);
}

TEST_P(SortTest, ManyKeys) {
  const size_t rows = orFewer(9000);
  TestKeys keys;
  for (int i = 0; i < 11; ++i) keys.push_back(randomWords(rows, 1));
  keys.push_back(strings(rows, "", 2, true));
  keys.push_back(randomWords(rows, 2));
  expectSorts(rows, keys, kLimits);
}

TEST_P(SortTest, TiesKeepTheirOrder) {
  const size_t rows = orFewer(40'000);
  expectSorts(rows, {}, kLimits);
  expectSorts(rows, {tiedWords(rows, 1), strings(rows, "all the same", 0, false)}, kLimits);
}

TEST_P(SortTest, CommonKeysAmongRareOnes) {
  const size_t rows = orFewer(200'000);
  for (const uint64_t common : {uint64_t{0}, uint64_t{1}, uint64_t{1} << 40, UINT64_MAX - 1}) {
    // Two neighbours are common, the words beside them are rare, and the rest lie far away.
    const auto word = [&](size_t row) {
      if (row % 10 < 7) return common + random_() % 2;
      return row % 1000 == 9 ? common - 2 + random_() % 6 : random_() >> random_() % 64;
    };
    expectSorts(rows, {words(rows, 64, word)}, {rows / 2, kAll});
  }
}

TEST_P(SortTest, InputInOrderAndReversed) {
  const size_t rows = orFewer(40'000);
  expectSorts(rows, {words(rows, 16, [](size_t row) { return row; })}, kLimits);
  expectSorts(rows, {words(rows, 16, [&](size_t row) { return rows - row; })}, kLimits);
}

TEST_P(SortTest, Strings) {
  for (const bool descending : {false, true}) {
    for (const size_t rows : {size_t{300}, orFewer(34'000)}) {
      expectSorts(rows, {strings(rows, "", 18, descending), randomWords(rows, 2)}, kLimits);
    }
  }
}

TEST_P(SortTest, StringsAfterWords) {
  for (const bool descending : {false, true}) {
    for (const size_t rows : {size_t{300}, orFewer(34'000)}) {
      expectSorts(rows, {randomWords(rows, 3), strings(rows, "Name#0", 4, descending)}, kLimits);
    }
  }
}

TEST_P(SortTest, StringsWithALongPrefix) {
  for (const bool descending : {false, true}) {
    for (const size_t rows : {size_t{300}, orFewer(34'000)}) {
      const TestKey longPrefix = strings(rows, std::string(61, 'x'), 4, descending);
      expectSorts(rows, {longPrefix, strings(rows, "", 9, !descending)}, kLimits);
    }
  }
}

TEST_P(SortTest, LargeWithWords) {
  const size_t rows = orFewer(1'100'003);
  const TestKey sparseBits =
      words(rows, 64, [&](size_t) { return random_() & 0xc000'0030'0000'0001; });
  expectSorts(rows, {randomWords(rows, 3), sparseBits, randomWords(rows, 11)},
              {10, 512, 70'000, rows - 5, kAll});
  expectSorts(rows, {}, {kAll});
}

TEST_P(SortTest, EachBlockTakesSeveralTiles) {
  constexpr size_t kRows = 12'400;
  const TestKeys keys{randomWords(kRows, 3), randomWords(kRows, 11)};
  force("few_blocks");
  expectSorts(kRows, keys, {5000, kAll});
  expectSorts(33'000, {randomWords(33'000, 20)}, {100});
  force("few_blocks radix_sorts");
  expectSorts(kRows, keys, {5000, kAll});
  expectSorts(kRows, {tiedWords(kRows, 2), randomWords(kRows, 1)}, {kAll});
  expectSorts(1, {randomWords(1, 9)}, {kAll});
}

TEST_P(SortTest, LargeWithStrings) {
  const size_t rows = orFewer(300'001);
  expectSorts(rows, {tiedWords(rows, 3), strings(rows, "ab", 12, false)}, {100, 5000, kAll});
}

TEST_P(SortTest, ReadsNoKeysAfterAKernelFailed) {
  constexpr size_t kRows = 100;
  const SortColumn unwritten{.values = upload(std::vector<uint64_t>(kRows, 8)),
                             .lengths = upload(std::vector<uint32_t>(kRows, 8))};
  const uint32_t status = ControlBlock::kFirstError;
  queue_->upload(queue_->controlAddress(), &status, sizeof(status));
  sortRows(*device_, *queue_, {&unwritten, 1}, kRows, kAll, stop_);
  EXPECT_EQ(queue_->readControl().status, status);
}

TEST_P(SortTest, RefusesTooManyRowsAndObeysAStop) {
  EXPECT_THROW(sortRows(*device_, *queue_, {}, uint64_t{1} << 32, 1, stop_), UnsupportedError);
  stop_.request();
  EXPECT_THROW(sortRows(*device_, *queue_, {}, 10, 1, stop_), InterruptedError);
}

// Unless it is stopped, each of these compares terabytes.
TEST_P(SortTest, StopsWithinAComparison) {
  constexpr size_t kRows = 10'000;
  constexpr uint32_t kLength = 1 << 28;
  const DeviceMemory zeros = queue_->allocate(kLength + kRows);
  queue_->fill(zeros.address(), 0, zeros.bytes);
  std::vector<uint64_t> addresses(kRows);
  std::iota(addresses.begin(), addresses.end(), zeros.address());
  const SortColumn text{.values = upload(addresses),
                        .lengths = upload(std::vector<uint32_t>(kRows, kLength))};
  // With this key first, only rows of different tiles tie.
  const SortColumn inTile = uploadKey(words(kRows, 12, [](size_t row) { return row % 4096; }));
  queue_->readControl();

  for (const auto& [keys, limit] : {std::pair{std::vector{text}, kAll},
                                    {std::vector{text}, 10},
                                    {std::vector{inTile, text}, kAll}}) {
    StopToken stop;
    const auto queue = device_->makeQueue(stop);
    stop.requestAfter(std::chrono::milliseconds(50));
    try {
      sortRows(*device_, *queue, keys, kRows, limit, stop);
      EXPECT_EQ(queue->readControl().status, ControlBlock::kStopped);
    } catch (const TimeoutError&) {
      EXPECT_TRUE(stop.requested());
    }
  }
  expectSorts(300, {strings(300, std::string(200, 'x'), 4, false)}, {kAll});
}

INSTANTIATE_TEST_SUITE_P(Targets, SortTest, testing::Values(TargetKind::Cpu, TargetKind::Cuda),
                         [](const auto& info) {
                           return info.param == TargetKind::Cpu ? "Cpu" : "Cuda";
                         });

}  // namespace
}  // namespace kiln
