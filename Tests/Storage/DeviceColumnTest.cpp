// Columns that kernels build, beside those that the host builds from the same rows.

#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"

#include <gmock/gmock.h>

#include <random>

#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Device/RunLanes.h"
#include "QueryEngine/Readers/DeviceArrays.h"
#include "Shared/Forced.h"
#include "Tests/Device/Fixtures.h"
#include "Tests/Storage/TestArrow.h"
#include "kiln/Error.h"

namespace kiln::test {
namespace {

class DeviceColumnTest : public device::TargetFixture {
 protected:
  DeviceColumnTest() { force("device_loads"); }
  ~DeviceColumnTest() override { force(""); }

  ComputeDevice& target(uint64_t limitBytes = 0) {
    if (!target_)
      target_ = openDevice(onGpu() ? TargetKind::Cuda : TargetKind::Cpu, 0, pool_, limitBytes);
    return *target_;
  }

  ColumnPtr load(std::shared_ptr<ColumnSource> source) {
    Table table("t", std::move(source));
    table.load(std::vector<size_t>{0}, *pool_, never_, {}, nullptr, &target());
    return table.column(0);
  }

  static bool isFromKernels(const ColumnPtr& column) {
    return dynamic_cast<const DeviceColumn*>(column.get()) != nullptr;
  }

  static std::vector<std::string> textsOf(const Column& column) {
    std::vector<uint64_t> rows(column.rows());
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<std::string> texts;
    for (const Scalar& value : column.valuesAt(rows))
      texts.push_back(toString(value, column.type()));
    return texts;
  }

  std::vector<char> bytesOn(const DeviceMemory& memory) {
    return downloadAll<char>(*target().makeQueue(never_), memory);
  }

  void expectAsOnHost(const std::vector<RawArray>& chunks) {
    const ColumnPtr built = load(sourceOf(chunks));
    const ColumnPtr expected = loadFirst(sourceOf(chunks));
    ASSERT_TRUE(isFromKernels(built));
    const auto exact = [](const ColumnPtr& column) {
      const ColumnStatistics& all = column->statistics();
      return std::tuple(all.nulls, toString(all.range.min), toString(all.range.max), all.floatMin,
                        all.floatMax, all.sorted, all.sequential, all.maxBytes, all.totalBytes,
                        all.ascii, column->isUnique(), column->hasRankIndex());
    };
    EXPECT_EQ(exact(built), exact(expected));
    const double distinct = expected->statistics().distinct;
    EXPECT_NEAR(built->statistics().distinct, distinct, 0.05 * distinct);
    EXPECT_EQ(textsOf(*built), textsOf(*expected));
    const auto plain = dynamic_cast<const DeviceColumn&>(*built).onHost().withoutPacking();
    Encoding wanted = expected->encoding();
    std::vector<char> stored = bytesOn(expected->arraysOn(target(), never_).values);
    if (built->encoding().packing && plain->encoding().base != wanted.base) {
      // Packing may move the base up to the least value. Beneath a NULL stays 0.
      const Int128 least = expected->statistics().range.min;
      const auto shift = static_cast<uint64_t>((least - wanted.base) / wanted.step);
      wanted.base = least;
      std::vector<uint64_t> values(expected->rows());
      unpack(stored.data(), wanted.width, 0, 1, values);
      for (uint64_t& value : values) value = std::max(value, shift);
      pack(values, shift, 1, wanted.width, stored.data());
    }
    EXPECT_EQ(plain->encoding(), wanted);
    EXPECT_EQ(bytesOn(plain->arraysOn(target(), never_).values), stored);
    if (expected->hasRankIndex()) {
      EXPECT_EQ(bytesOn(built->rankIndexOn(target(), never_)),
                bytesOn(expected->rankIndexOn(target(), never_)));
    }
    const auto zonesOf = [](const ColumnPtr& column) {
      std::vector<std::string> texts;
      for (const Zone& zone : column->zones()) {
        texts.push_back(concat(zone.rows, ' ', zone.nulls, ' ', toString(zone.range.min), ' ',
                               toString(zone.range.max)));
      }
      return texts;
    };
    EXPECT_EQ(zonesOf(built), zonesOf(expected));
    built->evict(target());
    EXPECT_EQ(textsOf(*built), textsOf(*expected));
  }

  const std::shared_ptr<ThreadPool> pool_ = std::make_shared<ThreadPool>(2);
  const StopToken never_;
  std::shared_ptr<ComputeDevice> target_;
};

template <typename Value>
std::vector<Value> valuesOf(size_t count, const std::function<Value(int64_t)>& valueAt) {
  std::vector<Value> values;
  for (size_t i = 0; i < count; ++i) values.push_back(valueAt(static_cast<int64_t>(i)));
  return values;
}

TEST_P(DeviceColumnTest, NumbersGetTheHostsEncodingAndStatistics) {
  std::mt19937_64 random(15);
  const std::vector<std::function<int64_t(int64_t)>> kinds{
      [](int64_t i) { return i - 9; },
      [](int64_t i) { return 5 * i + i % 3; },
      [](int64_t i) { return i / 7 * 1000; },
      [](int64_t i) { return i / 8192 * 6 + 1; },
      [](int64_t i) { return i * 7919 % 70'001; },
      [](int64_t i) { return i % 2 == 0 ? INT64_MIN : INT64_MAX; },
      [&](int64_t) { return static_cast<int64_t>(random() % 50) * 100 - 70; },
      [&](int64_t) { return static_cast<int64_t>(random()); },
      [&](int64_t i) { return i == 3 || i == 30 ? 0 : static_cast<int64_t>(random()); }};
  for (const size_t rows : {1, 33, 70'001}) {
    std::string valid;
    for (size_t i = 0; i < rows; ++i) valid += random() % 4 == 0 ? '0' : '1';
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      SCOPED_TRACE(concat(rows, " rows of kind ", kind));
      const RawArray all = fixed("l", valuesOf(rows, kinds[kind]), kind % 3 == 2 ? valid : "");
      const int64_t cut = all.length / 3;
      expectAsOnHost({all.sliced(0, cut), all.sliced(cut, all.length - cut)});
    }
  }
  const double infinity = std::numeric_limits<double>::infinity();
  expectAsOnHost({fixed<double>("g", {-2.5, infinity, std::nan(""), 7, 99}, "11110")});
  expectAsOnHost({fixed<float>("f", {-0.0F, 0.0F, 3})});
  expectAsOnHost({fixed<double>("g", {infinity})});
  expectAsOnHost({fixed<int16_t>("s", {4, 5}, "00")});
}

TEST_P(DeviceColumnTest, NumbersArePackedToTheirBitsOrToTheirDistancesInABlock) {
  std::mt19937_64 random(19);
  const auto packingOf = [&](const std::function<int64_t(int64_t)>& valueAt) {
    const RawArray raw = fixed("l", valuesOf(8192 + 300, valueAt));
    expectAsOnHost({raw});
    return load(sourceOf({raw}))->encoding().packing;
  };
  for (uint8_t bits = 1; bits <= 32; ++bits) {
    const uint64_t most = (uint64_t{1} << bits) - 1;
    const auto noise = [&](int64_t i) { return i < 2 ? most * i : random() & most; };
    const bool pays = bits < 7 || (bits > 8 && bits < 14) || (bits > 16 && bits < 28);
    EXPECT_EQ(packingOf(noise), pays ? BitPacking{bits} : BitPacking{}) << int{bits};
    EXPECT_EQ(packingOf([&](int64_t i) { return (i / 256 << 40) + noise(i); }),
              (BitPacking{bits, true}));
  }
  EXPECT_EQ(packingOf([&](int64_t) { return 8000 + random() % 2500; }), BitPacking{12});
}

TEST_P(DeviceColumnTest, SlicesOfAPackedColumnHaveItsRows) {
  const auto text = [](int64_t i) { return concat(i * 31, std::string(i % 19, 'x')); };
  for (const RawArray& raw :
       {fixed("l", valuesOf<int64_t>(9000, [](int64_t i) { return i * i % 1021; })),
        fixed("l", valuesOf<int64_t>(9000, [](int64_t i) { return 100'000 + i / 3; })),
        strings(valuesOf<std::string>(132'000, text))}) {
    const ColumnPtr built = load(sourceOf({raw}));
    ASSERT_TRUE(built->encoding().packing);
    const Table table("t", {{"c", built->type()}}, built->rows(), {built});
    for (const int64_t begin : {0, 7, 256, 4096}) {
      const ColumnPtr slice = table.slice(begin, begin + 700)->column(0);
      const ColumnPtr expected = loadFirst(sourceOf({raw.sliced(begin, 700)}));
      EXPECT_EQ(textsOf(*slice), textsOf(*expected));
      EXPECT_EQ(slice->isUnique(), expected->isUnique());
    }
  }
}

TEST_P(DeviceColumnTest, RepeatsOfDenseKeysAreCounted) {
  const auto repeatsOf = [&](const std::function<int64_t(int64_t)>& valueAt, size_t nulls = 0) {
    constexpr size_t kRows = 140'000;
    const std::string valid = std::string(nulls, '0') + std::string(kRows - nulls, '1');
    return load(sourceOf({fixed("l", valuesOf(kRows, valueAt), valid)}))->mostRepeats();
  };
  EXPECT_EQ(repeatsOf([](int64_t i) { return 9000 + i % 3000; }), 47U);
  EXPECT_EQ(repeatsOf([](int64_t i) { return i % 3000; }, 500), 500U);
  EXPECT_EQ(repeatsOf([](int64_t i) { return i % 2; }), 140'000U);
  EXPECT_EQ(repeatsOf([](int64_t i) { return i * i; }), 140'000U);
}

TEST_P(DeviceColumnTest, StringsDoToo) {
  constexpr size_t kRows = 132'000;  // More than always get a dictionary.
  const std::string valid(kRows - 40, '1');
  const auto few =
      valuesOf<std::string>(kRows, [](int64_t i) { return std::string(i * i % 23, 'k'); });
  const auto many = valuesOf<std::string>(kRows, [](int64_t i) {
    return i % 9000 == 0 ? "" : concat(i % 5 == 0 ? "é" : "", i * 31, std::string(i % 19, 'x'));
  });
  expectAsOnHost({strings(few)});
  expectAsOnHost({strings<int64_t>(many, "0100" + valid + std::string(36, '0'))});
  expectAsOnHost({strings({"a", "b"}, "00")});
  expectAsOnHost({fixed<int8_t>("c", {2, 2, 0, 9}, "1110").indexing(strings({"z", "unused", "b"})),
                  fixed<int8_t>("c", {1, 0}).indexing(strings({"b", "a"}))});
}

TEST_P(DeviceColumnTest, TheHostNamesWhatIsMalformed) {
  const auto expectError = [&](const RawArray& raw, const std::string& text) {
    EXPECT_THAT([&] { load(sourceOf({raw})); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(text)));
  };
  for (const char* text :
       {"\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    expectError(strings({"fine", text, "\xac"}).sliced(0, 2), "not UTF-8");
  }
  expectError({"u", 3, {"", bytesOf<int32_t>({0, 900'000'000, 1, 2}), "ab"}}, "offsets");
  expectError(fixed<int32_t>("i", {0, 2}).indexing(strings({"a", "b"})), "outside its dictionary");
  expectError(fixed<int32_t>("i", {-1}).indexing(strings({"a"})), "outside its dictionary");
  expectError(fixed<int64_t>("d:3,0,64", {1000}), "does not fit");
}

TEST_P(DeviceColumnTest, TheHostTakesWhatKernelsCannot) {
  EXPECT_EQ(textOf(*load(sourceOf({fixed<uint64_t>("L", {1, UINT64_MAX})}))),
            "1,18446744073709551615");
  const std::string endless(300'000, 'x');
  EXPECT_EQ(load(sourceOf({strings({"a", endless})}))->at(1), Scalar(endless));
}

TEST_P(DeviceColumnTest, EvictionMovesRowsToTheHost) {
  constexpr uint64_t kLimit = 3 << 20;
  target(kLimit);
  std::vector<ColumnPtr> columns;
  for (int64_t first = 0; first < 12; ++first) {
    const auto values = valuesOf<int64_t>(50'000, [&](int64_t i) { return first + i * i * i; });
    columns.push_back(load(sourceOf({fixed("l", values)})));
    ASSERT_TRUE(isFromKernels(columns.back()));
  }
  EXPECT_FALSE(columns[0]->findOn(target()));
  EXPECT_LE(target().memoryUse().peak, kLimit);
  for (int64_t first = 0; first < 12; ++first) {
    EXPECT_EQ(columns[first]->at(10), integer(first + 1000));
    EXPECT_EQ(loadAt<int64_t>(bytesOn(columns[first]->arraysOn(target(), never_).values).data(), 3),
              first + 27);
  }
}

TEST_P(DeviceColumnTest, AppendedRowsFollowThoseOnTheDevice) {
  Table table("t", sourceOf({strings({"b", "", "c"}, "101")}));
  table.load(std::vector<size_t>{0}, *pool_, never_, {}, nullptr, &target());
  ASSERT_TRUE(isFromKernels(table.column(0)));
  EXPECT_EQ(textOf(*loadFirst(*table.appended(sourceOf({strings({"a"})})))), "b,NULL,c,a");
}

TEST_P(DeviceColumnTest, ArraysOnTheDeviceAreEncodedThereAndCanBeReadOnTheHost) {
  for (const RawArray& raw : {strings({"ab", "c", "", "défg", "h"}, "11011").sliced(1, 4),
                              fixed<int32_t>("i", {7, -8, 9, 1, 2}, "11011").sliced(1, 4)}) {
    Owned<ArrowArray> batch = exportBatch(raw, raw.length);
    std::vector<DeviceMemory> copies;
    for (size_t i = 0; i < raw.buffers.size(); ++i) {
      const std::vector<char> bytes(raw.buffers[i].begin(), raw.buffers[i].end());
      batch->children[0]->buffers[i] =
          copies.emplace_back(uploadAll(*target().makeQueue(never_), bytes)).owner.get();
    }
    const auto source = sourceOfDeviceArray(
        exportSchema(raw), {*batch, 0, onGpu() ? ARROW_DEVICE_CUDA : ARROW_DEVICE_CPU});
    for (const DeviceMemory& copy : copies)
      target().makeQueue(never_)->fill(copy.address(), 0xFF, copy.bytes);

    ASSERT_TRUE(source->batches()->device);
    const std::string expected = textOf(*loadFirst(sourceOf({raw})));
    const ColumnPtr built = load(source);
    EXPECT_TRUE(isFromKernels(built));
    EXPECT_EQ(textOf(*built), expected);
    EXPECT_EQ(textOf(*loadFirst(source)), expected);
  }
}

ON_BOTH_TARGETS(DeviceColumnTest);

/// Refuses one allocation.
struct RefusingAllocator final : Allocator {
  void* allocate(size_t bytes, void*) override {
    if (++calls == refused) return nullptr;
    liveBytes += bytes;
    return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  }
  void deallocate(void* pointer, size_t bytes, void*) noexcept override {
    liveBytes -= bytes;
    std::free(pointer);
  }

  uint64_t calls = 0;
  uint64_t refused = 0;
  uint64_t liveBytes = 0;
};

TEST(DeviceColumnFaults, WithoutAnyOneAllocationTheHostLoadsTheColumn) {
  const auto allocator = std::make_shared<RefusingAllocator>();
  const auto pool = std::make_shared<ThreadPool>(1);
  const auto cpu = openDevice(findTarget("cpu", pool), pool, 0, {.allocator = allocator});
  force("device_loads");
  do {
    allocator->calls = 0;
    ++allocator->refused;
    Table table("t", sourceOf({strings({"b", "", "a"}, "101")}));
    table.load(std::vector<size_t>{0}, *pool, StopToken(), {}, nullptr, cpu.get());
    EXPECT_EQ(textOf(*table.column(0)), "b,NULL,a");
  } while (allocator->calls >= allocator->refused);
  force("");
  EXPECT_GT(allocator->refused, 10U);
  EXPECT_EQ(allocator->liveBytes, 0U);
}

}  // namespace
}  // namespace kiln::test
