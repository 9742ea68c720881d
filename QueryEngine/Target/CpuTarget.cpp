#include <algorithm>
#include <cstddef>

#include "QueryEngine/Target/Selection.h"
#include "Shared/Log.h"

// Workers claim morsels of rows, and consume what passes the tests in each batch of one.

namespace kiln {
namespace {

constexpr int kMaxMorselRows = 32768;
constexpr int kPollsPerCheck = 256;
constexpr size_t kStagingBytes = 32768;

/// Collects appended rows on the worker's stack, so that it claims room for many at a time.
class StagedRows {
 public:
  StagedRows(Emitter& emit, Append target)
      : emit_(emit), target_(std::move(target)), staged_(emit.variable(kI64)) {
    size_t rowBytes = 1;
    for (const Append::Cell& cell : target_.cells) rowBytes += cell.value.type().bytes();
    const size_t capacity = std::clamp<size_t>(kStagingBytes / rowBytes, 1, 1024);
    emit.at(emit.entry(), [&] { staged_.set(0); });
    for (const Append::Cell& cell : target_.cells) {
      arrays_.push_back(emit.stackBytes(capacity * cell.value.type().bytes()));
      emit.store(emit.element(arrays_.back(), cell.value.type(), staged_.get()), cell.value);
    }
    staged_.set(staged_.get() + 1);
    emit.ifRarely(staged_.get() == capacity, [&] { flush(); });
  }

  void flush() {
    const Value rows = staged_.get();
    const Value first = atomicUpdate(AtomicOp::Add, target_.count, rows, "");
    staged_.set(0);
    const Value fitting = minimum(rows, target_.capacity - first);
    emit_.ifThen(fitting > 0, [&] {
      for (size_t i = 0; i < arrays_.size(); ++i) {
        const IrType type = target_.cells[i].value.type();
        copyBytes(emit_.element(target_.cells[i].array, type, first), arrays_[i],
                  fitting * type.bytes());
      }
    });
    if (target_.whenFull) emit_.ifRarely(first + rows >= target_.capacity, target_.whenFull);
  }

 private:
  Emitter& emit_;
  Append target_;
  Variable staged_;
  std::vector<Value> arrays_;
};

class CpuWorkerCode final : public Worker {
 public:
  explicit CpuWorkerCode(Emitter& emit) : emit_(emit) {}

  Value devicePointer(const Value& address) override { return address.to(kPtr); }

  void forEachRow(const RowLoop& loop, FunctionRef<void(const RowCursor&)> consume) override {
    // Several morsels for each worker even out their speeds.
    const Value share =
        divideUnsigned(loop.end - loop.begin, field(kI64, offsetof(CpuWorker, count)) * 8);
    const Value morsel = minimum((share + kVectorRows) & -kVectorRows, kMaxMorselRows);
    forEachBatch(loop, morsel, kBatchRows, [&](const Value& first, const Value& end) {
      forEachSelected(loop.tests, first, minimum(end - first, kBatchRows), consume);
    });
  }

  void forEachTileInTeams(const RowLoop& loop, FunctionRef<void(const Value&)> consume) override {
    forEachBatch(loop, emit_.constant(kI64, Grain::kAlignment), Grain::kAlignment,
                 [&](const Value& first, const Value&) { consume(first); });
  }

  bool visitsNeighbours() const override { return true; }

  void poll(const Value& control, Label stopped) override {
    pollsLeft_.set(pollsLeft_.get() - 1);
    emit_.ifRarely(pollsLeft_.get() < 0, [&] {
      pollsLeft_.set(0);
      emit_.jumpIf(stopRequested(control), stopped);
      pollsLeft_.set(kPollsPerCheck);
    });
  }

  void append(Append row) override { staged_.emplace_back(emit_, std::move(row)); }

  Value replicaNumber() override { return field(kI64, offsetof(CpuWorker, index)).to(kI32); }

  std::function<Value(const Value&)> privateArray(IrType, size_t) override {
    failCheck("a CPU worker has no private bytes", __FILE__, __LINE__);
  }

  size_t mostTeamBytes() const override { return kStagingBytes; }

  Value teamMemory(size_t bytes) override {
    const Value memory = emit_.stackBytes(bytes);
    emit_.at(emit_.entry(), [&] {
      emit_.callIntrinsic(
          "llvm.memset", kVoid,
          {memory, emit_.constant(kI8, 0), emit_.constant(kI64, bytes), emit_.boolean(false)});
    });
    return memory;
  }

  void waitForTeam() override {}

  void forEachInTeam(const Value& count, FunctionRef<void(const Value&)> body) override {
    emit_.forRange(emit_.constant(kI32, 0), count, 1, body, Unroll::Never);
  }

  void addWords(const Value& array, const Value& offset, std::span<const Value> words) override {
    for (size_t i = 0; i < words.size(); ++i) {
      emit_.ifThen(words[i] != 0, [&] {
        atomicUpdate(AtomicOp::Add, array + (offset + i * sizeof(uint64_t)), words[i], "");
      });
    }
  }

  void reduce(const std::vector<Value>& values, Combine /*combine*/, Deliver deliver) override {
    deliver(values);
  }

  Grain finish(size_t /*argumentWords*/, bool heavyRows) override {
    for (StagedRows& rows : staged_) rows.flush();
    emit_.finish();
    addHostEntry(emit_);
    // Waking a thread can take as long as this many light rows do.
    constexpr uint64_t kLightRows = 16384;
    return {.minRowsPerGroup = heavyRows ? uint64_t{kVectorRows} : kLightRows};
  }

 private:
  /// `body` gets a batch's first row, and the end of its morsel.
  void forEachBatch(const RowLoop& loop, const Value& morsel, Int128 batchRows,
                    FunctionRef<void(const Value&, const Value&)> body) {
    emit_.ifRarely(stopRequested(loop.control), [&] { emit_.returnNow(); });
    emit_.at(emit_.entry(),
             [&] { pollsLeft_ = emit_.variable(emit_.constant(kI32, kPollsPerCheck)); });
    const Value cursor = field(kPtr, offsetof(CpuWorker, cursor));
    emit_.loop([&](Label done) {
      const Value begin = loop.begin + atomicUpdate(AtomicOp::Add, cursor, morsel, "");
      emit_.jumpIf(begin >= loop.end, done);
      const Value end = minimum(begin + morsel, loop.end);
      emit_.forRange(begin, end, batchRows, [&](const Value& first) {
        emit_.jumpIf(stopRequested(loop.control), done);
        body(first, end);
      });
    });
  }

  Value field(IrType type, size_t offset) {
    return emit_.loadInvariant(type, emit_.functionArgument(1) + offset);
  }

  Bool stopRequested(const Value& control) {
    const Value status = control + offsetof(ControlBlock, status);
    const Value flag = emit_.load(kPtr, control + offsetof(ControlBlock, hostStopFlag));
    emit_.ifRarely(atomicLoad(kI32, flag, Ordering::Relaxed, "") != 0, [&] {
      atomicCompareExchange(status, emit_.constant(kI32, ControlBlock::kRunning),
                            emit_.constant(kI32, ControlBlock::kStopped), Ordering::Relaxed, "");
    });
    return atomicLoad(kI32, status, Ordering::Relaxed, "") != ControlBlock::kRunning;
  }

  Emitter& emit_;
  Variable pollsLeft_;
  std::vector<StagedRows> staged_;
};

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(unsigned threads)
      : traits_{.atomicScope = "",
                .replicas = threads,
                .exclusiveReplicas = true,
                .privateBytes = 0,
                .maxRowsPerWorker = Grain::kMaxLaunchRows,
                .heapChunkBytes = 8192,
                .prefetches = true,
                .sharesHostMemory = true,
                .branchesFreely = true,
                .hasVectors = true} {}

  const Traits& traits() const override { return traits_; }
  std::unique_ptr<Worker> startKernel(Emitter& emit) const override {
    return std::make_unique<CpuWorkerCode>(emit);
  }

 private:
  Traits traits_;
};

}  // namespace

std::unique_ptr<Target> makeCpuTarget(unsigned threads) {
  return std::make_unique<CpuTarget>(threads);
}

}  // namespace kiln
