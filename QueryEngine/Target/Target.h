#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Ir/Machine.h"
#include "QueryEngine/Target/RowArray.h"

namespace kiln {

/// A cheap test of stored values that cannot fail, applied to a whole tile of rows before any of
/// them is consumed. It may see rows past the end, and rows that an earlier test dropped.
struct RowTest {
  std::vector<RowArray> inputs;
  /// Whether `passes` is plain arithmetic, and so also takes vectors.
  bool lanewise = false;
  /// Whether it takes vectors too, but then reads a table at one place for each lane.
  bool gathers = false;
  /// Whether the rows that pass it ask for `RowCursor::rowsToNext`.
  bool asksForNext = false;
  /// Gets the row's element of each input, and whether the answer matters.
  std::function<Bool(std::span<const Value> stored, const Bool& active)> passes;
};

/// The row that a loop is at.
class RowCursor {
 public:
  explicit RowCursor(const Value& row) : row_(row) {}
  virtual ~RowCursor() = default;

  /// As kI64.
  const Value& row() const { return row_; }
  /// This row's element of a contiguous array, which must be usable anywhere in the kernel.
  virtual Value load(const RowArray& from) const { return from.load(row_); }
  /// If the loop's only test `asksForNext`: how much further, as kI32, the next row that passes is;
  /// 0 where that is not known.
  virtual Value rowsToNext() const { return row_.emitter().constant(kI32, 0); }

 private:
  Value row_;
};

struct RowLoop {
  Value control;  ///< The query's `ControlBlock`.
  Value begin;    ///< A multiple of `Grain::kAlignment`.
  Value end;      ///< At most `Grain::kMaxLaunchRows` further.
  std::vector<RowTest> tests;
  /// Most rows pass, and the code for a row is short: it is worth unrolling over a tile.
  bool dense = false;
};

/// How a kernel's rows are to be spread over launches, and over the groups of one.
struct Grain {
  static constexpr uint64_t kAlignment = 4096;
  /// Some milliseconds of work on a GPU, so that one query does not hold up others for long.
  static constexpr uint64_t kMaxLaunchRows = uint64_t{1} << 30;

  uint64_t minRowsPerGroup = 1;  ///< Fewer are not worth another group.
  uint64_t maxRowsPerGroup = kMaxLaunchRows;
  uint64_t quickRows = kAlignment;  ///< So many are sure to take little time, or are the fewest.
};

/// One more row for arrays that all workers fill together.
struct Append {
  struct Cell {
    Value array;  ///< Usable anywhere in the kernel, as are `count` and `capacity`.
    Value value;
  };
  std::vector<Cell> cells;
  Value count;     ///< The address of the kI64 number of rows, which goes on past `capacity`.
  Value capacity;  ///< Rows beyond it are not written.
  /// Emits what to do once the arrays have no room left. Optional.
  std::function<void()> whenFull;
};

/// Emits the parts of one kernel that depend on how its threads run. A worker is a thread.
class Worker {
 public:
  virtual ~Worker() = default;

  /// A kI64 address in device memory, as a pointer.
  virtual Value devicePointer(const Value& address) = 0;

  /// Emits a loop that, over all workers, tests each row of [begin, end) once, a tile at a time,
  /// and hands the survivors to `consume`. The loop polls, and is not entered after an error.
  virtual void forEachRow(const RowLoop& loop, FunctionRef<void(const RowCursor&)> consume) = 0;

  /// Within `consume`: whether a worker's next row usually is the one after its last.
  virtual bool visitsNeighbours() const = 0;

  /// Emits a jump that is taken soon after the query was stopped or has failed, and from then on
  /// every time. Most polls read no memory.
  virtual void poll(const Value& control, Label stopped) = 0;

  /// Emits the append of a row, in no fixed order. It is complete when the kernel ends.
  virtual void append(Append row) = 0;

  /// Before the loop: gives what will hold the address of a read-only array, or of a copy that is
  /// quicker to read at random. `array` must be usable anywhere in the kernel.
  virtual Variable nearCopy(const Value& array, size_t /*bytes*/) {
    return array.emitter().variable(array);
  }

  /// A kI32 that spreads workers over the replicas of a table. See `Target::Traits`.
  virtual Value replicaNumber() = 0;

  /// Gives each worker `count` zeroed elements of its own. The result maps a kI32 index to an
  /// element's address. All arrays of a kernel share `Traits::privateBytes`.
  virtual std::function<Value(const Value& index)> privateArray(IrType type, size_t count) = 0;

  /// Within `consume`: the most that `teamMemory` gives. A team is a GPU's block, or one CPU
  /// thread.
  virtual size_t mostTeamBytes() const = 0;
  /// Zeroed, fast memory that the workers of a team share. A kernel has it once, and then no
  /// `privateArray`.
  virtual Value teamMemory(size_t bytes) = 0;
  /// In place of `forEachRow`: every worker of one team runs `consume` with the first row of each
  /// tile of `Grain::kAlignment` rows. The loop has no tests.
  virtual void forEachTileInTeams(const RowLoop& loop, FunctionRef<void(const Value&)> consume) = 0;
  /// There, or after the loop: what the team has written before is seen by all of it afterwards.
  virtual void waitForTeam() = 0;
  /// Waits for the team, and shares out the kI32 numbers below `count` in it.
  virtual void forEachInTeam(const Value& count, FunctionRef<void(const Value&)> body) = 0;

  /// Atomically adds each kI64 to one of the words from `offset` bytes into `array`, which must be
  /// usable anywhere in the kernel.
  virtual void addWords(const Value& array, const Value& offset, std::span<const Value> words) = 0;

  using Combine = FunctionRef<Value(size_t position, const Value&, const Value&)>;
  using Deliver = FunctionRef<void(const std::vector<Value>&)>;

  /// Within `consume`: the most rows that `mergeEqual` makes into one.
  virtual int mostMerged() const { return 1; }
  /// Folds `values` over workers that are here together with the same `key`, if there are enough of
  /// them, and has one for each key `deliver` the outcome. `combine` may not branch.
  virtual void mergeEqual(std::span<const Value> /*key*/, const std::vector<Value>& values,
                          Combine /*combine*/, Deliver deliver) {
    deliver(values);
  }

  /// After the loop: folds `values` over the workers that can do so cheaply, and has one of them
  /// `deliver` the outcome.
  virtual void reduce(const std::vector<Value>& values, Combine combine, Deliver deliver) = 0;

  /// Ends the emitter's function and adds the kernel's entry.
  /// @param heavyRows  One row can take very long, so even a few are worth spreading.
  virtual Grain finish(size_t argumentWords, bool heavyRows) = 0;
};

/// Everything that differs between generating a pipeline for a GPU and for a CPU.
class Target {
 public:
  struct Traits {
    /// For atomic operations among all workers.
    std::string_view atomicScope;
    /// The most replicas of a table that help against contention.
    unsigned replicas;
    /// With that many, each has one worker, which needs no atomic operations.
    bool exclusiveReplicas;
    /// Fast memory that a worker can have to itself, in bytes.
    size_t privateBytes;
    /// The most rows of a loop that one worker consumes in one launch.
    uint64_t maxRowsPerWorker;
    /// What a worker takes from a shared heap at a time.
    unsigned heapChunkBytes;
    /// A worker waits for each miss of the caches, unless it prefetches. Else others hide it.
    bool prefetches = false;
    /// The host can follow the addresses that kernels store.
    bool sharesHostMemory = false;
    /// A worker that takes a long branch holds up no other.
    bool branchesFreely = false;
    /// `Worker::addWords` takes little longer for several than for one.
    bool addsWordsAtOnce = false;
    /// Arithmetic on a short vector costs as much as on one number.
    bool hasVectors = false;
    /// As `maxRowsPerWorker`.
    uint64_t maxRowsPerTeam = Grain::kMaxLaunchRows;
  };

  virtual ~Target() = default;
  virtual const Traits& traits() const = 0;
  /// `emit` must outlive the result.
  virtual std::unique_ptr<Worker> startKernel(Emitter& emit) const = 0;
};

std::unique_ptr<Target> makeCpuTarget(unsigned threads);
/// For a GPU that need not be present, such as 90.
std::unique_ptr<Target> makeCudaTarget(int computeCapability);
std::unique_ptr<Target> makeTarget(const ComputeDevice& device);

}  // namespace kiln
