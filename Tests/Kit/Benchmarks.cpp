#include <cstdint>

#include "kiln/bench/Benchmark.h"

namespace {

using kiln::bench::State;
using kiln::bench::Types;
using kiln::device::Buffer;
using kiln::device::Stream;

void filling(State& state) {
  const Buffer data = Buffer::allocate(state.device(), 4096);
  const size_t pieces = state.number("pieces");
  const auto run = [&](const Stream& stream) {
    for (size_t i = 0; i < pieces; ++i)
      stream.fill(data.slice(i * (4096 / pieces), 4096 / pieces), 1);
  };
  state.measure({.run = run, .bytes = data.size(), .flops = 1, .outputs = {{data}}});
}
KILN_BENCHMARK(filling).axis("pieces=1,2");

template <typename From, typename To>
void copying(State& state) {
  const size_t n = state.number("n");
  const Buffer from = Buffer::allocate(state.device(), n);
  const Buffer to = Buffer::allocate(state.device(), n);
  state.measure({.run = [&](const Stream& stream) { stream.copy(to, from); },
                 .items = 10 * sizeof(From) + sizeof(To)});
}
KILN_BENCHMARK_TYPES(copying, Types<float, double>, Types<int8_t, long double>)
    .typeAxes({"From"})
    .axis("n=1Ki");

}  // namespace
