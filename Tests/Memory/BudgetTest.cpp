#include <cstdlib>
#include <cstring>
#include <future>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Storage/TableBuilder.h"
#include "Tests/Device/Fixtures.h"

namespace kiln {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

/// 2^17 BIGINTs that take 8 bytes each.
std::vector<Scalar> wideValues(int64_t first) {
  std::vector<Scalar> values;
  for (int64_t i = 0; i < 1 << 17; ++i) values.emplace_back(Int128{first + i * i * i});
  return values;
}

class Budgets : public device::TargetFixture {
 protected:
  static std::shared_ptr<ComputeDevice> open(uint64_t limit) {
    return openDevice(onGpu() ? TargetKind::Cuda : TargetKind::Cpu, 0,
                      std::make_shared<ThreadPool>(2), limit);
  }
  StopToken stop;
};

TEST_P(Budgets, TheLeastRecentlyUsedColumnGoesFirstButNeverOneInUse) {
  const auto device = open(3 * kMiB + kMiB / 2);
  std::vector<ColumnPtr> columns;
  for (int i = 0; i < 4; ++i) columns.push_back(makeColumn(TypeId::Int64, wideValues(i)));
  const ColumnArrays held = columns[0]->arraysOn(*device, stop);
  for (const int i : {1, 2, 1, 3}) columns[i]->arraysOn(*device, stop);
  EXPECT_TRUE(columns[0]->findOn(*device));
  EXPECT_TRUE(columns[1]->findOn(*device));
  EXPECT_FALSE(columns[2]->findOn(*device));

  const auto queue = device->makeQueue(stop);
  EXPECT_EQ(queue->allocate(2 * kMiB).bytes, 2 * kMiB);
  EXPECT_FALSE(columns[3]->findOn(*device));
  EXPECT_ERROR(queue->allocate(3 * kMiB), OutOfMemoryError, "3.0 MiB more needed");
  EXPECT_LE(device->memoryUse().peak, device->memoryUse().limit);
}

TEST_P(Budgets, AColumnStreamsFromItsFile) {
  const auto device = open(kMiB / 2);
  const ColumnPtr values = makeColumn(TypeId::Int64, wideValues(0));
  const auto query = [](TablePtr table, bool sum) {
    QueryInput input{.tables = {std::move(table)}};
    Plan& plan = input.plan;
    ColumnId column = plan.addColumn("x", TypeId::Int64);
    plan.root = makeNode(Scan{0, {{0, column}}});
    if (sum) {
      const ExprPtr x = plan.ref(column);
      column = plan.addColumn("sum", TypeId::Int128);
      plan.root = makeNode(Aggregate{.functions = {{column, "sum", {x}}}}, std::move(plan.root));
    }
    plan.outputs = {{"x", column}};
    return input;
  };
  const auto toolchain = std::make_shared<Toolchain>(device);
  const std::vector<Field> fields{{"x", TypeId::Int64}};
  const auto source = std::make_shared<Table>("t", fields, values->rows(), std::vector{values});

  const auto tinyHost = openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1), kMiB / 4);
  TableBuilder builder(fields, *tinyHost, stop);
  builder.add(prepareQuery(query(source, false), toolchain, stop)->run(stop).batches);
  const TablePtr inFile = builder.finish("t");
  ASSERT_EQ(HostArray::hold(inFile->column(0)->hostArrays().values.owner), nullptr);

  const ResultSet total = prepareQuery(query(inFile, true), toolchain, stop)->run(stop);
  Int128 sum = 0;
  std::memcpy(&sum, total.batches.at(0)->children[0]->buffers[1], sizeof sum);
  const Int128 triangle = Int128{values->rows()} * (values->rows() - 1) / 2;
  EXPECT_TRUE(sum == triangle * triangle);
}

ON_BOTH_TARGETS(Budgets);

TEST(HostArrays, MoveToAFileAtTheSameAddress) {
  const auto budget = std::make_shared<MemoryBudget>("the host", kMiB + kMiB / 2);
  const auto filled = [&](char byte) {
    const DeviceMemory array = HostArray::allocate(kMiB, budget.get());
    std::memset(array.owner.get(), byte, array.bytes);
    return array.owner;
  };
  const auto first = filled('a');
  const auto second = filled('b');
  EXPECT_EQ(HostArray::hold(second), nullptr) << "An array that is being written stays.";
  HostArray::of(first)->seal();
  auto held = HostArray::hold(first);
  EXPECT_EQ(HostArray::hold(filled('c')), nullptr);
  held.reset();
  EXPECT_NE(HostArray::hold(filled('d')), nullptr);
  EXPECT_EQ(HostArray::hold(first), nullptr);

  HostArray::of(first)->dropPages(first.get(), kMiB);
  EXPECT_TRUE(std::string_view(static_cast<char*>(first.get()), kMiB) == std::string(kMiB, 'a'));
  EXPECT_TRUE(std::string_view(static_cast<char*>(second.get()), kMiB) == std::string(kMiB, 'b'));
  EXPECT_EQ(budget->use().current, 0U);
}

TEST(HostArrays, SayWhenTheDiskHasNoRoomEither) {
  EXPECT_ERROR(HostArray::allocate(size_t{1} << 55, nullptr), OutOfMemoryError, "TMPDIR");
}

TEST(Admission, WorkWaitsItsTurnAndCanBeStopped) {
  Admission admission(100);
  const StopToken never;
  std::optional<Admission::Turn> running;
  running.emplace(admission, 60, never);
  {
    const Admission::Turn beside(admission, 40, never);
  }

  std::vector<uint64_t> order;
  const auto join = [&](uint64_t bytes, const StopToken& stop) {
    const size_t before = admission.waiting();
    auto work = std::async(std::launch::async, [&, bytes] {
      const Admission::Turn turn(admission, bytes, stop);
      order.push_back(bytes);
    });
    while (admission.waiting() == before) std::this_thread::yield();
    return work;
  };
  StopToken impatient;
  auto stopped = join(50, impatient);
  auto large = join(1000, never);
  auto small = join(10, never);  // It would fit, but must not overtake.
  impatient.request();
  EXPECT_THROW(stopped.get(), InterruptedError);
  running.reset();
  large.get();
  small.get();
  EXPECT_THAT(order, testing::ElementsAre(1000, 10));
}

}  // namespace
}  // namespace kiln
