#include <algorithm>
#include <cstddef>

#include "CudaMgr/Cuda/GpuModels.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Target/WarpScan.h"

// Each warp strides over tiles of rows (WarpScan.h).
// Warps never wait for each other, and their lanes leave a loop together.

namespace kiln {
namespace {

constexpr int kBlockSize = 128;
constexpr int kLargestBlock = 1024;
constexpr size_t kDriverBytesPerBlock = 1024;  // Of shared memory.
constexpr int kWarpsPerBlock = kBlockSize / Warp::kLanes;
/// Polls go by the clock, since the time for a row or a match varies a thousandfold.
constexpr int kCyclesPerCheck = 1 << 20;
constexpr int kRelayIntervalNs = 100'000;
constexpr uint64_t kMaxRowsPerLane = uint64_t{1} << 15;
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr std::string_view kDeviceScope = "device";

struct SharedMemory {
  size_t bytesPerBlock;
  size_t bytesPerMultiprocessor;
};

class CudaWorkerCode final : public Worker {
 public:
  CudaWorkerCode(Emitter& emit, SharedMemory shared) : emit_(emit), warp_(emit), shared_(shared) {
    emit.ir().blockSize = kBlockSize;
  }

  Value devicePointer(const Value& address) override {
    return pointerInSpace(address, kGlobalSpace);
  }

  void forEachRow(const RowLoop& loop, FunctionRef<void(const RowCursor&)> consume) override {
    emit_.ifRarely(warp_.any(status(loop.control) != ControlBlock::kRunning),
                   [&] { emit_.returnNow(); });
    // Each warp checks at another time, and none in a very short kernel.
    nextCheck_ = emit_.variable(cycles() + kCyclesPerCheck / 4 +
                                (warpNumber() & 31) * (kCyclesPerCheck / 32));
    unrolled_ = loop.dense;
    rowsPerLane_ = loop.dense || !loop.tests.empty() ? kTileRowsPerLane : 1;
    if (loop.dense) {
      forEachTile(loop, allLanes(), [&](const Value& offset, const Bool& /*isLast*/) {
        consumeTileInPlace(loop, offset, consume);
      });
    } else if (loop.tests.empty()) {
      forEachTile(loop, allLanes(), [&](const Value& offset, const Bool& /*isLast*/) {
        const Value row = loop.begin + offset.toUnsigned(kI64);
        emit_.ifThen(row < loop.end, [&] { consume(RowCursor(row)); });
      });
    } else {
      forEachQueued(loop, consume);
    }
  }

  void forEachTileInTeams(const RowLoop& loop, FunctionRef<void(const Value&)> consume) override {
    byTeams_ = true;
    // Several teams to a multiprocessor work while another waits.
    emit_.ir().blockSize = kLargestBlock / 2;
    rowsPerLane_ = Grain::kAlignment / emit_.ir().blockSize;
    nextCheck_ = emit_.variable(cycles() + kCyclesPerCheck / 4);
    // One thread decides for all, since a team that lost some would read what nobody wrote.
    const Value leaves = staticArray(emit_, sizeof(uint32_t), kSharedSpace);
    const auto rowsOf = [&](std::string_view blocks) {
      return warp_.special(blocks).toUnsigned(kI64) * Grain::kAlignment;
    };
    const Value own = loop.begin + rowsOf("ctaid.x");
    emit_.block([&](Label stopped) {
      emit_.forRange(
          own, loop.end, rowsOf("nctaid.x"),
          [&](const Value& first) {
            emit_.ifThen(warp_.special("tid.x") == 0, [&] {
              emit_.store(leaves, emit_.constant(kI32, 0));
              emit_.ifThen(isCheckDue(), [&] {
                emit_.store(leaves, stopRequested(loop.control).toUnsigned(kI32));
                nextCheck_.set(cycles() + kCyclesPerCheck);
              });
              emit_.ifThen(first == own, [&] { emit_.store(leaves, status(loop.control)); });
            });
            waitForTeam();
            emit_.jumpIf(emit_.load(kI32, leaves) != 0, stopped);
            consume(first);
          },
          Unroll::Never);
    });
  }

  bool visitsNeighbours() const override { return unrolled_; }

  void poll(const Value& control, Label stopped) override {
    emit_.ifRarely(isCheckDue(), [&] {
      emit_.jumpIf(stopRequested(control), stopped);
      nextCheck_.set(cycles() + kCyclesPerCheck);
    });
  }

  void append(Append row) override {
    const Value lanes = warp_.activeLanes();
    const Value leader = countTrailingZeros(lanes);
    const Variable first = emit_.variable(emit_.constant(kI64, 0));
    emit_.ifThen(warp_.lane() == leader, [&] {
      first.set(
          atomicUpdate(AtomicOp::Add, row.count, countOnes(lanes).toUnsigned(kI64), kDeviceScope));
    });
    const Value slot = warp_.from(leader, first.get(), lanes) +
                       countOnes(lanes & warp_.special("lanemask.lt")).toUnsigned(kI64);
    emit_.ifThen(slot < row.capacity, [&] {
      for (const Append::Cell& cell : row.cells) {
        emit_.store(emit_.element(cell.array, cell.value.type(), slot), cell.value);
      }
    });
    if (row.whenFull) emit_.ifRarely(slot + 1 >= row.capacity, row.whenFull);
  }

  Variable nearCopy(const Value& array, size_t bytes) override {
    return nearCopies_.emplace_back(emit_.variable(kPtr), array, bytes).place;
  }

  Value replicaNumber() override { return warpNumber(); }

  std::function<Value(const Value&)> privateArray(IrType type, size_t count) override {
    // Neighbouring lanes have neighbouring elements, so no index causes a bank conflict.
    hasPrivateArrays_ = true;
    Value own;
    emit_.at(emit_.entry(), [&] {
      own = staticArray(emit_, count * kBlockSize * type.bytes(), kSharedSpace) +
            warp_.special("tid.x") * type.bytes();
      for (size_t i = 0; i < count; ++i) {
        emit_.store(own + i * kBlockSize * type.bytes(), emit_.constant(type, 0));
      }
    });
    return [own, type](const Value& index) {
      return own + index * (Int128{kBlockSize} * type.bytes());
    };
  }

  size_t mostTeamBytes() const override {
    constexpr size_t kStoreBytes = size_t{4} * kLargestBlock;
    return (shared_.bytesPerBlock - queueBytes(kLargestBlock)) / kStoreBytes * kStoreBytes;
  }

  Value teamMemory(size_t bytes) override {
    // The smallest blocks of which a multiprocessor holds as many threads as the largest has.
    unsigned& block = emit_.ir().blockSize;
    const auto wholeStores = [&] { return (bytes + 4 * block - 1) / (4 * block) * (4 * block); };
    while (block < kLargestBlock &&
           (wholeStores() + queueBytes(block) + kDriverBytesPerBlock) * (kLargestBlock / block) >
               shared_.bytesPerMultiprocessor) {
      block *= 2;
    }
    emit_.ir().sharedBytes = wholeStores();

    const Value memory = dynamicArray(emit_, kSharedSpace);
    // Before any warp can leave the kernel.
    emit_.at(emit_.entry(), [&] {
      const Value own = memory + warp_.special("tid.x") * 4;
      for (size_t byte = 0; byte < wholeStores(); byte += size_t{4} * block) {
        emit_.store(own + byte, emit_.constant(kI32, 0));
      }
      waitForTeam();
    });
    return memory;
  }

  void waitForTeam() override {
    emit_.callIntrinsic("llvm.nvvm.barrier.cta.sync.all", kVoid, {emit_.constant(kI32, 0)});
  }

  void forEachInTeam(const Value& count, FunctionRef<void(const Value&)> body) override {
    waitForTeam();
    emit_.forRange(warp_.special("tid.x"), count, emit_.ir().blockSize, body, Unroll::Never);
  }

  /// The cache takes one request for all of a sector that the lanes of one instruction add to.
  void addWords(const Value& array, const Value& offset, std::span<const Value> words) override {
    constexpr size_t kMostAtOnce = 8;
    constexpr int kFewLanes = 4;  // Their requests cost less than sharing out the words.
    const auto add = [&](const Value& word, const Value& position, const Value& start) {
      emit_.ifThen(word != 0, [&] {
        atomicUpdate(AtomicOp::Add, emit_.element(array + start, kI64, position), word,
                     kDeviceScope);
      });
    };
    for (size_t first = 0; first < words.size(); first += kMostAtOnce) {
      const auto some = words.subspan(first, std::min(kMostAtOnce, words.size() - first));
      const Value start = offset + first * sizeof(uint64_t);
      if (some.size() == 1) return add(some[0], emit_.constant(kI32, 0), start);
      emit_.ifThenElse(
          emit_.boolean(!unrolled_) & (countOnes(warp_.activeLanes()) <= kFewLanes),
          [&] {
            for (size_t i = 0; i < some.size(); ++i) add(some[i], emit_.constant(kI32, i), start);
          },
          [&] { warp_.transpose(start, some, add); });
    }
  }

  /// In an unrolled loop, neighbouring rows are one lane's.
  int mostMerged() const override { return unrolled_ ? 1 : Warp::kLanes; }

  void mergeEqual(std::span<const Value> key, const std::vector<Value>& values, Combine combine,
                  Deliver deliver) override {
    std::vector<Value> merged = values;
    emit_.ifThen(warp_.mergeEqual(key, merged, combine), [&] { deliver(merged); });
  }

  void reduce(const std::vector<Value>& values, Combine combine, Deliver deliver) override {
    std::vector<Variable> totals;
    totals.reserve(values.size());
    for (const Value& value : values) totals.push_back(emit_.variable(value));
    emit_.forRange(
        emit_.constant(kI32, 0), 5, 1,
        [&](const Value& round) {
          const Value partner = warp_.lane() ^ (emit_.constant(kI32, 1) << round);
          for (size_t i = 0; i < totals.size(); ++i) {
            totals[i].set(combine(i, totals[i].get(), warp_.from(partner, totals[i].get())));
          }
        },
        Unroll::Never);
    emit_.ifThen(warp_.lane() == 0, [&] {
      std::vector<Value> outcome;
      outcome.reserve(totals.size());
      for (const Variable& total : totals) outcome.push_back(total.get());
      deliver(outcome);
    });
  }

  Grain finish(size_t argumentWords, bool heavyRows) override {
    placeNearCopies();
    const IrModule& ir = emit_.ir();
    if (queues_.exists()) resizeArray(queues_, queueBytes(ir.blockSize));
    emit_.finish();
    addGpuEntry(emit_, argumentWords);
    const uint64_t tile =
        uint64_t{ir.blockSize} * (queues_.exists() && heavyRows ? 1 : rowsPerLane_);
    return {.minRowsPerGroup = byTeams_ ? tile : std::max<uint64_t>(tile, ir.sharedBytes / 4),
            .maxRowsPerGroup = rowsPerGroup_,
            .quickRows = heavyRows ? Grain::kAlignment : uint64_t{1} << 20};
  }

 private:
  static Value status(const Value& control) {
    return atomicLoad(kI32, control + offsetof(ControlBlock, status), Ordering::Relaxed,
                      kDeviceScope);
  }

  /// Taken from one lane, so that the assembler knows that all lanes branch alike on it.
  Value warpInBlock() {
    if (warpInBlock_.exists()) return warpInBlock_;
    emit_.at(emit_.entry(), [&] {
      warpInBlock_ =
          warp_.from(emit_.constant(kI32, 0), shiftRightUnsigned(warp_.special("tid.x"), 5));
    });
    return warpInBlock_;
  }
  Value warpsInBlock() { return shiftRightUnsigned(warp_.special("ntid.x"), 5); }
  Value warpsInGrid() { return warp_.special("nctaid.x") * warpsInBlock(); }
  Value allLanes() { return emit_.constant(kI32, Warp::kLanes); }
  Value warpNumber() { return warp_.special("ctaid.x") * warpsInBlock() + warpInBlock(); }

  size_t queueBytes(unsigned block) const { return queueBytesPerWarp_ * (block / Warp::kLanes); }

  Value cycles() { return emit_.callIntrinsic("llvm.nvvm.read.ptx.sreg.clock", kI32, {}); }
  /// Also if the clock has jumped, as when a warp is moved to another multiprocessor.
  Bool isCheckDue() {
    return lessUnsigned(emit_.constant(kI32, 2 * kCyclesPerCheck), nextCheck_.get() - cycles());
  }

  Bool stopRequested(const Value& control) {
    emit_.ifThen(warp_.lane() == countTrailingZeros(warp_.activeLanes()),
                 [&] { relayHostFlag(control); });
    return status(control) != ControlBlock::kRunning;
  }

  /// Host memory is slow to read, so one thread in each interval does it for all.
  void relayHostFlag(const Value& control) {
    const Value due = control + offsetof(ControlBlock, nextRelayNs);
    const Value seen = atomicLoad(kI64, due, Ordering::Relaxed, kDeviceScope);
    const Value now = emit_.callIntrinsic("llvm.nvvm.read.ptx.sreg.globaltimer", kI64, {});
    emit_.block([&](Label end) {
      emit_.jumpIf(lessUnsigned(now, seen), end);
      emit_.jumpIf(atomicCompareExchange(due, seen, now + kRelayIntervalNs, Ordering::Relaxed,
                                         kDeviceScope) != seen,
                   end);
      const Value flag =
          devicePointer(emit_.load(kI64, control + offsetof(ControlBlock, hostStopFlag)));
      emit_.jumpIf(atomicLoad(kI32, flag, Ordering::Relaxed, "") == 0, end);
      atomicCompareExchange(
          control + offsetof(ControlBlock, status), emit_.constant(kI32, ControlBlock::kRunning),
          emit_.constant(kI32, ControlBlock::kStopped), Ordering::Relaxed, kDeviceScope);
    });
  }

  /// Calls `body` with the kI32 offset of the lane's first row in each tile of this warp.
  /// @param lanes  A power of two. The others repeat the rows of so many.
  void forEachTile(const RowLoop& loop, const Value& lanes,
                   FunctionRef<void(const Value&, const Bool& isLast)> body) {
    const Value tileRows = lanes * rowsPerLane_;
    const Value rows = (loop.end - loop.begin).to(kI32);
    const Value step = warpsInGrid() * tileRows;
    emit_.block([&](Label stopped) {
      emit_.forRange(
          warpNumber() * tileRows, rows, step,
          [&](const Value& tile) {
            body(tile + (warp_.lane() & (lanes - 1)) * rowsPerLane_, tile + step >= rows);
            warp_.synchronize();
            emit_.ifRarely(warp_.any(isCheckDue()), [&] {
              emit_.jumpIf(warp_.any(stopRequested(loop.control)), stopped);
              nextCheck_.set(cycles() + kCyclesPerCheck);
            });
          },
          Unroll::Never);
    });
  }

  void forEachQueued(const RowLoop& loop, FunctionRef<void(const RowCursor&)> consume) {
    queueBytesPerWarp_ = QueuedScan::bytesFor(loop);
    queues_ = staticArray(emit_, queueBytes(kBlockSize), kSharedSpace);

    // Few rows are spread over all warps, since each may have many matches.
    const Value share = divideUnsigned((loop.end - loop.begin - 1).to(kI32), warpsInGrid());
    const Value lanes =
        minimum(emit_.constant(kI32, 1) << (-countLeadingZeros(share / kTileRowsPerLane | 3) + 32),
                Warp::kLanes);
    const QueuedScan scan(loop, queues_ + warpInBlock() * queueBytesPerWarp_, lanes);
    forEachTile(loop, lanes, [&](const Value& offset, const Bool& isLast) {
      scan.consumeTile(offset, isLast, consume);
    });
  }

  /// Sets where each array of `nearCopy` is read. They take the memory of a team, if it has none.
  void placeNearCopies() {
    constexpr size_t kPieceBytes = 16;
    constexpr size_t kRoundBytes = kPieceBytes * kLargestBlock;
    static_assert(kRoundBytes <= DeviceMemory::kPaddingBytes);
    IrModule& ir = emit_.ir();
    const size_t room = ir.sharedBytes > 0 || hasPrivateArrays_ ? 0 : mostTeamBytes();
    emit_.at(emit_.entry(), [&] {
      size_t used = 0;
      Value memory;
      for (const auto& [place, array, bytes] : nearCopies_) {
        const size_t rounded = (bytes + kRoundBytes - 1) / kRoundBytes * kRoundBytes;
        place.set(array);
        if (used + rounded > room) continue;
        if (used == 0) memory = dynamicArray(emit_, kSharedSpace);
        const Value copy = memory + used;
        for (size_t done = 0; done < rounded; done += kRoundBytes) {
          const Value at = warp_.special("tid.x") * kPieceBytes + done;
          emit_.store(copy + at, emit_.loadInvariant(kI32.vector(kPieceBytes / 4), array + at));
        }
        place.set(copy);
        used += rounded;
      }
      if (used == 0) return;
      waitForTeam();
      ir.blockSize = kLargestBlock;
      ir.sharedBytes = used;
      rowsPerGroup_ = kLargestBlock * kMaxRowsPerLane;
    });
  }

  struct NearCopy {
    Variable place;
    Value array;
    size_t bytes;
  };

  Emitter& emit_;
  Warp warp_;
  SharedMemory shared_;
  Value warpInBlock_;
  Value queues_;
  size_t queueBytesPerWarp_ = 0;
  std::vector<NearCopy> nearCopies_;
  bool hasPrivateArrays_ = false;
  uint64_t rowsPerGroup_ = kBlockSize * kMaxRowsPerLane;
  Variable nextCheck_;
  int rowsPerLane_ = 1;
  bool unrolled_ = false;
  bool byTeams_ = false;
};

/// What a thread can have while a multiprocessor still holds three blocks, and a quarter of its
/// threads. With the queues, a block also stays within the 48 KiB that every GPU grants.
size_t privateBytesOn(const device::DeviceInfo& gpu) {
  constexpr size_t kMostBytes = 304;
  const size_t otherBytes = QueuedScan::mostBytes() * kWarpsPerBlock + kDriverBytesPerBlock;
  const size_t blocks = std::max(3U, gpu.maxThreadsPerMultiprocessor / 4 / kBlockSize);
  const size_t perBlock = std::max(gpu.sharedBytesPerMultiprocessor / blocks, otherBytes);
  return std::min(kMostBytes, (perBlock - otherBytes) / kBlockSize / 4 * 4);
}

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(const device::DeviceInfo& gpu)
      : traits_{.atomicScope = kDeviceScope,
                .replicas = 512,
                .exclusiveReplicas = false,
                .privateBytes = privateBytesOn(gpu),
                // A lane can get a little more than its share of rows from a queue.
                .maxRowsPerWorker = 2 * kMaxRowsPerLane,
                .heapChunkBytes = 128,
                .addsWordsAtOnce = true,
                .maxRowsPerTeam = 2 * kMaxRowsPerLane * kBlockSize},
        shared_{gpu.maxSharedBytesPerBlock, gpu.sharedBytesPerMultiprocessor} {}

  const Traits& traits() const override { return traits_; }
  std::unique_ptr<Worker> startKernel(Emitter& emit) const override {
    return std::make_unique<CudaWorkerCode>(emit, shared_);
  }

 private:
  Traits traits_;
  SharedMemory shared_;
};

}  // namespace

std::unique_ptr<Target> makeCudaTarget(int computeCapability) {
  return std::make_unique<CudaTarget>(device::withLimitsOf(computeCapability));
}

std::unique_ptr<Target> makeTarget(const ComputeDevice& device) {
  if (device.kind() == TargetKind::Cpu) return makeCpuTarget(device.threadPool().threads());
  return std::make_unique<CudaTarget>(deviceOf(device).info());
}

}  // namespace kiln
