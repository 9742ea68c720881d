#include "Tests/Embedding/Oracle.h"

namespace kiln {

std::string_view functionsBitcode();

namespace {

using namespace dsl;

constexpr std::string_view kScale = R"(
  declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  define internal i32 @position() {
    %x = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
    %y = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
    %width = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
    %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
    %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
    %row = mul i32 %y, %width
    %block = add i32 %row, %x
    %first = mul i32 %block, %size
    %i = add i32 %first, %thread
    ret i32 %i
  }
  define void @scale(i8 %factor, ptr %values, i32 %offset) {
    %i = call i32 @position()
    %at = getelementptr i32, ptr %values, i32 %i
    %old = load i32, ptr %at
    %wide = sext i8 %factor to i32
    %scaled = mul i32 %old, %wide
    %new = add i32 %scaled, %offset
    store i32 %new, ptr %at
    ret void
  })";

constexpr std::string_view kPtx = R"(
  .version 7.0
  .target sm_75
  .address_size 64
  .visible .entry answer(.param .u64 out) {
    .reg .b64 %rd;
    ld.param.u64 %rd, [out];
    st.u32 [%rd], 42;
    ret;
  })";

class ForeignCodeTest : public OracleFixture {
 protected:
  BitcodeFunction registered(std::string name, std::vector<std::string> parameters,
                             std::string result, std::string_view code = functionsBitcode()) const {
    BitcodeFunction function{std::move(name), std::string(code), std::move(parameters),
                             std::move(result)};
    runtime().registerFunction(function);
    return function;
  }
};

TEST_P(ForeignCodeTest, ClangsBitcodeRunsInPipelines) {
  const auto hypotenuse = registered("hypotenuse", {"DOUBLE", "DOUBLE"}, "DOUBLE");
  const auto isPrime = registered("isPrime", {"BIGINT"}, "BOOLEAN");
  const auto byteSum = registered("byteSum", {"VARCHAR", "BOOLEAN"}, "UTINYINT");
  const auto negated = registered("negated", {"TINYINT"}, "TINYINT");
  expectSame(
      items()
          .filter(call(isPrime, {col("id")}))
          .select({call("round", {call(hypotenuse, {col("kind"), 4}), 6}),
                   call(hypotenuse, {3, 4}) > 4.9, call(byteSum, {col("label"), col("flag")}),
                   call(negated, {col("tiny")})}),
      "SELECT round(sqrt(kind * kind + 16), 6), true, (flag::INT + MAP {'1': 49, 'two': 90, "
      "'zwölf': 60, '40': 100}[label])::UTINYINT, -tiny "
      "FROM items WHERE id IN (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)");
}

TEST_P(ForeignCodeTest, AReplacedFunctionReachesPreparedPlans) {
  const auto constant = [&](const std::string& value) {
    return registered("f", {"BIGINT"}, "DECIMAL(10,1)",
                      "define i64 @f(i64) { ret i64 " + value + " }");
  };
  const PreparedPlan plan =
      runtime().prepare(kinds().limit(1).select({call(constant("15"), {col("kind")})}));
  EXPECT_THAT(textOf(plan.run()), testing::ElementsAre("1.5"));
  constant("-25");
  EXPECT_THAT(textOf(plan.run()), testing::ElementsAre("-2.5"));
  constant("10000000000");
  EXPECT_ERROR(plan.run(), ExecutionError, "f gave a value beyond DECIMAL(10,1)");
}

TEST_P(ForeignCodeTest, BadFunctionsAreRefusedWhenRegistered) {
  EXPECT_ERROR(registered("f", {"INT"}, "INT", "define i32 @f("), InputError, "cannot be read");
  EXPECT_ERROR(registered("isPrime", {"BIGINT"}, "BOOLEAN", functionsBitcode().substr(0, 400)),
               InputError, "cannot be read");
  EXPECT_ERROR(registered("absent", {"INT"}, "INT"), InputError, "no function of that name");
  EXPECT_ERROR(registered("isPrime", {"INT"}, "BOOLEAN"), InputError,
               "`i1 (i64)`, but its SQL types need `i1 (i32)`");
  EXPECT_ERROR(registered("isPrime", {"BIGINT"}, "HUGEINT"), UnsupportedError,
               "cannot return a HUGEINT");
  EXPECT_ERROR(registered("isPrime", {"BIGINT"}, "VARCHAR"), InputError, "need `i32 (i64, ptr)`");
  EXPECT_ERROR(
      registered("f", {"INT"}, "INT",
                 "declare i32 @rand() define i32 @f(i32) { %r = call i32 @rand() ret i32 %r }"),
      UnsupportedError, "rand");
  EXPECT_ERROR(
      registered(
          "f", {"INT"}, "INT",
          "declare void @llvm.trap() define i32 @f(i32) { call void @llvm.trap() ret i32 0 }"),
      UnsupportedError, "llvm.trap");
  const QueryPlan plan = kinds().select({call(BitcodeFunction{"f", "", {"INT"}, "INT"}, {1})});
  EXPECT_ERROR(runtime().prepare(plan), InputError,
               "No function f(INTEGER) -> INTEGER is registered");
}

TEST_P(ForeignCodeTest, IrBecomesACachedKernel) {
  const auto kernel = runtime().kernelFromIr(kScale, "scale");
  EXPECT_EQ(runtime().kernelFromIr(std::string(kScale), "scale"), kernel);
  const device::Buffer values = device::bufferOf(runtime().device(), device::countFrom(0, 6));
  kernel->launch({.grid = {3, 2}, .block = {1}}, {int8_t{-2}, values, 100});
  EXPECT_THAT(values.read<int>(), testing::ElementsAre(100, 98, 96, 94, 92, 90));

  EXPECT_ERROR(kernel->launch({}, {values}), InputError, "takes 3 arguments");
  EXPECT_ERROR(runtime().kernelFromIr(kScale, "position"), InputError, "must return void");
  EXPECT_ERROR(runtime().kernelFromIr("nonsense", "scale"), InputError, "in line 1");
}

TEST_P(ForeignCodeTest, PtxBecomesACachedKernelOnAGpu) {
  if (!onGpu()) {
    EXPECT_ERROR(runtime().kernelFromPtx(kPtx, "answer"), UnsupportedError, "cannot run PTX");
    return;
  }
  const auto kernel = runtime().kernelFromPtx(kPtx, "answer");
  EXPECT_EQ(runtime().kernelFromPtx(kPtx, "answer"), kernel);
  const device::Buffer out = device::bufferOf(runtime().device(), {0});
  kernel->launch({.grid = {1}, .block = {1}}, {out});
  EXPECT_THAT(out.read<int>(), testing::ElementsAre(42));
  EXPECT_THROW(runtime().kernelFromPtx(kPtx.substr(0, 120), "answer"), InputError);
}

ON_BOTH_TARGETS(ForeignCodeTest);

}  // namespace
}  // namespace kiln
