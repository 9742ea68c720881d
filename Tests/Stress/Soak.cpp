// Whether memory stays flat over many queries that succeed, fail, fall back or are stopped.

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "Shared/Text.h"
#include "Tests/Differential/Random.h"
#include "Tests/Stress/Stress.h"
#include "kiln/device/Device.h"

namespace kiln::stress {
namespace {

constexpr int kThreads = 3;
constexpr int kRounds = 10;

enum class Ending : uint8_t { Rows, BadInput, BadData, Stopped };

struct Work {
  const char* start;  ///< A number follows.
  Ending ending = Ending::Rows;
  const char* name = "native";
};

constexpr Work kWork[] = {
    {"SELECT count(*), sum(x) FROM t WHERE i > "},
    {"SELECT s, avg(x) FROM t GROUP BY s HAVING count(*) < 100 + "},
    {"SELECT count(*) FROM t a JOIN t b ON a.h = b.h WHERE b.i % 1000 > "},
    {"SELECT s || i FROM t ORDER BY h LIMIT 1 + "},
    {"SELECT count(DISTINCT h) FROM t WHERE s NOT LIKE '%1_' AND i > "},
    {"SELECT len(list(i)) FROM t WHERE i < ", Ending::Rows, "fallback"},
    {"SELECT nothing FROM t WHERE i = ", Ending::BadInput},
    {"SELEC ", Ending::BadInput},
    {"SELECT s, max(h::INTEGER) FROM t GROUP BY s HAVING count(*) < 100 + ", Ending::BadData},
    {"SELECT sum(s::INTEGER) FROM t WHERE i > ", Ending::BadData},
    {"SELECT count(*) FROM t a, t b, t c WHERE (a.i + b.i + c.i) % 1000003 = ", Ending::Stopped},
};

class Soak {
 public:
  explicit Soak(const Setup& setup) : session_(setup.open()) {
    for (const Work& work : kWork) {
      if (setup.wants(work.name)) work_.push_back(work);
    }
    if (work_.empty()) throw InputError("The queries of a soak are native or fallback");
  }

  /// Runs queries from several threads, which now and then stop each other's.
  void round(int number, uint64_t queries) {
    prepare(session_, concat("CREATE OR REPLACE TABLE t AS SELECT i, hash(i + ", number,
                             ") AS h, i / 8 AS x, 's' || i % 1000 AS s FROM range(20000) r(i)"));
    std::atomic<uint64_t> started = 0;
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        differential::Random random(number * kThreads + thread);
        while (started++ < queries) runOne(random);
      });
    }
  }

  /// False if a query ended in the wrong way, or the session no longer gives right answers.
  bool isSound() {
    const std::string query = concat(kWork[1].start, 0);
    return agrees(session_, session_.execute(query), query) && wrongEndings_ == 0;
  }

  std::string describeEndings() const {
    return concat(endings_[0].load(), " gave rows, ", endings_[1] + endings_[2], " failed, ",
                  endings_[3].load(), " were stopped");
  }

 private:
  void runOne(differential::Random& random) {
    const Work& work = random.pick(work_);
    const std::string query = concat(work.start, random.below(random.percent(90) ? 3 : 1000));
    const bool timesOut = work.ending == Ending::Stopped || random.percent(10);
    if (random.percent(2)) session_.interrupt();
    Ending ending = Ending::Rows;
    try {
      session_.execute(query, {.timeoutSeconds = timesOut ? random.between(1, 150) * 1e-4 : 0});
    } catch (const InputError&) {
      ending = Ending::BadInput;
    } catch (const ExecutionError&) {
      ending = Ending::BadData;
    } catch (const InterruptedError&) {
      ending = Ending::Stopped;
    }
    ++endings_[static_cast<int>(ending)];
    if (ending == work.ending || ending == Ending::Stopped) return;
    ++wrongEndings_;
    std::printf("WRONG ENDING: %s\n", query.c_str());
  }

  Session session_;
  std::vector<Work> work_;
  std::array<std::atomic<uint64_t>, 4> endings_{};
  std::atomic<uint64_t> wrongEndings_ = 0;
};

double mebibytes(uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

uint64_t residentBytes() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

long countEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace

bool soak(const Setup& setup) {
  Soak soak(setup);
  const uint64_t queries = setup.scaled(10'000.0 / kRounds);
  const device::Device device =
      setup.target == "cpu" ? device::Device::cpu() : device::Device::gpu(0);
  std::printf("%8s %12s %10s %12s %12s %8s %6s\n", "Queries", "Resident MiB", "Heap MiB",
              "Buffers MiB", "Device MiB", "Threads", "Files");
  for (int round = 1; round <= kRounds; ++round) {
    soak.round(round, queries);
    if (!soak.isSound()) return false;
    const struct mallinfo2 heap = mallinfo2();
    const device::MemoryUse use = device.memoryUse();
    std::printf("%8lu %12.1f %10.1f %12.1f %12.1f %8ld %6ld\n", round * queries,
                mebibytes(residentBytes()), mebibytes(heap.uordblks + heap.hblkhd),
                mebibytes(use.hostBytes), mebibytes(use.deviceBytes),
                countEntries("/proc/self/task"), countEntries("/proc/self/fd"));
  }
  std::printf("%s\n", soak.describeEndings().c_str());
  return true;
}

}  // namespace kiln::stress
