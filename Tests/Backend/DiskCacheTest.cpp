#include "QueryEngine/Target/Backend/DiskCache.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "Tests/Backend/TestKernels.h"
#include "Tests/Support/ScratchFolder.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override { setenv("KILN_CACHE_DIR", folder_.path().c_str(), 1); }
  void TearDown() override {
    setenv("KILN_CACHE_DIR", "off", 1);
    unsetenv("KILN_CACHE_MB");
  }

  fs::path onlyEntry() const {
    std::vector<fs::path> files;
    for (const auto& file : fs::recursive_directory_iterator(folder_.path())) {
      if (file.is_regular_file()) files.push_back(file);
    }
    EXPECT_EQ(files.size(), 1U);
    return files.at(0);
  }

  ScratchFolder folder_;
};

TEST_F(DiskCacheTest, MissesADamagedEntry) {
  const DiskCache cache;
  const std::string code(100, 'c');
  const auto expectMissAfter = [&](FunctionRef<void(const fs::path&)> damage) {
    cache.store("key", code);
    ASSERT_EQ(cache.find("key"), code);
    damage(onlyEntry());
    EXPECT_EQ(cache.find("key"), std::nullopt);
  };
  expectMissAfter([](const fs::path& path) { fs::resize_file(path, 0); });
  expectMissAfter([](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); });
  expectMissAfter([](const fs::path& path) { std::fstream(path).seekp(-1, std::ios::end) << 'x'; });
  expectMissAfter([](const fs::path& path) { fs::permissions(path, fs::perms::all); });
  EXPECT_EQ(cache.find("another key"), std::nullopt);
}

TEST_F(DiskCacheTest, IsPrivateToItsUser) {
  const DiskCache cache;
  cache.store("key", "code");
  const auto isPrivate = [](const fs::path& path) {
    return (fs::status(path).permissions() & ~fs::perms::owner_all) == fs::perms::none;
  };
  EXPECT_TRUE(isPrivate(onlyEntry()));
  EXPECT_TRUE(isPrivate(cache.info().folder));

  fs::permissions(cache.info().folder, fs::perms::all);
  EXPECT_EQ(cache.find("key"), std::nullopt);
  EXPECT_THAT(cache.info().whyOff, HasSubstr("only this user"));
}

TEST_F(DiskCacheTest, StaysWithinItsLimit) {
  setenv("KILN_CACHE_MB", "1", 1);
  const DiskCache cache;
  const std::string code(10'000, 'c');
  for (int key = 0; key < 300; ++key) cache.store(std::to_string(key), code);
  EXPECT_THAT(cache.info().bytes, testing::AllOf(testing::Gt(1U << 19), testing::Le(1U << 20)));
  EXPECT_EQ(cache.find("299"), code);
  EXPECT_EQ(cache.find("0"), std::nullopt);
}

TEST_F(DiskCacheTest, ReadersNeverSeePartOfAWrite) {
  const std::string code(100'000, 'c');
  DiskCache().store("key", code);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const DiskCache cache;
      for (int i = 0; i < 20; ++i) {
        cache.store("key", code);
        EXPECT_TRUE(cache.find("key") == code);
      }
    });
  }
}

TEST_F(DiskCacheTest, ClearsOnlyKernels) {
  DiskCache().store("key", "code");
  const fs::path other = onlyEntry().parent_path() / "notes.txt";
  std::ofstream(other) << "mine";
  EXPECT_EQ(kernelCacheInfo().kernels, 1U);
  EXPECT_EQ(clearKernelCache(), 1U);
  EXPECT_EQ(onlyEntry(), other);
}

TEST_F(DiskCacheTest, SaysWhyItIsOff) {
  const auto expectOff = [](const char* reason) {
    DiskCache().store("key", "code");
    EXPECT_EQ(DiskCache().find("key"), std::nullopt);
    EXPECT_THAT(kernelCacheInfo().whyOff, HasSubstr(reason));
  };
  std::ofstream(folder_ / "file") << "not a folder";
  setenv("KILN_CACHE_DIR", (folder_ / "file").c_str(), 1);
  expectOff("Not a directory");
  setenv("KILN_CACHE_MB", "1GB", 1);
  expectOff("KILN_CACHE_MB");
  setenv("KILN_CACHE_DIR", "off", 1);
  expectOff("KILN_CACHE_DIR");
}

class CachedKernelTest : public DiskCacheTest, public testing::WithParamInterface<TargetKind> {
 protected:
  /// Runs a kernel from a new backend, as a new process would.
  Backend::CacheCounts runInNewBackend() {
    const auto device = openDevice(GetParam(), 0, std::make_shared<ThreadPool>(1));
    const auto backend = makeBackend(device);
    const auto kernel = backend->compile(addKernel(GetParam(), 2));
    const StopToken stop;
    const auto queue = device->makeQueue(stop);
    uint64_t value = 40;
    const DeviceMemory slot = queue->allocate(kSlotBytes);
    queue->upload(slot.address(), &value, sizeof(value));
    queue->launch(*kernel, 1, {{1, slot.address(), 0, slot.address()}});
    queue->download(&value, slot.address(), sizeof(value));
    EXPECT_EQ(value, 42U);
    return backend->cacheCounts();
  }
};

TEST_P(CachedKernelTest, IsReusedAndRebuiltWhenDamaged) {
  if (const auto why = whyUnavailable(GetParam())) GTEST_SKIP() << *why;
  EXPECT_EQ(runInNewBackend().compiles, 1U);
  EXPECT_EQ(runInNewBackend().compiles, 0U);
  fs::resize_file(onlyEntry(), 100);
  EXPECT_EQ(runInNewBackend().compiles, 1U);
  EXPECT_EQ(runInNewBackend().diskHits, 1U);
}

INSTANTIATE_TEST_SUITE_P(Targets, CachedKernelTest,
                         testing::Values(TargetKind::Cpu, TargetKind::Cuda), [](const auto& info) {
                           return info.param == TargetKind::Cpu ? "Cpu" : "Cuda";
                         });

}  // namespace
}  // namespace kiln
