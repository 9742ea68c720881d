#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/SqlValue.h"
#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Target/Target.h"

// What code generation makes of a plan: steps that run in order over a frame of 64-bit slots.
// Every address, size and literal reaches a kernel through a slot, never through its code.

namespace kiln {

struct Node;

struct Slot {
  uint32_t index = 0;
  auto operator<=>(const Slot&) const = default;
};

/// The state of one run.
class Frame {
 public:
  Frame(ComputeDevice& device, Queue& queue, const StopToken& stop, std::vector<uint64_t> slots)
      : device_(device),
        queue_(queue),
        stop_(stop),
        slots_(std::move(slots)),
        memory_(slots_.size()) {}

  ComputeDevice& device() const { return device_; }
  Queue& queue() const { return queue_; }
  const StopToken& stop() const { return stop_; }

  /// Set while a pipeline takes only some rows of its source, for a result that streams.
  struct Range {
    uint64_t begin;
    uint64_t end;
    uint64_t mostRows;     ///< That its sink should take.
    uint64_t tooMany = 0;  ///< How many came, if they were more.
  };
  std::optional<Range> range;
  /// The calls that DuckDB has worked out for some rare values.
  std::vector<ExprPtr> delegated;
  /// How many of the rows of `source` the running pipeline takes.
  uint64_t rowsTaken(Slot source) const {
    return range ? range->end - range->begin : slots_[source.index];
  }

  std::vector<uint64_t>& slots() { return slots_; }
  uint64_t& operator[](Slot slot) { return slots_[slot.index]; }
  const DeviceMemory& memory(Slot slot) const { return memory_[slot.index]; }

  /// Points `slot` into `memory`, which then lives until the last step that uses the slot.
  void hold(Slot slot, DeviceMemory memory, size_t offset = 0) {
    slots_[slot.index] = memory.address() + offset;
    memory_[slot.index] = std::move(memory);
  }
  void release(Slot slot) { memory_[slot.index] = {}; }

  void allocate(Slot slot, size_t bytes) {
    release(slot);
    hold(slot, queue_.allocate(bytes));
  }
  void allocateZeroed(Slot slot, size_t bytes) {
    allocate(slot, bytes);
    queue_.fill(slots_[slot.index], 0, bytes);
  }

 private:
  ComputeDevice& device_;
  Queue& queue_;
  const StopToken& stop_;
  std::vector<uint64_t> slots_;
  std::vector<DeviceMemory> memory_;
};

using Counters = std::span<const uint64_t>;

/// The first words of every kernel's arguments.
enum ArgumentWord : uint8_t {
  kControlWord,   ///< The address of the `ControlBlock`.
  kCountersWord,  ///< The address of the pipeline's counters, which start at 0.
  kBeginWord,
  kEndWord,
  kProfilingWord,  ///< Whether to count, in counter 0, the rows that reach the sink.
  kSpillWord,      ///< The address of the words from kMaxArgumentWords on.
  kFirstSlotWord,
};
inline constexpr size_t kMaxArgumentWords = 480;

/// No row outside these passes a scan's tests. Each is a multiple of `Grain::kAlignment`, or no
/// limit.
struct RowSpanToScan {
  uint64_t first = 0;
  uint64_t end = UINT64_MAX;
};

/// One kernel over the rows of one source.
struct Pipeline {
  std::optional<IrModule> ir;  ///< Until it is compiled.
  Grain grain;
  Slot rows;
  RowSpanToScan span;
  /// If set, narrows that further in each run.
  std::function<RowSpanToScan(Frame&)> spanOfRun;
  std::vector<Slot> arguments;  ///< From kFirstSlotWord on.
  size_t counters = 1;
  /// The arrays of which a launch reads only the elements of its own rows.
  std::vector<Slot> scanned;
  /// Which of its visits to a line follow each other so closely that they are not random accesses.
  enum class Nearby : uint8_t { None, AllButAtomics, All };
  Nearby nearby = Nearby::None;
  /// It may end the run with a `Failure` after which the query starts again in another way.
  bool mayRestart = false;

  /// Set up the sinks, before each attempt.
  std::vector<std::function<void(Frame&)>> start;
  /// Read the counters, which makes the host wait. One that returns false has asked for more room,
  /// and the pipeline runs again.
  std::vector<std::function<bool(Frame&, Counters)>> finish;
  /// If set, rows are taken in growing ranges until this says that the rest is not needed.
  std::function<bool(Counters)> satisfied;
  /// While this slot is not 0, an attempt takes only samples of at least so many rows each, from
  /// the end of the source back to its start.
  std::optional<Slot> samples;

  /// Bytes read from each row of the source, and from each row that reaches the sink.
  double streamedBytes = 0;
  double fetchedBytes = 0;
};

/// Work of the host, or of precompiled kernels.
struct HostWork {
  std::function<void(Frame&)> run;
  std::vector<Slot> uses;
  bool readsDevice = false;  ///< Then it runs only if no earlier kernel failed.
};

struct Step {
  std::vector<std::string> description;  ///< The source, and then each stage. May be empty.
  std::variant<Pipeline, HostWork> work;
  /// The operator whose state it fills; null for the result. It points into the plan.
  const Node* owner = nullptr;

  /// After this step, those from `first` to it run again while the slot is not 0.
  struct Loop {
    size_t first;
    Slot goesOn;
  };
  std::optional<Loop> loop;
};

/// What a kernel means by the status `ControlBlock::kFirstError + i`.
struct Failure {
  enum class Kind : uint8_t {
    Error,
    Unsupported,  ///< Kiln has no code for a value, which may be a valid one.
    SumInDoubt,   ///< What `FloatSums::Wide` prevents.
    SumOffScale,  ///< What `FloatSums::Bounded` does.
  };
  std::string message;
  std::optional<Facts> culprit;  ///< Of the value in `ControlBlock::detail`, for the "{}".
  Kind kind = Kind::Error;
  ExprPtr call;  ///< That fails or refuses the value, if it is one.
  /// If there is no culprit, those of the call's arguments that are in `ControlBlock::detail`.
  std::vector<std::pair<size_t, Facts>> operands;

  /// What such a value takes of `ControlBlock::detail`.
  static size_t wordsFor(const Facts& facts) {
    return facts.isPlainString() || facts.irType().bits > 64 ? 2 : 1;
  }
};

struct ColumnUse {
  ColumnPtr column;
  Slot values;
  Slot validity;
  Slot bytes;
};

struct RankIndexUse {
  ColumnPtr column;
  Slot words;
};

struct ConstantBytes {
  std::string bytes;
  Slot address;
};

/// A value that each run supplies: its bits in a wide slot, or a string's address and length.
struct ParameterUse {
  size_t index;
  Type type;
  Slot slot;
};

/// One column of the result, as arrays in device memory.
struct ResultColumn {
  std::string name;
  Facts facts;
  Slot values;  ///< Unsigned offsets from `base`, floats, or addresses of strings.
  int width;
  Int128 base;
  std::optional<Slot> lengths;  ///< uint32_t, of a plain string.
  std::optional<Slot> nulls;    ///< A byte for each row.
  /// If this is not 0, `values` has memory of its own that no budget counts, and is as wide as
  /// Arrow's array, which may take it over.
  std::optional<Slot> isGift;
};

/// Memory for the strings that one pipeline makes.
struct Heap {
  Slot address;
  Slot capacity;
  Slot used;
};

/// Columns in one allocation that the host can read or write.
struct HostRows {
  Slot rows;
  std::vector<ResultColumn> columns;
  std::optional<Heap> heap;  ///< With all their plain strings, unless the host reads them in place.
};

/// Expressions that are worked out outside the kernels. A column's id is its position in
/// `arguments`.
struct DelegatedRows {
  std::vector<ExprPtr> exprs;
  HostRows arguments;
  HostRows results;
  bool groups = false;  ///< See `ForeignEvaluator::evaluate`.
  /// Of the results, once their number is known.
  std::function<void(Frame&)> allocate;
};

struct Program {
  std::vector<uint64_t> slots;  ///< Their values at the start of a run.
  std::vector<ColumnUse> columns;
  std::vector<RankIndexUse> rankIndexes;
  std::vector<ConstantBytes> constants;
  std::vector<ParameterUse> parameters;
  std::vector<Failure> failures;
  std::vector<Heap> heaps;  ///< They live to the end of the run.
  std::vector<Step> steps;

  /// The steps from this pipeline on can run again for each range of its source's rows, and so give
  /// the result in pieces, in its order.
  size_t firstRangedStep = 0;
  bool keepsEveryRow = false;  ///< The result has one for each row of that source.
  double estimatedRows = 0;
  HostRows result;

  struct Delegated {
    ExprPtr expr;
    bool isLookup = false;  ///< It was worked out for each value, while generating.
  };
  std::vector<Delegated> delegated;
};

}  // namespace kiln
