#include <algorithm>
#include <cstddef>

#include "QueryEngine/Target/Target.h"
#include "Shared/Log.h"

// Workers claim morsels of rows. Within one, each batch is narrowed to a selection vector, first by
// vector tests and then by one branch-free pass for each other test, and the survivors are
// consumed.

namespace kiln {
namespace {

constexpr int kVectorRows = 64;
constexpr int kBatchRows = 2048;
constexpr int kMaxMorselRows = 32768;
constexpr int kPollsPerCheck = 256;
constexpr size_t kStagingBytes = 32768;

bool hostCompressesVectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vbmi2");
#else
  return false;
#endif
}

bool runsOnVectors(const RowTest& test) {
  return test.lanewise &&
         std::all_of(test.inputs.begin(), test.inputs.end(),
                     [](const auto& input) { return input.stride == input.type.bytes(); });
}

/// The offsets, within one batch, of the rows that have passed so far.
class Selection {
 public:
  Selection(const Value& first, const Value& rows)
      : emit_(first.emitter()),
        first_(first),
        rows_(rows),
        offsets_(emit_.stackBytes(sizeof(uint16_t) * (kBatchRows + kVectorRows))),
        count_(emit_.variable(rows)) {}

  /// Must come before any `keepIf`.
  void keepIfAll(const std::vector<const RowTest*>& tests) {
    count_.set(0);
    emit_.forRange(
        emit_.constant(kI64, 0), rows_, kVectorRows,
        [&](const Value& offset) {
          Bool pass = emit_.boolean(true);
          for (const RowTest* test : tests) pass = pass & apply(*test, offset, kVectorRows);
          const Value beyond = maximum(offset + kVectorRows - rows_, 0);
          const Value inside = shiftRightUnsigned(emit_.constant(kI64, -1), beyond);
          pushMask(offset, emit_.materialize(pass, kI1.vector(kVectorRows)).bitcast(kI64) & inside);
        },
        Unroll::Never);
    everyRow_ = false;
  }

  void keepIf(const RowTest& test) {
    const Variable kept = emit_.variable(emit_.constant(kI64, 0));
    forEachOffset([&](const Value& offset) {
      emit_.store(slot(kept.get()), offset.to(kI16));
      kept.set(kept.get() + apply(test, offset, 1).toUnsigned(kI64));
    });
    count_.set(kept.get());
    everyRow_ = false;
  }

  void forEachOffset(FunctionRef<void(const Value&)> body) {
    emit_.forRange(emit_.constant(kI64, 0), count_.get(), 1, [&](const Value& i) {
      body(everyRow_ ? i : emit_.load(kI16, slot(i)).toUnsigned(kI64));
    });
  }

 private:
  Value slot(const Value& index) { return emit_.element(offsets_, kI16, index); }

  Bool apply(const RowTest& test, const Value& offset, int lanes) {
    std::vector<Value> stored;
    stored.reserve(test.inputs.size());
    for (const RowTest::Input& input : test.inputs) {
      stored.push_back(input.load(first_ + offset, lanes));
    }
    return test.passes(stored, emit_.boolean(true));
  }

  void pushMask(const Value& offset, const Value& mask) {
    if (!hostCompressesVectors()) {
      const Variable rest = emit_.variable(mask);
      emit_.whileLoop([&] { return rest.get() != 0; },
                      [&] {
                        const Value row = offset + countTrailingZeros(rest.get());
                        emit_.store(slot(count_.get()), row.to(kI16));
                        count_.set(count_.get() + 1);
                        rest.set(rest.get() & (rest.get() - 1));
                      });
      return;
    }
    constexpr int kLanes = 32;
    constexpr IrType kOffsets = kI16.vector(kLanes);
    for (int half = 0; half < kVectorRows; half += kLanes) {
      const Value bits = shiftRightUnsigned(mask, half).to(kI32);
      const Value all = laneNumbers(emit_, kOffsets) + (offset + half).to(kI16);
      storeUnaligned(slot(count_.get()),
                     emit_.callIntrinsic("llvm.experimental.vector.compress", kOffsets,
                                         {all, bits.bitcast(kI1.vector(kLanes)), all}));
      count_.set(count_.get() + countOnes(bits).toUnsigned(kI64));
    }
  }

  Emitter& emit_;
  Value first_;
  Value rows_;
  Value offsets_;
  Variable count_;
  bool everyRow_ = true;
};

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
    emit_.ifRarely(stopRequested(loop.control), [&] { emit_.returnNow(); });
    pollsLeft_ = emit_.variable(emit_.constant(kI32, kPollsPerCheck));
    // Several morsels for each worker even out their speeds.
    const Value share =
        divideUnsigned(loop.end - loop.begin, field(kI64, offsetof(CpuWorker, count)) * 8);
    const Value morsel = minimum((share + kVectorRows) & -kVectorRows, kMaxMorselRows);
    const Value cursor = field(kPtr, offsetof(CpuWorker, cursor));
    emit_.loop([&](Label done) {
      const Value begin = loop.begin + atomicUpdate(AtomicOp::Add, cursor, morsel, "");
      emit_.jumpIf(begin >= loop.end, done);
      const Value end = minimum(begin + morsel, loop.end);
      emit_.forRange(begin, end, kBatchRows, [&](const Value& first) {
        emit_.jumpIf(stopRequested(loop.control), done);
        forEachInBatch(loop.tests, first, minimum(end - first, kBatchRows), consume);
      });
    });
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

  void forEachInTeam(uint64_t count, FunctionRef<void(const Value&)> body) override {
    emit_.forRange(emit_.constant(kI32, 0), count, 1, body, Unroll::Never);
  }

  void addWords(const Value& array, const Value& offset, std::span<const Value> words) override {
    for (size_t i = 0; i < words.size(); ++i) {
      emit_.ifThen(words[i] != 0, [&] {
        atomicUpdate(AtomicOp::Add, array + (offset + i * sizeof(uint64_t)), words[i], "");
      });
    }
  }

  void reduce(const std::vector<Value>& values,
              FunctionRef<Value(size_t, const Value&, const Value&)> /*combine*/,
              FunctionRef<void(const std::vector<Value>&)> deliver) override {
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

  static void forEachInBatch(const std::vector<RowTest>& tests, const Value& first,
                             const Value& rows, FunctionRef<void(const RowCursor&)> consume) {
    Selection selection(first, rows);
    std::vector<const RowTest*> vectorTests;
    for (const RowTest& test : tests) {
      if (runsOnVectors(test)) vectorTests.push_back(&test);
    }
    if (!vectorTests.empty()) selection.keepIfAll(vectorTests);
    for (const RowTest& test : tests) {
      if (!runsOnVectors(test)) selection.keepIf(test);
    }
    selection.forEachOffset([&](const Value& offset) { consume(RowCursor(first + offset)); });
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
                .prefetchRows = 32,
                .sharesHostMemory = true,
                .branchesFreely = true} {}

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
