#include "CudaMgr/Bench/Variants.h"

#include <algorithm>
#include <cmath>

#include "Shared/Text.h"

namespace kiln::bench {
namespace {

/// How much slower than the best a variant's fastest sample may be, after one sample, two, and so
/// on.
constexpr double kRaceMargins[] = {1.5, 1.15, 1.1, 1.05, 1.05, 1.05, 1.05};
/// What the clock's steps alone can add.
constexpr double kClockStepsMs = 1e-4;
constexpr size_t kMostFinalists = 4;

double judgedMs(const Measurement& row) { return (row.cold ? row.cold : row.hot)->medianMs; }

}  // namespace

void Harness::Variants::search(Harness& harness, const Benchmark& benchmark, const Search& search) {
  std::vector<std::string> labels;
  std::vector<std::vector<SweepPoint>> groups;
  for (const SweepPoint& point : sweep(benchmark.axes)) {
    SweepPoint others = point;
    std::erase_if(others.values, [&](const auto& value) {
      return std::ranges::count(search.axes, value.first) != 0;
    });
    const size_t group = std::ranges::find(labels, others.label()) - labels.begin();
    if (group == labels.size()) {
      labels.push_back(others.label());
      groups.emplace_back();
    }
    groups[group].push_back(point);
  }
  constexpr size_t kMostCompared = 64;
  if (search.kind == Search::Kind::Compare && groups.front().size() > kMostCompared) {
    throw InputError(concat("At most ", kMostCompared, " variants can be compared, not ",
                            groups.front().size(), "; tune them instead"));
  }
  for (const std::vector<SweepPoint>& points : groups) {
    Variants variants(harness, benchmark, search.tolerance);
    if (search.kind == Search::Kind::Tune) {
      variants.tune(points);
    } else {
      for (Measurement& row : variants.interleave(points)) harness.sampler_->add(std::move(row));
    }
  }
}

Harness::Variants::Variants(Harness& harness, const Benchmark& benchmark, double tolerance)
    : harness_(harness),
      sampler_(*harness.sampler_),
      benchmark_(benchmark),
      tolerance_(tolerance),
      comparer_(harness.device()) {}

void Harness::Variants::tune(const std::vector<SweepPoint>& points) {
  using enum Measurement::Verdict;
  std::vector<Measurement> leaders;  // The fastest first.
  for (const SweepPoint& point : points) {
    const auto enter = [&](const Work& work) {
      Sampler::Subject subject = check(work);
      const std::vector<double> samples =
          race(subject, leaders.empty() ? HUGE_VAL : judgedMs(leaders.front()));
      (sampler_.options.cold ? subject.row.cold : subject.row.hot) = Timing::of(samples);
      subject.row.verdict = Dropped;
      leaders.insert(std::ranges::upper_bound(leaders, judgedMs(subject.row), {}, judgedMs),
                     subject.row);
    };
    withWork(point, enter, true);
    const auto isOut = [&] {
      return judgedMs(leaders.back()) >
             judgedMs(leaders.front()) * *std::rbegin(kRaceMargins) + kClockStepsMs;
    };
    for (; leaders.size() > kMostFinalists || (!leaders.empty() && isOut()); leaders.pop_back())
      sampler_.add(leaders.back());
  }

  std::vector<SweepPoint> finalists;
  for (const Measurement& row : leaders) finalists.push_back(row.parameters);
  std::vector<Measurement> rows = interleave(finalists);
  if (rows.size() == 1) rows.front().ratio = 1;
  std::ranges::stable_sort(rows, std::greater(), &Measurement::ratio);
  for (Measurement& row : rows) {
    row.ratio /= rows.back().ratio;
    row.verdict = &row == &rows.back() ? Best : None;
    sampler_.add(row);
  }
}

std::vector<double> Harness::Variants::race(Sampler::Subject& subject, double bestMs) {
  // The first variant brings the clocks up. A hot batch is sized by a run after the first.
  const bool cold = sampler_.options.cold;
  sampler_.warmUp(subject, bestMs == HUGE_VAL ? sampler_.options.warmUpSeconds : cold ? 0 : 1e-9);
  std::vector<double> samples;
  for (const double margin : kRaceMargins) {
    samples.push_back(sampler_.sampleMs(subject, cold));
    if (std::ranges::min(samples) > bestMs * margin + kClockStepsMs) break;
  }
  return samples;
}

// NOLINTNEXTLINE(misc-no-recursion)
std::vector<Measurement> Harness::Variants::interleave(std::span<const SweepPoint> points,
                                                       std::vector<const Work*> works) {
  if (points.empty()) return works.empty() ? std::vector<Measurement>() : sampler_.measure(works);
  std::optional<std::vector<Measurement>> rows;
  withWork(points.front(), [&](const Work& work) {
    check(work);
    works.push_back(&work);
    rows.emplace();  // A failure from here on is not tried again without this point.
    rows = interleave(points.subspan(1), works);
  });
  return rows ? *rows : interleave(points.subspan(1), works);
}

void Harness::Variants::withWork(const SweepPoint& point, FunctionRef<void(const Work&)> take,
                                 bool mayNotFit) {
  sampler_.notingFailure(benchmark_.name, point, [&] {
    State state(harness_, benchmark_.name, point, take);
    try {
      benchmark_.body(state);
    } catch (const InputError& error) {
      if (!mayNotFit) throw;
      sampler_.add({.name = benchmark_.name,
                    .parameters = point,
                    .error = error.what(),
                    .verdict = Measurement::Verdict::Dropped});
    }
  });
}

Harness::Sampler::Subject Harness::Variants::check(const Work& work) {
  // Variants may share an output, and must not pass by what an earlier one left there.
  for (const device::Elements& output : work.outputs) sampler_.stream.fill(output.buffer, 0xFF);
  Sampler::Subject subject = sampler_.begin(work);
  if (!referenceLabel_) {
    std::vector<device::Buffer> copies;
    for (const device::Elements& output : work.outputs) {
      copy(copies.emplace_back(device::Buffer::allocate(harness_.device(), output.buffer.size())),
           output.buffer);
    }
    reference_ = std::move(copies);
    referenceLabel_ = work.parameters.label();
    return subject;
  }
  const auto sizeOf = [](const device::Elements& output) { return output.buffer.size(); };
  if (!std::ranges::equal(work.outputs, reference_, {}, sizeOf, &device::Buffer::size)) {
    throw ExecutionError(
        concat("Its outputs differ in number or size from those of ", *referenceLabel_));
  }
  for (size_t i = 0; i < reference_.size(); ++i) {
    if (const auto difference = comparer_.compare(work.outputs[i], reference_[i], tolerance_)) {
      throw ExecutionError(concat("Output ", i + 1, " differs from that of ", *referenceLabel_,
                                  ": ", difference->text));
    }
  }
  return subject;
}

}  // namespace kiln::bench
