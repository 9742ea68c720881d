#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <latch>
#include <thread>

#include "QueryEngine/Target/Backend/LoadedKernels.h"
#include "QueryEngine/Target/Backend/Tuner.h"
#include "Shared/ForkGuard.h"
#include "Tests/Backend/TestKernels.h"
#include "Tests/Support/ScratchFolder.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

class TierTest : public testing::Test {
 protected:
  void TearDown() override { setenv("KILN_CACHE_DIR", "off", 1); }

  std::shared_ptr<TieredKernel> adding(int addend) {
    return backend_->compileTiered(addKernel(TargetKind::Cpu, addend), Backend::Tier::Quick, stop_);
  }

  uint64_t applyTo40(TieredKernel& kernel) {
    uint64_t value = 40;
    const auto address = reinterpret_cast<uint64_t>(&value);
    const auto queue = device_->makeQueue(stop_);
    kernel.noteRun();
    queue->launch(kernel.code(), 1, {{1, address, 0, address}});
    queue->readControl();
    return value;
  }

  const StopToken stop_;
  std::shared_ptr<ComputeDevice> device_ =
      openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1));
  std::unique_ptr<Backend> backend_ = makeBackend(device_);
};

TEST_F(TierTest, TunesAKernelThatManyQueriesRun) {
  const auto kernel = adding(2);
  for (int run = 1; run < 8; ++run) EXPECT_EQ(applyTo40(*adding(2)), 42U);
  Tuner::awaitAll();
  EXPECT_TRUE(kernel->isQuick());
  EXPECT_EQ(backend_->cacheCounts().compiles, 0U);

  const PipelineKernel* quick = &kernel->code();
  EXPECT_EQ(applyTo40(*adding(2)), 42U);
  Tuner::awaitAll();
  EXPECT_FALSE(kernel->isQuick());
  EXPECT_NE(&kernel->code(), quick);
  EXPECT_EQ(&kernel->code(), backend_->compile(addKernel(TargetKind::Cpu, 2)).get());
  EXPECT_EQ(applyTo40(*kernel), 42U);
  EXPECT_EQ(backend_->cacheCounts().quickCompiles, 1U);
  EXPECT_EQ(backend_->cacheCounts().compiles, 1U);
}

TEST_F(TierTest, TakesTheBestCodeThatIsThere) {
  const ScratchFolder folder;
  setenv("KILN_CACHE_DIR", folder.path().c_str(), 1);
  backend_ = makeBackend(device_);
  backend_->compile(addKernel(TargetKind::Cpu, 1));
  EXPECT_FALSE(adding(1)->isQuick());
  adding(2)->tune(stop_);
  adding(3);

  backend_ = makeBackend(device_);
  for (const int addend : {1, 2, 3}) {
    EXPECT_EQ(adding(addend)->isQuick(), addend == 3);
    EXPECT_EQ(applyTo40(*adding(addend)), 40U + addend);
  }
  EXPECT_EQ(backend_->cacheCounts().diskHits, 3U);
  EXPECT_EQ(backend_->cacheCounts().quickCompiles + backend_->cacheCounts().compiles, 0U);
}

TEST_F(TierTest, QuickOnceIsTunedInTheNextProcess) {
  const ScratchFolder folder;
  setenv("KILN_CACHE_DIR", folder.path().c_str(), 1);
  for (const bool isFirst : {true, false}) {
    backend_ = makeBackend(device_);
    const auto kernel =
        backend_->compileTiered(addKernel(TargetKind::Cpu, 2), Backend::Tier::QuickOnce, stop_);
    EXPECT_EQ(kernel->isQuick(), isFirst);
    EXPECT_EQ(applyTo40(*kernel), 42U);
  }
}

TEST_F(TierTest, KeepsNothingOfAStoppedTuning) {
  const auto kernel = adding(2);
  StopToken stopped;
  stopped.request();
  EXPECT_THROW(kernel->tune(stopped), InterruptedError);
  EXPECT_TRUE(kernel->isQuick());
  kernel->tune(stop_);
  EXPECT_EQ(backend_->cacheCounts().compiles, 1U);
  EXPECT_EQ(applyTo40(*kernel), 42U);
}

TEST_F(TierTest, ThreadsRunKernelsWhileTheyAreReplaced) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([this] {
      for (int addend = 0; addend < 8; ++addend) {
        const auto kernel = adding(addend);
        for (int run = 0; run < 50; ++run) EXPECT_EQ(applyTo40(*kernel), 40U + addend);
        if (addend % 2 == 0) kernel->tune(stop_);
      }
    });
  }
  threads.clear();
  backend_.reset();
}

TEST(LoadedKernelsTest, AStopEndsTheWaitForAnothersCompile) {
  LoadedKernels kernels(4);
  std::latch began(1);
  std::latch released(1);
  const std::jthread other([&] {
    kernels.getOrLoad("key", [&] {
      began.count_down();
      released.wait();
      return nullptr;
    });
  });
  began.wait();
  StopToken stopped;
  stopped.request();
  EXPECT_THROW(kernels.getOrLoad("key", [] { return nullptr; }, &stopped), InterruptedError);
  released.count_down();
}

/// Returns once the tuner is in a job that only a stop ends, and which then calls `atEnd`.
void occupy(Tuner& tuner, const std::function<void()>& atEnd) {
  const auto began = std::make_shared<std::promise<void>>();
  std::future<void> running = began->get_future();
  tuner.add([=](const StopToken& stop) {
    began->set_value();
    while (!stop.requested()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    atEnd();
  });
  running.wait();
}

TEST(TunerTest, GoesOnAfterAFailureAndAfterARest) {
  Tuner tuner;
  int done = 0;
  for (int round = 1; round <= 3; ++round) {
    tuner.add([](const StopToken&) { throw std::bad_alloc(); });
    tuner.add([&](const StopToken&) { ++done; });
    Tuner::awaitAll();
    EXPECT_EQ(done, round);
  }
}

TEST(TunerTest, ItsEndStopsOneJobAndDropsTheRest) {
  bool ended = false;
  {
    Tuner tuner;
    occupy(tuner, [&] { ended = true; });
    tuner.add([](const StopToken&) { ADD_FAILURE(); });
  }
  EXPECT_TRUE(ended);
}

TEST(TunerTest, ExitStopsOneThatIsNeverDestroyed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exitWhileBusy = [] {
    Tuner tuner;
    occupy(tuner, [] { std::fputs("stopped", stderr); });
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(exitWhileBusy(), testing::ExitedWithCode(0), "stopped");
}

TEST(TunerTest, AForkedChildDoesNotWaitForItsParentsJob) {
  noteFirstUse();
  std::optional<Tuner> tuner(std::in_place);
  occupy(*tuner, [] {});
  const pid_t child = fork();
  if (child == 0) {
    tuner.reset();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace kiln
