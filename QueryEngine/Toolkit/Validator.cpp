#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "CudaMgr/Sizes.h"
#include "QueryEngine/Toolkit/Lifetimes.h"
#include "QueryEngine/Toolkit/PatternKernels.h"

namespace kiln::device {
namespace {

/// What one launch in the background checks at most, unless a chunk is longer.
constexpr size_t kBytesPerLaunch = 256 * kMiB;

void addFinding(ValidationReport& report, const PatternFinding& finding, const DataPattern& pattern,
                uint64_t generation) {
  report.errors += finding.errors;
  if (finding.errors != 0 && !report.firstMismatch) {
    report.firstMismatch = finding.mismatch(pattern, generation);
  }
}

/// Follows the ready markers of one buffer.
class MarkerFollower {
 public:
  MarkerFollower(const Device& device, PatternKernels& kernels, const DataPattern& pattern,
                 const ValidatorOptions& options, Buffer data, Buffer markers)
      : kernels_(kernels),
        pattern_(pattern),
        options_(options),
        data_(std::move(data)),
        markers_(std::move(markers)),
        origin_(requireAddress(device, data_)),
        chunks_(divideUp(data_.size(), options.chunkBytes)),
        stream_(device) {
    if (markers_.size() != chunks_.size() * sizeof(uint64_t)) {
      throw InputError(concat(chunks_.size(), " chunks need ", chunks_.size() * sizeof(uint64_t),
                              " bytes of markers, not ", markers_.size()));
    }
    if (markers_.hostCanAddress() &&
        reinterpret_cast<uintptr_t>(markers_.hostPointer()) % sizeof(uint64_t) != 0) {
      throw InputError("The markers are not aligned to 8 bytes");
    }
    if (chunks_.empty()) return;
    readMarkers();
    // Loads the kernels now: that may have to wait for the writer's.
    std::vector<Job> ends{{0, 0}};
    if (chunks_.size() > 1) ends.push_back({chunks_.size() - 1, 0});
    check(ends);
  }

  enum class Outcome : uint8_t { Idle, Checked, MustRetry };  // Of several, the last counts.

  Outcome pass() {
    const std::vector<uint64_t> before = readMarkers();
    const size_t most = std::max<size_t>(1, kBytesPerLaunch / options_.chunkBytes);
    std::vector<Job> jobs;
    for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      if (before[chunk] != 0 && before[chunk] != chunks_[chunk].settled) {
        jobs.push_back({chunk, before[chunk]});
      }
    }
    Outcome outcome = jobs.empty() ? Outcome::Idle : Outcome::Checked;
    for (size_t first = 0; first < jobs.size(); first += most) {
      const auto batch = std::span(jobs).subspan(first, std::min(most, jobs.size() - first));
      const std::vector<PatternFinding> findings = check(batch);
      const std::vector<uint64_t> after = readMarkers();
      const std::scoped_lock lock(mutex_);
      for (size_t i = 0; i < batch.size(); ++i) {
        if (!judge(batch[i], findings[i], after[batch[i].chunk])) outcome = Outcome::MustRetry;
      }
    }
    return outcome;
  }

  ValidationReport report() const {
    const std::scoped_lock lock(mutex_);
    return report_;
  }

 private:
  struct Job {
    size_t chunk;
    uint64_t generation;
  };
  struct Chunk {
    uint64_t settled = 0;  ///< The last generation with a verdict.
    uint64_t doubted = 0;  ///< The one that `failures` counts for.
    unsigned failures = 0;
  };

  size_t bytesOf(size_t chunk) const {
    return std::min(options_.chunkBytes, data_.size() - chunk * options_.chunkBytes);
  }

  std::vector<uint64_t> readMarkers() const {
    std::vector<uint64_t> values(chunks_.size());
    if (values.empty()) return values;
    if (markers_.hostCanAddress() && markers_.kind() != MemoryKind::Managed) {
      std::ranges::transform(markers_.hostSpan<uint64_t>(), values.begin(),
                             [](uint64_t& marker) { return std::atomic_ref(marker).load(); });
    } else {
      stream_.download(values.data(), markers_);
    }
    return values;
  }

  /// `jobs` are in the order of their chunks.
  std::vector<PatternFinding> check(std::span<const Job> jobs) {
    std::vector<PatternJob> table;
    table.reserve(jobs.size());
    for (const Job& job : jobs) {
      table.push_back({job.chunk * options_.chunkBytes, patternBase(pattern_, job.generation)});
    }
    const Buffer tableMemory = Buffer::allocate(stream_, jobs.size() * sizeof(PatternJob));
    const Buffer found = Buffer::allocate(stream_, jobs.size() * sizeof(PatternFinding));
    stream_.upload(tableMemory, table.data());
    stream_.fill(found, 0);

    const size_t lastBytes = bytesOf(jobs.back().chunk);
    const size_t whole = jobs.size() - (lastBytes == options_.chunkBytes ? 0 : 1);
    kernels_.checkChunks(stream_, origin_, tableMemory.deviceAddress(), whole,
                         found.deviceAddress());
    if (whole < jobs.size()) {
      kernels_.check(stream_, {origin_, table.back().offset, lastBytes, table.back().base},
                     found.deviceAddress() + whole * sizeof(PatternFinding));
    }
    std::vector<PatternFinding> findings(jobs.size());
    stream_.download(findings.data(), found);
    return findings;
  }

  /// False if the chunk has to be read again.
  bool judge(const Job& job, const PatternFinding& finding, uint64_t markerNow) {
    Chunk& chunk = chunks_[job.chunk];
    if (chunk.doubted != job.generation) {
      if (chunk.failures != 0) ++report_.races;  // The writer came back before a retry.
      chunk.doubted = job.generation;
      chunk.failures = 0;
    }
    if (finding.errors != 0 && markerNow != job.generation) {
      ++report_.races;
      chunk.failures = 0;
      return true;
    }
    if (finding.errors != 0 && chunk.failures++ < options_.retries) return false;

    if (finding.errors == 0) report_.staleRetries += chunk.failures;
    chunk = {.settled = job.generation};
    ++report_.chunks;
    report_.bytes += bytesOf(job.chunk);
    addFinding(report_, finding, pattern_, job.generation);
    return true;
  }

  PatternKernels& kernels_;
  const DataPattern pattern_;
  const ValidatorOptions options_;
  const Buffer data_;
  const Buffer markers_;
  const uint64_t origin_;
  std::vector<Chunk> chunks_;
  const Stream stream_;
  mutable std::mutex mutex_;
  ValidationReport report_;
};

}  // namespace

struct Validator::State {
  State(const Device& device, DataPattern pattern, ValidatorOptions options)
      : device(device),
        pattern(pattern),
        options(options),
        kernels(device, pattern.kind, options.chunkBytes) {}

  using Outcome = MarkerFollower::Outcome;

  Outcome pass() {
    std::vector<MarkerFollower*> all;
    {
      const std::scoped_lock lock(mutex);
      for (const auto& [writer, follower] : followers) all.push_back(follower.get());
    }
    Outcome outcome = Outcome::Idle;
    for (MarkerFollower* follower : all) outcome = std::max(outcome, follower->pass());
    return outcome;
  }

  void follow() {
    while (thread.rest(pass() == Outcome::Checked ? std::chrono::microseconds(0) : options.pause)) {
    }
    for (unsigned retry = 0; pass() == Outcome::MustRetry && retry < options.retries; ++retry) {
      std::this_thread::sleep_for(options.pause);
    }
  }

  const Device device;
  const DataPattern pattern;
  const ValidatorOptions options;
  PatternKernels kernels;
  std::mutex mutex;  ///< For the thread's reads of `followers`, and the caller's changes.
  std::map<uint64_t, std::unique_ptr<MarkerFollower>> followers;
  bool isRunning = false;
  PendingWork pending;
  BackgroundThread thread;
};

Validator::Validator(const Device& device, DataPattern pattern, ValidatorOptions options)
    : state_(std::make_unique<State>(device, pattern, options)) {
  checkSize(options.chunkBytes);
  if (options.chunkBytes == 0) throw InputError("A chunk must have at least one byte");
}
Validator::Validator(Validator&&) noexcept = default;
Validator& Validator::operator=(Validator&&) noexcept = default;
Validator::~Validator() = default;

void Validator::fill(const Stream& stream, const Buffer& part, uint64_t offset,
                     uint64_t generation) {
  requireStreamOf(state_->device, stream);
  checkSize(offset);
  if (part.size() == 0) return;
  state_->kernels.fill(stream, {requireAddress(state_->device, part) - offset, offset, part.size(),
                                patternBase(state_->pattern, generation)});
  state_->pending.hold(stream, {part});
}

ValidationReport Validator::check(const Stream& stream, const Buffer& data, uint64_t generation) {
  requireStreamOf(state_->device, stream);
  if (data.size() == 0) return {};
  const uint64_t origin = requireAddress(state_->device, data);
  const Buffer found = Buffer::allocate(stream, sizeof(PatternFinding));
  stream.fill(found, 0);
  state_->kernels.check(stream, {origin, 0, data.size(), patternBase(state_->pattern, generation)},
                        found.deviceAddress());
  state_->pending.hold(stream, {data, found});
  PatternFinding finding{};
  stream.download(&finding, found);

  ValidationReport report{.chunks = divideUp(data.size(), state_->options.chunkBytes),
                          .bytes = data.size()};
  addFinding(report, finding, state_->pattern, generation);
  return report;
}

void Validator::start(const Buffer& data, const Buffer& markers, uint64_t writer) {
  State& state = *state_;
  if (state.isRunning && state.followers.contains(writer)) {
    throw InputError(concat("It is running already for writer ", writer, "; stop it first"));
  }
  auto follower = std::make_unique<MarkerFollower>(state.device, state.kernels, state.pattern,
                                                   state.options, data, markers);
  const std::scoped_lock lock(state.mutex);
  if (!state.isRunning) state.followers.clear();
  state.followers.emplace(writer, std::move(follower));
  if (!state.isRunning) state.thread.start([&state] { state.follow(); });
  state.isRunning = true;
}

ValidationReport Validator::report() const {
  ValidationReport total;
  for (const auto& [writer, follower] : state_->followers) {
    const ValidationReport one = report(writer);
    total.chunks += one.chunks;
    total.bytes += one.bytes;
    total.errors += one.errors;
    total.races += one.races;
    total.staleRetries += one.staleRetries;
    if (!total.firstMismatch) total.firstMismatch = one.firstMismatch;
  }
  return total;
}

ValidationReport Validator::report(uint64_t writer) const {
  const auto found = state_->followers.find(writer);
  if (found == state_->followers.end()) throw InputError(concat("There is no writer ", writer));
  ValidationReport one = found->second->report();
  if (one.firstMismatch) one.firstMismatch->writer = writer;
  return one;
}

ValidationReport Validator::stop() {
  state_->isRunning = false;
  state_->thread.stop();
  return report();
}

}  // namespace kiln::device
