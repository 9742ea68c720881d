#include "QueryEngine/Execution/Run.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <cstddef>
#include <mutex>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Device/LaunchLimit.h"
#include "QueryEngine/Execution/Memory/ChunkStream.h"
#include "QueryEngine/Execution/Memory/Shortage.h"
#include "QueryEngine/Execution/Parameters.h"
#include "QueryEngine/Execution/Results/Failures.h"
#include "QueryEngine/Execution/Results/Results.h"
#include "Shared/Log.h"
#include "Shared/Stopwatch.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// The rows that a pipeline with a quota looks at first.
constexpr uint64_t kFirstQuotaRows = 16 * Grain::kAlignment;

/// How many rows each launch of a pipeline takes. Estimates can be far out, so quick code takes
/// growing ranges and is timed; if it has long to go, tuned code takes over between two of them.
class Pace {
 public:
  Pace(const Pipeline& pipeline, TieredKernel& kernel, uint64_t maxRows)
      : kernel_(kernel), maxRows_(maxRows), rows_(maxRows) {
    if (kernel.isQuick()) {
      quickWatch_.emplace();
      rows_ = std::min(Grain::kAlignment, maxRows);
    }
    if (pipeline.satisfied) rows_ = kFirstQuotaRows;
  }

  uint64_t rows() const { return rows_; }

  void advance(uint64_t rowsDone, uint64_t rowsLeft) {
    constexpr double kLeastSampleMs = 3;  // Less may be only the first touch of its memory.
    constexpr double kMsThatRepayTuning = 40;
    const double ms = quickWatch_ && kernel_.isQuick() ? quickWatch_->elapsedMs() : 0;
    if (ms >= kLeastSampleMs &&
        ms * static_cast<double>(rowsLeft) >= kMsThatRepayTuning * static_cast<double>(rowsDone)) {
      kernel_.tuneSoon();
    } else {
      rows_ = std::min(rows_ * 8, maxRows_);
    }
  }

 private:
  TieredKernel& kernel_;
  uint64_t maxRows_;
  uint64_t rows_;
  std::optional<Stopwatch> quickWatch_;
};

/// Takes nothing if the samples would be much of the rows [first, end).
void forEachSample(uint64_t first, uint64_t end, uint64_t leastRows,
                   FunctionRef<void(uint64_t begin, uint64_t count)> take) {
  constexpr uint64_t kMostSamples = 16;  // Each takes a launch.
  const uint64_t length = std::max(leastRows, 2 * Grain::kAlignment);
  const uint64_t count = std::min(kMostSamples, (std::max(end, first) - first) / length / 8);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t last = end - (end - first) / count * i;
    const uint64_t begin = (last - length) / Grain::kAlignment * Grain::kAlignment;
    take(begin, last - begin);
  }
}

}  // namespace

Run::Run(const Executable& executable, BoundInputs inputs, const StopToken& stop,
         RunRequest request, bool profiling)
    : executable_(executable),
      program_(executable.program()),
      inputs_(std::move(inputs)),
      queue_(executable.device().makeQueue(stop)),
      frame_(executable.device(), *queue_, stop, inputs_.slots),
      request_(std::move(request)),
      profiling_(profiling) {
  static std::once_flag once;  // NVTX sets itself up in its first call, which other calls race.
  std::call_once(once, nvtxInitialize, nullptr);
  executable.noteRun(stop);
  setParameters(program_, request_.parameters, frame_);
  if (request_.progress != nullptr) request_.progress->steps += program_.steps.size() + 1;
}

// NOLINTNEXTLINE(misc-no-recursion): loops nest.
StepProfile Run::runStep(size_t index) {
  frame_.stop().check();
  step_ = index;
  const Step& step = program_.steps[index];
  // Names the step in NVIDIA's profilers, for a few nanoseconds when none is attached.
  const boost::scope::scope_exit range([] { nvtxRangePop(); }, !step.description.empty());
  if (range.active()) nvtxRangePushA(step.description.front().c_str());
  StepProfile profile;
  sayingWhatIsShort(index, [&] {
    if (const auto* pipeline = std::get_if<Pipeline>(&step.work)) {
      TieredKernel& kernel = executable_.tiers(index);
      if (profiling_) kernel.tune(frame_.stop());  // Its times are to be a hot run's.
      while (!attempt(*pipeline, kernel, profile) && !(frame_.range && frame_.range->tooMany > 0)) {
        frame_.stop().check();
      }
    } else {
      const auto& work = std::get<HostWork>(step.work);
      if (work.readsDevice) settle();
      profile.kernelMs = timedKernels([&] { work.run(frame_); });
    }
  });
  while (step.loop && frame_[step.loop->goesOn] != 0) {
    if (request_.progress != nullptr) request_.progress->steps += index - step.loop->first;
    for (size_t again = step.loop->first; again < index; ++again)
      profile.kernelMs += runStep(again).kernelMs;
  }
  if (request_.progress != nullptr) ++request_.progress->stepsDone;
  return profile;
}

void Run::releaseAfter(size_t index) {
  for (const Slot slot : executable_.expiring(index)) frame_.release(slot);
}

ResultSet Run::finish() {
  settle();
  // Until here steps may only have been queued, so this wait counts as one more.
  if (request_.progress != nullptr) ++request_.progress->stepsDone;
  ResultSet result;
  if (request_.onDevice) {
    sayingWhatIsShort(program_.steps.size() - 1, [&] { result = leaveResult(program_, frame_); });
  } else {
    result = fetchResult(program_, frame_, request_.inFiles);
  }
  for (const ExprPtr& call : frame_.delegated)
    result.delegated.push_back(executable_.textOf(*call) + ", for some rare values");
  executable_.setWorkingBytes(workingMemoryOf(*queue_).peak);
  return result;
}

void Run::sayingWhatIsShort(size_t step, FunctionRef<void()> work) {
  try {
    work();
  } catch (const OutOfMemoryError& error) {
    throw shortageAt(step, error, program_, frame_);
  }
}

double Run::timed(FunctionRef<void()> work) {
  if (profiling_) queue_->startClock();
  work();
  return profiling_ ? queue_->stopClockMs() : 0;
}

double Run::timedKernels(FunctionRef<void()> work) {
  return request_.timer ? request_.timer(*queue_, step_, work) : timed(work);
}

bool Run::attempt(const Pipeline& pipeline, TieredKernel& kernel, StepProfile& profile) {
  ++profile.attempts;
  profile.setUpMs += timed([&] {
    for (const auto& start : pipeline.start) start(frame_);
  });
  const size_t firstCounter = takeCounters(pipeline.counters);
  const Counters counters = std::span(control_.counters).subspan(firstCounter, pipeline.counters);
  profile.kernelMs += timedKernels([&] { launchAll(pipeline, kernel, firstCounter, profile); });
  if (pipeline.finish.empty() && !profiling_) return true;

  settle();
  profile.rowsOut = counters[0];
  bool complete = true;
  for (const auto& finish : pipeline.finish) complete = finish(frame_, counters) && complete;
  if (control_.status != ControlBlock::kRunning) {
    queue_->fill(queue_->controlAddress() + offsetof(ControlBlock, status), 0, sizeof(uint32_t));
    control_.status = ControlBlock::kRunning;
  }
  return complete;
}

void Run::launchAll(const Pipeline& pipeline, TieredKernel& kernel, size_t firstCounter,
                    StepProfile& profile) {
  const uint64_t maxGroups = kernel.code().resources().maxGroups;
  const uint64_t maxRows =
      std::min(Grain::kMaxLaunchRows, maxGroups * pipeline.grain.maxRowsPerGroup);
  const Counters counters = std::span(control_.counters).subspan(firstCounter, pipeline.counters);
  const auto chunks = ChunkStream::open(pipeline, inputs_, frame_, maxRows);
  const auto launch = [&](uint64_t begin, uint64_t count) {
    const auto groups = static_cast<unsigned>(
        std::min(maxGroups, (count - 1) / pipeline.grain.minRowsPerGroup + 1));
    arguments_[kBeginWord] = begin;
    arguments_[kEndWord] = begin + count;
    queue_->launch(kernel.code(), groups, arguments_);
    pending_ = true;
    if (request_.progress != nullptr) request_.progress->rows += count;
    profile.groups = std::max(profile.groups, groups);
  };
  Pace pace(pipeline, kernel, maxRows);
  TimedRows timedRows(executable_.device(), pipeline.grain.quickRows, Grain::kAlignment);
  if (chunks) profile.streamedBytes += chunks->fetch(0);
  // Chunks that are streamed to the device follow one another from row 0.
  const Frame::Range range = frame_.range.value_or(Frame::Range{0, frame_[pipeline.rows]});
  const RowSpanToScan always = chunks ? RowSpanToScan() : pipeline.span;
  const RowSpanToScan now =
      chunks || !pipeline.spanOfRun ? RowSpanToScan() : pipeline.spanOfRun(frame_);
  const uint64_t first = std::max({range.begin, always.first, now.first});
  const uint64_t rows = std::min({range.end, always.end, now.end});
  if (const uint64_t least = pipeline.samples ? frame_[*pipeline.samples] : 0; least > 0) {
    if (chunks) return;  // They come only in order.
    setArguments(pipeline, firstCounter);
    return forEachSample(first, rows, std::min(least, maxRows / 2), launch);
  }
  profile.rowsIn = 0;
  for (uint64_t begin = first; begin < rows; begin = first + profile.rowsIn) {
    frame_.stop().check();
    if (chunks) chunks->expose();
    if (chunks || begin == first) setArguments(pipeline, firstCounter);
    const uint64_t count =
        std::min(rows - begin, chunks ? chunks->chunkRows() : timedRows.atMost(pace.rows()));
    timedRows.time(count, [&] { launch(begin, count); });
    profile.rowsIn += count;
    pace.advance(profile.rowsIn, rows - begin - count);

    if (chunks && profile.rowsIn < rows) profile.streamedBytes += chunks->fetch(profile.rowsIn);
    if (!inputs_.inPlace.empty()) HostArray::dropPagesIfDue();
    if (!chunks && !pipeline.satisfied && rows - begin <= 4 * maxRows) continue;
    settle();
    if (control_.status != ControlBlock::kRunning) return;
    if (pipeline.satisfied && pipeline.satisfied(counters)) return;
  }
}

size_t Run::takeCounters(size_t count) {
  if (nextCounter_ + count > ControlBlock::kCounters) {
    queue_->fill(queue_->controlAddress() + offsetof(ControlBlock, counters), 0,
                 sizeof(control_.counters));
    std::fill(std::begin(control_.counters), std::end(control_.counters), 0);
    nextCounter_ = 0;
  }
  return std::exchange(nextCounter_, nextCounter_ + count);
}

void Run::setArguments(const Pipeline& pipeline, size_t firstCounter) {
  arguments_.assign(kFirstSlotWord, 0);
  arguments_[kControlWord] = queue_->controlAddress();
  arguments_[kCountersWord] =
      queue_->controlAddress() + offsetof(ControlBlock, counters) + firstCounter * sizeof(uint64_t);
  arguments_[kProfilingWord] = profiling_ ? 1 : 0;
  for (const Slot slot : pipeline.arguments) arguments_.push_back(frame_[slot]);
  if (arguments_.size() <= kMaxArgumentWords) return;

  const size_t bytes = (arguments_.size() - kMaxArgumentWords) * sizeof(uint64_t);
  spilled_ = queue_->allocate(bytes);
  queue_->upload(spilled_.address(), &arguments_[kMaxArgumentWords], bytes);
  arguments_[kSpillWord] = spilled_.address();
  arguments_.resize(kMaxArgumentWords);
}

void Run::settle() {
  if (!std::exchange(pending_, false)) return;
  control_ = queue_->readControl();
  frame_.stop().check();
  KILN_CHECK(control_.status != ControlBlock::kStopped);
  if (control_.status >= ControlBlock::kFirstError) {
    const Failure& failure = program_.failures.at(control_.status - ControlBlock::kFirstError);
    if (failure.kind == Failure::Kind::SumInDoubt) throw SumInDoubtError(FloatSums::Wide);
    if (failure.kind == Failure::Kind::SumOffScale) throw SumInDoubtError(FloatSums::Bounded);
    if (failure.kind == Failure::Kind::Error)
      throw ExecutionError(describeFailure(failure, control_, *queue_, executable_.query().plan));
    if (failure.call) throw LackingCall(notSupported(failure.message), *failure.call);
    throw notSupported(failure.message);
  }
}

ResultSet runProgram(const Executable& executable, BoundInputs inputs, const StopToken& stop,
                     const RunRequest& request, std::vector<StepProfile>* profile) {
  Run run(executable, std::move(inputs), stop, request, profile != nullptr);
  for (size_t step = 0; step < executable.program().steps.size(); ++step) {
    const StepProfile outcome = run.runStep(step);
    run.releaseAfter(step);
    if (profile != nullptr) profile->push_back(outcome);
  }
  return run.finish();
}

}  // namespace kiln
