#pragma once

#include <array>
#include <deque>
#include <limits>
#include <map>
#include <set>

#include "QueryEngine/Codegen/ProgramBuilder.h"
#include "QueryEngine/Codegen/RareValues.h"
#include "QueryEngine/Ir/Backlog.h"

namespace kiln {

/// A larger table is worth prefetching from.
inline constexpr double kCacheBytes = 2 << 20;
/// A larger one is in no cache, so that even a rare miss costs much.
inline constexpr double kLastCacheBytes = 16 << 20;

/// One pipeline while it is generated: its code, its arguments, and what the host does around it.
class PipelineBuilder final : public ValueContext {
 public:
  /// @param rows  Holds the number of rows of the source, which `source` names for people.
  PipelineBuilder(ProgramBuilder& builder, std::string source, Slot rows);

  /// Emits the kernel's one loop, and then adds the pipeline to the program.
  /// @param dense  See `RowLoop`.
  void generate(std::vector<RowTest> tests, bool dense,
                FunctionRef<void(const RowCursor&)> consume);
  /// The same with `Worker::forEachTileInTeams`. No worker may leave its team, so `consume` cannot
  /// fail, and polls only in `cutShortIfStopped`.
  void generateByTeams(FunctionRef<void(const Value& firstRow)> consume);

  ProgramBuilder& builder() { return builder_; }
  Worker& worker() { return *worker_; }
  Pipeline& pipeline() { return pipeline_; }
  std::string_view atomicScope() const { return builder_.traits().atomicScope; }

  /// Where the rows of this launch end.
  Value endRow() { return word(kEndWord); }
  /// A slot's value, usable anywhere in the kernel. More than 64 bits take a wide slot.
  Value argument(Slot slot, IrType type = kI64);
  Value pointer(Slot slot);
  /// `pointer` for an array that is read only at the loop's row, which lets it be streamed.
  Value scannedPointer(Slot slot);
  /// `pointer` for memory that this kernel changes. Call it before any load from there.
  Value writablePointer(Slot slot);
  bool writes(Slot slot) const { return written_.contains(slot); }
  /// A variable that each worker sets to `initial` once, and keeps from row to row.
  Variable workerVariable(IrType type, Int128 initial = 0);

  /// A variable that is 0 at the start of each row of the source.
  Variable rowVariable(IrType type);

  /// The position of a new counter among those that `Pipeline::finish` gets.
  size_t addCounter();
  Value counterAddress(size_t counter);
  /// After the loop: adds a kI64 of each worker's to a counter.
  void addToCounter(size_t counter, const Value& own);

  /// Emits `code` after the loop, where every worker runs it once.
  void afterLoop(std::function<void()> code) { epilogue_.push_back(std::move(code)); }
  /// Makes every worker stop soon, with a status that needs no detail.
  void stopWith(uint32_t status);
  void abandonRow() { emit_.jump(rowEnd_); }
  /// Emits `body`, whose polls leave only it and not the row. So it can also run after the loop.
  void cutShortIfStopped(FunctionRef<void()> body);

  /// Whether about `rows` rows that each visit some place in `bytes` of memory gain by prefetching
  /// it, and going on `later`.
  bool gainsByPrefetching(double bytes, double rows, double cacheBytes = kCacheBytes) const;
  /// If so: emits `rest`, which runs once some hundred more rows have come this far, in their
  /// order. It may use the row's values, but can hand nothing back, and cannot jump out.
  /// @param prefetch  Asks for the memory at a `place`, which is a kI64.
  void later(const Value& place, FunctionRef<void(const Value&)> prefetch,
             FunctionRef<void()> rest);

  /// About how many rows reach the code that is emitted next.
  double expectedRows = std::numeric_limits<double>::infinity();

  /// Adds a stage to the pipeline's description.
  void describe(std::string stage) { description_.push_back(std::move(stage)); }
  /// Counts a row that reaches the sink.
  void countOutput() { output_.set(output_.get() + (aside_ ? 0 : 1)); }
  /// Emits `body`, whose sinks are not the one whose rows are counted.
  void aside(FunctionRef<void()> body);
  /// Notes for the profile that a source's array is read.
  void countRead(Slot array, double bytes, bool everyRow);

  /// Call it where the address of a string is stored. Otherwise the next row takes the room of
  /// those that this one has made.
  void keepStrings();
  /// The heap, once `allocateBytes` has been used.
  const std::optional<Heap>& heap() const { return heap_; }

  Emitter& emitter() override { return emit_; }
  Value argument(IrType type, Int128 bits) override;
  Value constantBytes(std::string_view bytes) override;
  SqlValue parameter(size_t index, const Type& type) override;
  const UserFunctions& userFunctions() const override { return builder_.options().functions; }
  Value allocateBytes(const Value& length) override;
  void withPassingStrings(FunctionRef<void()> body) override;
  void raiseIf(const Bool& condition, std::string message,
               const SqlValue* culprit = nullptr) override;
  void catchErrors(Label onError, FunctionRef<void()> body) override;
  void refuseIf(const Bool& condition, std::string reason) override;
  bool answersRareValues() const override;
  std::string catchRefusals(Label onRefusal, FunctionRef<void()> body) override;
  Value askFor(RareCall call, const SqlValue& arguments) override;
  /// Stops the query, whatever `catchErrors` says.
  void stopIf(const Bool& condition, Failure failure);
  void poll() override;
  void countPass(Int128 mostBytes) override;
  SqlValue load(const ColumnPtr& column, const Value& row) override;
  SqlValue perEntry(const SqlValue& coded,
                    FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) override;
  std::optional<SqlValue> perUsedEntry(
      const SqlValue& coded,
      FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) override;
  SqlValue evaluateExternally(const Expr& expr, const SqlValue& coded,
                              const Expr& written) override;
  uint64_t knownRows() override { return builder_.program().slots[pipeline_.rows.index]; }
  const std::string& timeZone() const override { return builder_.options().timeZone; }

 private:
  Value word(size_t position, IrType type = kI64);
  void finish();
  /// Emits a row's code, or a `later` part of it.
  void emitStage(FunctionRef<void()> body);
  /// A variable that is 0 each time the stage starts.
  Variable stageVariable(IrType type);
  void raise(const Value& status, std::span<const Value> detail);
  void makeErrorVariables();
  void addHeap();

  ProgramBuilder& builder_;
  std::vector<std::string> description_;
  Pipeline pipeline_;
  IrModule ir_;
  Emitter emit_;
  std::unique_ptr<Worker> worker_;

  std::map<Slot, size_t> positions_;
  std::set<Slot> written_;
  std::set<Slot> scanned_;
  std::set<Slot> counted_;
  std::vector<std::function<void()>> epilogue_;
  Value control_;
  Variable output_;
  bool aside_ = false;

  Value row_;
  std::deque<Backlog> backlogs_;  ///< Each comes before those that it feeds.
  unsigned laterStages_ = 0;      ///< That were begun.
  Anchor stageStart_;
  Label rowEnd_;
  Label onError_;
  /// The status, and the words of detail.
  std::array<Variable, 1 + ControlBlock::kDetailWords> error_;
  size_t detailWords_ = 0;  ///< The most that any error has.
  bool raises_ = false;

  std::optional<Label> onRefusal_;
  std::string refusal_;
  std::optional<RareValues> rareValues_;

  std::optional<Label> onStop_;
  Int128 bytesSincePoll_ = 0;
  bool polls_ = false;

  std::optional<Heap> heap_;
  size_t heapCounter_ = 0;
  struct HeapChunk {
    Variable start;
    Variable next;
    Variable end;
    Variable rowBytes;  ///< What this row has asked for.
    Variable keeps;     ///< Whether it has stored the address of a string.
  };
  const HeapChunk& heapChunk();
  void reuseRoomFrom(const Value& offset);
  void reuseRoomOfRow();
  std::optional<HeapChunk> heapChunk_;  ///< The worker's own.
};

}  // namespace kiln
