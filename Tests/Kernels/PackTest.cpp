#include <future>
#include <random>

#include "Tests/Device/Fixtures.h"
#include "kiln/kernels/Pack.h"

namespace kiln::device {
namespace {

using Bytes = std::vector<uint8_t>;

/// A layout, and the offset of each of its packed bytes, worked out on its own.
struct Shape {
  MemoryLayout layout;
  std::vector<size_t> offsets;
};

Shape block(size_t bytes) {
  std::vector<size_t> offsets(bytes);
  std::iota(offsets.begin(), offsets.end(), 0);
  return {MemoryLayout::contiguous(bytes), offsets};
}

void place(std::vector<size_t>& offsets, size_t base, const Shape& part) {
  for (const size_t offset : part.offsets) offsets.push_back(base + offset);
}

Shape strided(size_t count, size_t stride, const Shape& element) {
  Shape shape{MemoryLayout::strided(count, stride, element.layout)};
  for (size_t i = 0; i < count; ++i) place(shape.offsets, i * stride, element);
  return shape;
}

Shape indexed(const std::vector<size_t>& bases, const Shape& element) {
  Shape shape{MemoryLayout::indexed(bases, element.layout)};
  for (const size_t base : bases) place(shape.offsets, base, element);
  return shape;
}

Shape nested(const std::vector<std::pair<size_t, Shape>>& parts) {
  std::vector<std::pair<size_t, MemoryLayout>> layouts;
  std::vector<size_t> offsets;
  for (const auto& [base, part] : parts) {
    layouts.emplace_back(base, part.layout);
    place(offsets, base, part);
  }
  return {MemoryLayout::nested(layouts), offsets};
}

/// Blocks of very different lengths, some of them neighbours, in a shuffled order.
Shape ragged(size_t count, size_t unit) {
  std::mt19937 random(1);
  std::vector<std::pair<size_t, Shape>> parts;
  for (size_t i = 0, base = 0; i < count; ++i) {
    const size_t bytes = unit * (i % 50 == 7 ? 900 : random() % 4);
    parts.emplace_back(base, block(bytes));
    base += bytes + unit * (random() % 2);
  }
  std::shuffle(parts.begin() + 20, parts.end(), random);
  return nested(parts);
}

Bytes randomBytes(size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() >> 8);
  return bytes;
}

class Packing : public TargetFixture {
 protected:
  static Buffer holding(const Bytes& bytes, MemoryKind kind, size_t shift) {
    Buffer buffer = Buffer::allocate(target(), shift + bytes.size(), kind).slice(shift);
    buffer.write(bytes);
    return buffer;
  }

  static void expectBothWays(const Packer& packer, const Shape& shape, MemoryKind packedKind,
                             MemoryKind scatteredKind, size_t shift = 0) {
    constexpr size_t kGuard = 64;
    const size_t size = shape.offsets.size();
    ASSERT_EQ(shape.layout.packedBytes(), size);
    const Stream stream(target());
    Bytes wide = randomBytes(shape.layout.extentBytes() + kGuard, 1);
    Bytes narrow = randomBytes(size + kGuard, 2);
    const Buffer scattered = holding(wide, scatteredKind, shift);
    const Buffer packed = holding(narrow, packedKind, 0);

    packer.pack(stream, packed.slice(0, size), scattered);
    stream.synchronize();
    for (size_t i = 0; i < size; ++i) narrow[i] = wide[shape.offsets[i]];
    EXPECT_TRUE(packed.read<uint8_t>() == narrow);

    narrow = randomBytes(size + kGuard, 3);
    packed.write(narrow);
    packer.unpack(stream, scattered, packed.slice(0, size));
    stream.synchronize();
    for (size_t i = 0; i < size; ++i) wide[shape.offsets[i]] = narrow[i];
    EXPECT_TRUE(scattered.read<uint8_t>() == wide);
  }

  static void expectBothWays(const Shape& shape, size_t shift = 0) {
    const MemoryKind kind = defaultMemoryKind(target());
    expectBothWays(Packer(target(), shape.layout), shape, kind, kind, shift);
  }
};

TEST_P(Packing, StridedBlocksOfEveryAlignment) {
  for (const size_t bytes : {64, 72, 12, 6, 65}) {
    SCOPED_TRACE(bytes);
    expectBothWays(strided(3001, 2 * bytes + 16, block(bytes)));
  }
  expectBothWays(strided(1000, 128, block(64)), 4);
}

TEST_P(Packing, IndexedAndNestedLayouts) {
  expectBothWays(indexed({4096, 0, 800, 160}, strided(5, 32, block(16))));
  expectBothWays(strided(37, 8, strided(91, 37 * 8, block(8))));  // A transposition.
  const Shape record =
      nested({{40, block(4)}, {0, indexed({16, 4}, block(8))}, {30, block(0)}, {48, block(12)}});
  expectBothWays(strided(500, 64, record));
}

TEST_P(Packing, BlocksOfVariedLengths) {
  expectBothWays(ragged(400, 16));
  const Shape inner = ragged(60, 1);
  expectBothWays(strided(9, inner.layout.extentBytes() + 5, inner));
}

TEST_P(Packing, FewLargePiecesAreCopiedAndNothingIsNoWork) {
  const Shape large = strided(2, 400'001, block(300'000));
  EXPECT_TRUE(large.layout.usesPlainCopies());
  EXPECT_TRUE(MemoryLayout::strided(1000, 8, MemoryLayout::contiguous(8)).usesPlainCopies());
  EXPECT_FALSE(MemoryLayout::strided(1000, 9, MemoryLayout::contiguous(8)).usesPlainCopies());
  expectBothWays(large);
  expectBothWays(strided(0, 8, block(4)));
}

TEST_P(Packing, TheLimitsOfPlainCopiesAreSettings) {
  const auto layout = MemoryLayout::strided(20, 8, MemoryLayout::contiguous(4));
  constexpr PackerOptions kEager{.mostPlainCopies = 20, .leastPlainCopyBytes = 4};
  EXPECT_TRUE(layout.usesPlainCopies(kEager));
  EXPECT_FALSE(layout.usesPlainCopies({.mostPlainCopies = 19, .leastPlainCopyBytes = 4}));
  EXPECT_FALSE(layout.usesPlainCopies({.mostPlainCopies = 20, .leastPlainCopyBytes = 5}));
  const Buffer packed = allocate<int>(20);
  Packer(target(), layout, kEager).pack(target().defaultStream(), packed, upload(countFrom(0, 40)));
  std::vector<int> even = countFrom(0, 20);
  for (int& value : even) value *= 2;
  EXPECT_THAT(packed, gtest::Holds(even));
}

TEST_P(Packing, BetweenAllKindsOfMemory) {
  const Shape shape = indexed({9000, 0, 4000}, strided(30, 96, block(48)));
  const Packer packer(target(), shape.layout);
  const auto kinds = {MemoryKind::Device, MemoryKind::Pooled,     MemoryKind::Managed,
                      MemoryKind::Pinned, MemoryKind::Registered, MemoryKind::Host};
  for (const MemoryKind packed : kinds) {
    for (const MemoryKind scattered : kinds) {
      SCOPED_TRACE(std::string(toString(packed)) + " and " + std::string(toString(scattered)));
      expectBothWays(packer, shape, packed, scattered);
    }
  }
}

TEST_P(Packing, ReturnsBeforeTheWorkIsDoneAndKeepsItsBuffers) {
  const Packer packer(target(), MemoryLayout::strided(4, 8, MemoryLayout::contiguous(4)));
  const Stream stream(target());
  for (const MemoryKind kind : {MemoryKind::Host, defaultMemoryKind(target())}) {
    const Buffer packed = bufferOf(target(), {0, 0, 0, 0});
    packer.pack(stream, packed, bufferOf(target(), countFrom(0, 8), kind));  // Loads the kernel.
    Buffer scattered = bufferOf(target(), countFrom(10, 8), kind);
    std::promise<void> go;
    stream.enqueue([wait = go.get_future().share()] { wait.wait(); });
    packer.pack(stream, packed, std::exchange(scattered, {}));
    EXPECT_FALSE(stream.idle());
    go.set_value();
    stream.synchronize();
    EXPECT_THAT(packed.read<int>(), testing::ElementsAre(10, 12, 14, 16));
  }
}

TEST_P(Packing, RefusesWhatDoesNotFit) {
  const MemoryLayout word = MemoryLayout::contiguous(4);
  const Packer packer(target(), MemoryLayout::strided(4, 8, word));
  const Stream stream(target());
  const Buffer memory = Buffer::allocate(target(), 100);
  EXPECT_ERROR(packer.pack(stream, memory.slice(0, 15), memory.slice(50)), InputError, "into 16");
  EXPECT_ERROR(packer.pack(stream, memory.slice(0, 16), memory.slice(73)), InputError, "spans 28");
  EXPECT_ERROR(packer.unpack(stream, memory, memory.slice(20, 16)), InputError, "overlap");
  EXPECT_ERROR(packer.pack(Stream(Device::cpu(1)), memory.slice(0, 16), memory.slice(50)),
               InputError, "another device");
  EXPECT_ERROR(MemoryLayout::strided(size_t{1} << 40, size_t{1} << 40, word), InputError, "range");
  EXPECT_ERROR(MemoryLayout::indexed({~size_t{0}}, word), InputError, "range");

  const MemoryLayout many = MemoryLayout::strided(1 << 22, 8, word);
  const auto manyTimes = [&](size_t parts) {
    return MemoryLayout::nested(std::vector(parts, std::pair(size_t{0}, many)));
  };
  EXPECT_EQ(manyTimes(8).whyUnsupported(), std::nullopt);
  EXPECT_NE(manyTimes(9).whyUnsupported(), std::nullopt);
  EXPECT_ERROR(Packer(target(), manyTimes(9)), UnsupportedError, "pieces");
}

ON_BOTH_TARGETS(Packing);

}  // namespace
}  // namespace kiln::device
