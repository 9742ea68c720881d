#include "QueryEngine/Execution/Results/Ranges.h"

#include <algorithm>
#include <cmath>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Execution/Memory/Shortage.h"
#include "QueryEngine/Execution/Results/Results.h"
#include "QueryEngine/Storage/BatchSpool.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

double guessRowBytes(const Program& program) {
  constexpr double kComputedTextBytes = 64;
  double bytes = 1;
  for (const ResultColumn& column : program.result.columns) {
    const Facts& facts = column.facts;
    const Int128 longest =
        facts.isCoded() ? facts.dictionary->statistics().maxBytes : facts.range.max;
    bytes += 8;
    if (!facts.type.isString()) continue;
    bytes += longest < INT32_MAX ? static_cast<double>(longest) : kComputedTextBytes;
  }
  return bytes;
}

bool mayRestart(const Program& program) {
  const auto restarts = [](const Step& step) {
    const auto* pipeline = std::get_if<Pipeline>(&step.work);
    return pipeline != nullptr && pipeline->mayRestart;
  };
  // Arrow cannot hold the longest intervals.
  const auto isInterval = [](const auto& column) { return column.facts.type == TypeId::Interval; };
  return std::ranges::any_of(std::span(program.steps).subspan(program.firstRangedStep), restarts) ||
         std::ranges::any_of(program.result.columns, isInterval);
}

/// Each range is sized by what the one before gave. The first is short, so that it comes soon.
class ResultRanges {
 public:
  ResultRanges(const Executable& executable, BoundInputs inputs, const StopToken& stop,
               const RunRequest& request)
      : executable_(executable),
        program_(executable.program()),
        run_(executable, std::move(inputs), stop, request, false),
        frame_(run_.frame()),
        progress_(request.progress),
        streams_(request.streams),
        rowBytes_(guessRowBytes(program_)) {
    for (size_t step = 0; step < program_.firstRangedStep; ++step) {
      run_.runStep(step);
      run_.releaseAfter(step);
    }
    slots_ = frame_.slots();
    if (!request.streams) wantedBytes_ = INFINITY;
    rows_ = frame_[std::get<Pipeline>(program_.steps[program_.firstRangedStep].work).rows];
    if (!program_.keepsEveryRow) yield_ = program_.estimatedRows / static_cast<double>(rows_ + 1);
  }

  bool atEnd() const { return done_ == rows_; }
  uint64_t sourceRows() const { return rows_; }

  /// Has batches, unless it is at the end.
  ResultSet next() {
    for (;;) {
      std::optional<ResultSet> rows = tryRange();
      if (rows && (atEnd() || !rows->batches.empty())) return std::move(*rows);
    }
  }

  /// The same for a reader that was idle, and so has no turn.
  Batches more() {
    if (atEnd()) return {};
    executable_.noteRun(frame_.stop());
    const Admission::Turn turn(budgetOf(executable_.device()).admission(), 0, frame_.stop());
    return next().batches;
  }

 private:
  /// A GPU's link idles between ranges, and a whole result is all kept anyway.
  uint64_t rangeBytes() const {
    const ComputeDevice& device = executable_.device();
    return bytesAtATime(device, worksInHostMemory(device) ? 1 : streams_ ? 2 : 8);
  }

  /// Nothing if it was too long.
  std::optional<ResultSet> tryRange() {
    constexpr uint64_t kLeast = Grain::kAlignment;
    const auto mostBytes = static_cast<double>(rangeBytes());
    const double wanted = std::min(wantedBytes_, mostBytes) / rowBytes_;
    const double guess = std::min(wanted / std::max(yield_, 1e-9), static_cast<double>(longest_));
    const uint64_t length = std::min(
        std::max<uint64_t>(static_cast<uint64_t>(guess) / kLeast, 1) * kLeast, rows_ - done_);
    const auto mostRows = static_cast<uint64_t>(2 * mostBytes / rowBytes_) + 1;

    frame_.slots() = slots_;  // Each sink sizes itself anew.
    try {
      frame_.range = {done_, done_ + length, length > kLeast ? mostRows : UINT64_MAX};
      run_.runStep(program_.firstRangedStep);
      if (const uint64_t tooMany = std::exchange(frame_.range, std::nullopt).value().tooMany) {
        yield_ = static_cast<double>(tooMany) / static_cast<double>(length);
        return std::nullopt;
      }
      for (size_t step = program_.firstRangedStep + 1; step < program_.steps.size(); ++step) {
        run_.runStep(step);
      }
    } catch (const ShortageError&) {
      if (length <= kLeast) throw;
      longest_ = length / 4;
      wasShort_ = true;
      return std::nullopt;
    }

    ResultSet result = run_.finish();
    const auto rows = static_cast<double>(frame_[program_.result.rows]);
    if (rows > 0) rowBytes_ = static_cast<double>(estimateArrowBytes(program_, frame_)) / rows + 1;
    yield_ = std::max(rows, 1.0) / static_cast<double>(length + 1);
    wantedBytes_ = std::min(4 * wantedBytes_, mostBytes);
    if (!wasShort_) longest_ = std::min(8 * longest_, Grain::kMaxLaunchRows);
    done_ += length;
    if (progress_ != nullptr) {
      progress_->sourceRowsDone = done_;
      progress_->sourceRows = rows_;
    }
    return result;
  }

  const Executable& executable_;
  const Program& program_;
  Run run_;
  Frame& frame_;
  RunProgress* const progress_;
  const bool streams_;
  std::vector<uint64_t> slots_;  ///< As the steps that block have left them.
  uint64_t rows_ = 0;
  uint64_t done_ = 0;
  uint64_t longest_ = uint64_t{1} << 24;  ///< A range that gives too many rows is run in vain.
  bool wasShort_ = false;                 ///< Of memory.
  double wantedBytes_ = 4 << 20;
  double rowBytes_;
  double yield_ = 1;  ///< Rows of the result for each of the source.
};

}  // namespace

uint64_t bytesAtATime(const ComputeDevice& device, unsigned times) {
  if (isForced(Forced::ShortRanges)) return 1;
  const uint64_t enough = std::clamp(device.threadPool().threads(), 2U, 8U) * (uint64_t{8} << 20);
  return std::min({times * enough, device.memoryUse().limit / 16,
                   hostBudgetOf(device).use().limit / 16}) +
         1;
}

ResultSet runInRanges(const Executable& executable, BoundInputs inputs, const StopToken& stop,
                      const RunRequest& request) {
  const auto ranges = std::make_shared<ResultRanges>(executable, std::move(inputs), stop, request);
  ResultSet result = ranges->next();
  if (ranges->atEnd()) return result;
  if (!request.streams || mayRestart(executable.program())) {
    const ComputeDevice::MemoryUse host = hostBudgetOf(executable.device()).use();
    const uint64_t room = host.limit - std::min(host.current, host.limit);
    MoreBatches rest = [&] {
      if (ranges->atEnd()) return Batches();
      ResultSet later = ranges->next();
      result.delegated = std::move(later.delegated);
      return std::move(later.batches);
    };
    spoolRest(*arrowSchema(result.fields), rest, result.batches,
              request.streams ? std::min(room, BatchSpool::kBytesInMemory) : room);
    return result;
  }
  if (executable.program().keepsEveryRow) result.totalRows = ranges->sourceRows();
  result.more = [ranges] { return ranges->more(); };
  return result;
}

}  // namespace kiln
