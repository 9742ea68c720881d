// What kiln/bench.py builds on.

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "Python/Native/Binding.h"
#include "kiln/bench/Harness.h"

namespace kiln::python {
namespace {

using AnyArray = nb::ndarray<nb::any_contig>;

device::ElementType elementTypeOf(nb::dlpack::dtype type) {
  using enum device::ElementType;
  using Code = nb::dlpack::dtype_code;
  constexpr uint8_t kE4m3 = 10;  // As DLPack numbers them.
  constexpr uint8_t kE5m2 = 12;
  const auto is = [&](Code code) { return type.code == static_cast<uint8_t>(code); };
  if (is(Code::Bfloat)) return BF16;
  if (is(Code::Float)) return type.bits == 16 ? F16 : type.bits == 32 ? F32 : F64;
  if (is(Code::Complex)) return type.bits == 32 ? F16 : type.bits == 64 ? F32 : F64;
  if (type.code == kE4m3 || type.code == kE5m2) return type.code == kE4m3 ? E4M3 : E5M2;
  if (is(Code::Int))
    return type.bits == 8 ? I8 : type.bits == 16 ? I16 : type.bits == 32 ? I32 : I64;
  return type.bits == 16 ? U16 : type.bits == 32 ? U32 : type.bits == 64 ? U64 : U8;
}

/// Calls a Python function of no arguments, which must outlive the result, from any state of the
/// GIL.
bench::Work::Step stepOf(nb::handle function) {
  if (function.is_none()) return {};
  return [function](const device::Stream&) {
    const nb::gil_scoped_acquire locked;
    function();
  };
}

void measureWork(bench::State& state, nb::handle run, nb::handle reset, uint64_t bytes,
                 uint64_t items, uint64_t flops, const std::vector<AnyArray>& outputs) {
  bench::Work work{
      .run = stepOf(run), .reset = stepOf(reset), .bytes = bytes, .items = items, .flops = flops};
  for (const AnyArray& output : outputs) {
    const bool isOnHost = output.device_type() == nb::device::cpu::value;
    if (isOnHost != (state.device().info().kind == device::DeviceKind::Cpu)) {
      throw InputError("An output is not in the memory of " + state.device().label());
    }
    work.outputs.push_back({device::Buffer::view(state.device(), output.data(), output.nbytes()),
                            elementTypeOf(output.dtype())});
  }
  const nb::gil_scoped_release unlocked;
  state.measure(std::move(work));
}

using Axes = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// @param body  Gets a state and its point. Where it returns a text, that is the point's error.
void runBenchmark(bench::Harness& harness, const std::string& name, const Axes& axes,
                  nb::handle body, const std::vector<std::string>& variants, bool tunes,
                  double tolerance) {
  bench::Benchmark benchmark{name};
  for (const auto& [axis, values] : axes) benchmark.axes.push_back({axis, values});
  benchmark.body = [body](bench::State& state) {
    const nb::gil_scoped_acquire locked;
    const nb::object error = body(nb::cast(&state, nb::rv_policy::reference), state.point().values);
    if (!error.is_none()) throw ExecutionError(nb::cast<std::string>(error));
  };
  const nb::gil_scoped_release unlocked;
  harness.run(benchmark, {tunes ? bench::Search::Kind::Tune : bench::Search::Kind::Compare,
                          variants, tolerance});
}

bench::Harness makeHarness(const std::string& target, uintptr_t stream,
                           const bench::TimingOptions& options) {
  const auto device = device::Device::forTarget(target);
  return bench::Harness(stream == 0
                            ? device.ambientStream()
                            : device::Stream::borrow(device, reinterpret_cast<void*>(stream)),
                        options);
}

}  // namespace

void bindBench(nb::module_& module) {
  using bench::Harness;
  using bench::TimingOptions;
  nb::class_<TimingOptions>(module, "TimingOptions")
      .def(nb::init<>())
      .def_rw("cold", &TimingOptions::cold)
      .def_rw("hot", &TimingOptions::hot)
      .def_rw("warm_up", &TimingOptions::warmUpSeconds)
      .def_rw("min_samples", &TimingOptions::minSamples)
      .def_rw("max_samples", &TimingOptions::maxSamples)
      .def_rw("max_noise", &TimingOptions::maxNoise)
      .def_rw("max_time", &TimingOptions::maxSeconds)
      .def_rw("timeout", &TimingOptions::watchdogSeconds)
      .def_rw("counters", &TimingOptions::counters)
      .def_rw("profile", &TimingOptions::profile);
  nb::class_<bench::State>(module, "BenchState")
      .def("measure", measureWork, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().noconvert());
  nb::class_<Harness>(module, "Harness")
      .def(nb::new_(&makeHarness))
      .def("run", runBenchmark)
      .def("table", [](const Harness& harness) { return harness.report().table(); })
      .def("json", [](const Harness& harness) { return harness.report().json(); })
      .def("csv", [](const Harness& harness) { return harness.report().csv(); })
      .def("svg", [](const Harness& harness) { return harness.report().svg(); })
      .def("roofline", [](const Harness& harness) { return harness.report().roofline(); });
  module.def("axis_values",
             [](const std::string& list) { return bench::Axis::parse("axis=" + list).values; });
  module.def("work_out", [](const std::string& text) { return bench::SweepPoint().number(text); });
}

}  // namespace kiln::python
