#pragma once

#include "CudaMgr/Bench/Sampler.h"

namespace kiln::bench {

/// Carries out a `Search` among the points that differ only in its axes.
class Harness::Variants {
 public:
  static void search(Harness& harness, const Benchmark& benchmark, const Search& search);

 private:
  Variants(Harness& harness, const Benchmark& benchmark, double tolerance);

  void tune(const std::vector<SweepPoint>& points);
  /// Takes samples only for as long as the work may yet be faster than `bestMs`.
  std::vector<double> race(Sampler::Subject& subject, double bestMs);

  /// Times them together. A point's work lives only while its body runs, so each body is called
  /// from within that of the point before.
  std::vector<Measurement> interleave(std::span<const SweepPoint> points,
                                      std::vector<const Work*> works = {});

  /// Calls `take` with the point's work, unless that fails or is left out.
  /// @param mayNotFit  A variant that does not compile or launch is only dropped.
  void withWork(const SweepPoint& point, FunctionRef<void(const Work&)> take,
                bool mayNotFit = false);
  /// Runs the work once, and holds its outputs against those of the first.
  /// @throws ExecutionError  They differ.
  Sampler::Subject check(const Work& work);

  Harness& harness_;
  Sampler& sampler_;
  const Benchmark& benchmark_;
  const double tolerance_;
  device::Comparer comparer_;
  std::optional<std::string> referenceLabel_;
  std::vector<device::Buffer> reference_;
};

}  // namespace kiln::bench
