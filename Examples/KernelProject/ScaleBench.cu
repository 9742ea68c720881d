#include <kiln/bench/Benchmark.h>

#include "Scale.cuh"

using namespace kiln::device;

template <typename T>
void scaling(kiln::bench::State& state) {
  const size_t n = state.number("n");
  const unsigned block = state.number("block");
  const Buffer in = Buffer::allocate(state.device(), n * sizeof(T));
  const Buffer out = Buffer::allocate(state.device(), n * sizeof(T));
  in.write(std::vector<T>(n, 1.5));
  const auto run = [&](const Stream&) {
    scale<T>
        <<<(n + block - 1) / block, block>>>(out.devicePointer<T>(), in.devicePointer<T>(), 2, n);
  };
  state.measure(
      {.run = run, .bytes = 2 * in.size(), .flops = n, .outputs = {{out, elementTypeOf<T>()}}});
}
KILN_BENCHMARK_TYPES(scaling, kiln::bench::Types<float, double>)
    .axis("n=1Mi,16Mi")
    .axis("block=256");
