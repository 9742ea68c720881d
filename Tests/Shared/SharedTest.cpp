#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "Shared/StopToken.h"
#include "Shared/ThreadPool.h"
#include "Shared/Type.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

TEST(ThreadPoolTest, RunsNestedTasksOnceEach) {
  ThreadPool pool(4);
  std::atomic<size_t> total = 0;
  pool.parallelFor(50, [&](size_t i) { pool.parallelFor(20, [&](size_t j) { total += i * j; }); });
  EXPECT_EQ(total, 1225U * 190U);
}

TEST(ThreadPoolTest, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.parallelFor(100, [](size_t) { throw InputError("bad"); }), InputError);
  std::atomic<int> calls = 0;
  pool.parallelFor(7, [&](size_t) { ++calls; });
  EXPECT_EQ(calls, 7);
}

TEST(StopTokenTest, DeadlineRunsCallbacksAndKeepsItsReason) {
  StopToken token;
  std::promise<void> called;
  const StopToken::Callback callback(token, [&] { called.set_value(); });
  token.requestAfter(std::chrono::milliseconds(1));
  called.get_future().wait();
  token.request();
  EXPECT_THROW(token.check(), TimeoutError);
}

TEST(TypeTest, NamesAndRanges) {
  EXPECT_EQ(Type::decimal(15, 2).name(), "DECIMAL(15,2)");
  EXPECT_EQ(toString(Type::decimal(3, 1).range().min), "-999");
  EXPECT_EQ(Type::enumeration({"a", "it's"}).name(), "ENUM('a', 'it''s')");
  EXPECT_EQ(toString(kInt128Min), "-170141183460469231731687303715884105728");
  EXPECT_THROW(Type::decimal(39, 0), InputError);
}

}  // namespace
}  // namespace kiln
