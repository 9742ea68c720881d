#include <atomic>
#include <cstdlib>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Storage/BatchSpool.h"
#include "Shared/Forced.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

/// Refuses one allocation, or all from one on.
struct FaultyAllocator final : Allocator {
  void* allocate(size_t bytes, void*) override {
    const uint64_t number = ++calls;
    if (number >= failFrom && number <= failTo) return nullptr;
    liveBytes += bytes;
    return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  }
  void deallocate(void* pointer, size_t bytes, void*) noexcept override {
    liveBytes -= bytes;
    std::free(pointer);
  }

  std::atomic<uint64_t> calls = 0;
  std::atomic<uint64_t> liveBytes = 0;
  uint64_t failFrom = 0;
  uint64_t failTo = 0;
};

constexpr const char* kTable =
    "CREATE TABLE t AS SELECT i, hash(i) AS h, 's' || i % 50 AS s FROM range(8000) r(i)";

class AllocationFaultTest : public SessionFixture, public testing::WithParamInterface<const char*> {
 protected:
  ~AllocationFaultTest() override { force(""); }

  std::string textOf(ResultSet rows) {
    spoolRest(*arrowSchema(rows.fields), rows.more, rows.batches);
    Result result{.schema = arrowSchema(rows.fields), .batches = std::move(rows.batches)};
    result.typeNames.resize(rows.fields.size());
    return text(std::move(result));
  }
};

TEST_P(AllocationFaultTest, EachGivesATypedErrorOrTheRightRowsAndLeavesNothing) {
  force("short_ranges low_estimates");
  run(kTable);
  const std::string expected = duckDb(GetParam());
  const StopToken never;
  Frontend frontend("", 1);
  frontend.run(Statement(kTable), never);
  const auto allocator = std::make_shared<FaultyAllocator>();
  const auto pool = std::make_shared<ThreadPool>(2);
  const auto toolchain = std::make_shared<Toolchain>(
      openDevice(findTarget("cpu", pool), pool, 0, {.allocator = allocator}));
  BoundQuery bound = frontend.bind(Statement(GetParam()), never);
  const auto query =
      prepareQuery({std::move(bound.plan), std::move(bound.tables)}, toolchain, never);

  ASSERT_EQ(textOf(query->run(never, {.streams = true})), expected);
  const uint64_t idleBytes = allocator->liveBytes;
  const uint64_t calls = allocator->calls;
  uint64_t errors = 0;
  for (uint64_t failing = 1; failing <= calls; ++failing) {
    for (const uint64_t last : {failing, UINT64_MAX}) {
      SCOPED_TRACE(concat("allocations ", failing, " to ", last, " fail"));
      allocator->calls = 0;
      allocator->failFrom = failing;
      allocator->failTo = last;
      try {
        ASSERT_EQ(textOf(query->run(never, {.streams = true})), expected);
      } catch (const OutOfMemoryError&) {
        ++errors;
      }
      ASSERT_EQ(allocator->liveBytes, idleBytes);
      allocator->failTo = 0;
      ASSERT_EQ(textOf(query->run(never, {.streams = true})), expected);
    }
  }
  EXPECT_GT(errors, 0U);
}

INSTANTIATE_TEST_SUITE_P(
    Queries, AllocationFaultTest,
    testing::Values(
        "SELECT a.s || 'x', count(DISTINCT b.h) FROM t a JOIN t b "
        "ON a.h = b.h GROUP BY 1 ORDER BY 1",
        "SELECT max(r), median(i) FROM (SELECT i, sum(i) OVER "
        "(PARTITION BY s ORDER BY h) AS r FROM t)",
        "SELECT i, s || h FROM t WHERE h % 3 = 0",
        "SELECT s || i AS v FROM t ORDER BY v DESC LIMIT 3",
        "SELECT count(*), sum(b.i) FROM t a JOIN t b ON a.i BETWEEN b.i AND b.i + b.i % 3"));

}  // namespace
}  // namespace kiln
