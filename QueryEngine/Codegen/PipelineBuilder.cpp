#include "QueryEngine/Codegen/PipelineBuilder.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <cstddef>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/Tuples/Layout.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Adds the words from which the host rebuilds a value for a message.
void addDetail(const SqlValue& value, std::vector<Value>& words) {
  const Value& bits = value.bits;
  words.push_back(value.type().isFloating() ? bits.to(kF64).bitcast(kI64) : bits.to(kI64));
  if (Failure::wordsFor(value.facts) == 1) return;
  words.push_back(value.facts.isPlainString() ? value.length.toUnsigned(kI64)
                                              : (bits >> 64).to(kI64));
}

/// Notes the arguments of the failure's call that its text does not show. They are at hand in
/// registers, and only the code for a failed row touches them. A string would have to be kept.
void addOperands(std::span<const SqlValue> arguments, Failure& failure, std::vector<Value>& words) {
  const std::vector<ExprPtr>& written = failure.call->args;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Facts& facts = arguments[i].facts;
    const auto isSame = [&](const ExprPtr& other) { return sameExpr(*other, *written[i]); };
    if (written[i]->isLiteral() || facts.type.isString() ||
        std::ranges::any_of(std::span(written).first(i), isSame) ||
        words.size() + Failure::wordsFor(facts) > ControlBlock::kDetailWords) {
      continue;
    }
    failure.operands.emplace_back(i, facts);
    addDetail(arguments[i], words);
  }
}

}  // namespace

PipelineBuilder::PipelineBuilder(ProgramBuilder& builder, std::string source, Slot rows)
    : builder_(builder),
      description_{std::move(source)},
      pipeline_{.rows = rows},
      ir_("kiln_pipeline"),
      emit_(ir_, "body"),
      worker_(builder.options().target.startKernel(emit_)) {
  builder.options().stop.check();
  ir_.isOfQuery = true;
  emit_.at(emit_.entry(), [&] { control_ = worker_->devicePointer(word(kControlWord)); });
  output_ = workerVariable(kI64);
  makeErrorVariables();
}

void PipelineBuilder::makeErrorVariables() {
  for (Variable& part : error_) part = emit_.variable(&part == error_.data() ? kI32 : kI64);
}

void PipelineBuilder::generate(std::vector<RowTest> tests, bool dense,
                               FunctionRef<void(const RowCursor&)> consume) {
  worker_->forEachRow({control_, word(kBeginWord), word(kEndWord), std::move(tests), dense},
                      [&](const RowCursor& cursor) {
                        row_ = cursor.row();
                        emitStage([&] { consume(cursor); });
                      });
  finish();
}

void PipelineBuilder::generateByTeams(FunctionRef<void(const Value&)> consume) {
  worker_->forEachTileInTeams({control_, word(kBeginWord), word(kEndWord)},
                              [&](const Value& first) {
                                emitStage([&] {
                                  onStop_.reset();
                                  consume(first);
                                });
                              });
  finish();
}

void PipelineBuilder::finish() {
  for (const Backlog& backlog : backlogs_) backlog.workOff();
  for (const auto& code : epilogue_) code();
  emit_.ifRarely(word(kProfilingWord) != 0, [&] { addToCounter(0, output_.get()); });
  const size_t words = std::min(kFirstSlotWord + pipeline_.arguments.size(), kMaxArgumentWords);
  pipeline_.grain = worker_->finish(words, polls_);
  pipeline_.scanned.assign(scanned_.begin(), scanned_.end());
  pipeline_.ir.emplace(std::move(ir_));
  builder_.program().steps.push_back({std::move(description_), std::move(pipeline_)});
}

bool PipelineBuilder::gainsByPrefetching(double bytes, double rows, double cacheBytes) const {
  constexpr double kFewestRows = 1 << 17;  // To repay the compiling.
  constexpr unsigned kMostStages = 16;     // Each takes room on the stack.
  // The next row would take the room of the strings that this one has made.
  if (!builder_.traits().prefetches || heap_ || laterStages_ >= kMostStages) return false;
  return (bytes > cacheBytes && rows >= kFewestRows) || isForced(Forced::Prefetching);
}

void PipelineBuilder::later(const Value& place, FunctionRef<void(const Value&)> prefetch,
                            FunctionRef<void()> rest) {
  ++laterStages_;
  const auto outer = std::tuple(stageStart_, rowEnd_, onError_, onStop_, error_, heapChunk_);
  heapChunk_.reset();
  makeErrorVariables();
  backlogs_.push_front(Backlog(place, prefetch, [&] { emitStage(rest); }));
  std::tie(stageStart_, rowEnd_, onError_, onStop_, error_, heapChunk_) = outer;
}

void PipelineBuilder::emitStage(FunctionRef<void()> body) {
  emit_.block([&](Label rowEnd) {
    rowEnd_ = rowEnd;
    emit_.block([&](Label failed) {
      onError_ = failed;
      onStop_ = rowEnd;
      stageStart_ = emit_.anchor();
      body();
      reuseRoomOfRow();
      onStop_.reset();
      emit_.jump(rowEnd);
    });
    if (!raises_) return;
    const Value before = atomicCompareExchange(control_ + offsetof(ControlBlock, status),
                                               emit_.constant(kI32, ControlBlock::kRunning),
                                               error_[0].get(), Ordering::Relaxed, atomicScope());
    emit_.ifThen(before == ControlBlock::kRunning, [&] {
      for (size_t i = 0; i < detailWords_; ++i) {
        emit_.store(control_ + (offsetof(ControlBlock, detail) + i * sizeof(uint64_t)),
                    error_.at(1 + i).get());
      }
    });
  });
}

Value PipelineBuilder::word(size_t position, IrType type) {
  Value words = emit_.functionArgument(0);
  if (position >= kMaxArgumentWords) {
    words = worker_->devicePointer(word(kSpillWord));
    position -= kMaxArgumentWords;
  }
  return emit_.loadInvariant(type, words + position * sizeof(uint64_t));
}

Value PipelineBuilder::argument(Slot slot, IrType type) {
  Value value;
  if (type.bits > 64) {
    const Value low = argument(slot);
    const Value high = argument(Slot{slot.index + 1});
    emit_.at(emit_.entry(), [&] { value = low.toUnsigned(type) | (high.to(type) << 64); });
    return value;
  }
  scanned_.erase(slot);
  const auto [entry, isNew] = positions_.emplace(slot, kFirstSlotWord + positions_.size());
  if (isNew) pipeline_.arguments.push_back(slot);
  const size_t position = entry->second;
  emit_.at(emit_.entry(),
           [&] { value = type == kI1 ? word(position).to(kI1) : word(position, type); });
  return value;
}

Value PipelineBuilder::argument(IrType type, Int128 bits) {
  return argument(
      type.bits > 64 ? builder_.addWideSlot(bits) : builder_.addSlot(static_cast<uint64_t>(bits)),
      type);
}

Value PipelineBuilder::pointer(Slot slot) {
  Value address = argument(slot);
  emit_.at(emit_.entry(), [&] { address = worker_->devicePointer(address); });
  return address;
}

Value PipelineBuilder::scannedPointer(Slot slot) {
  const bool onlyScanned = scanned_.contains(slot) || !positions_.contains(slot);
  const Value address = pointer(slot);
  if (onlyScanned) scanned_.insert(slot);
  return address;
}

Value PipelineBuilder::writablePointer(Slot slot) {
  written_.insert(slot);
  return pointer(slot);
}

Variable PipelineBuilder::workerVariable(IrType type, Int128 initial) {
  const Variable variable = emit_.variable(type);
  emit_.at(emit_.entry(), [&] { variable.set(initial); });
  return variable;
}

Variable PipelineBuilder::rowVariable(IrType type) {
  if (laterStages_ == 0) return stageVariable(type);
  const Variable variable = workerVariable(type);
  const Variable owner = workerVariable(kI64);
  emit_.at(stageStart_, [&] {
    variable.set(select(owner.get() == row_, variable.get(), 0));
    owner.set(row_);
  });
  return variable;
}

Variable PipelineBuilder::stageVariable(IrType type) {
  const Variable variable = emit_.variable(type);
  emit_.at(stageStart_, [&] { variable.set(0); });
  return variable;
}

size_t PipelineBuilder::addCounter() {
  if (pipeline_.counters == ControlBlock::kCounters) {
    throw notSupported("more than ", ControlBlock::kCounters - 3,
                       " DISTINCT aggregates in one grouping");
  }
  return pipeline_.counters++;
}

Value PipelineBuilder::counterAddress(size_t counter) {
  Value address;
  emit_.at(emit_.entry(), [&] {
    address = worker_->devicePointer(word(kCountersWord)) + counter * sizeof(uint64_t);
  });
  return address;
}

void PipelineBuilder::addToCounter(size_t counter, const Value& own) {
  worker_->reduce(
      {own}, [](size_t, const Value& a, const Value& b) { return a + b; },
      [&](const std::vector<Value>& total) {
        atomicUpdate(AtomicOp::Add, counterAddress(counter), total[0], atomicScope());
      });
}

void PipelineBuilder::aside(FunctionRef<void()> body) {
  const bool outer = std::exchange(aside_, true);
  body();
  aside_ = outer;
}

void PipelineBuilder::stopWith(uint32_t status) {
  const Value address = control_ + offsetof(ControlBlock, status);
  emit_.ifThen(atomicLoad(kI32, address, Ordering::Relaxed, atomicScope()) == 0, [&] {
    atomicCompareExchange(address, emit_.constant(kI32, ControlBlock::kRunning),
                          emit_.constant(kI32, status), Ordering::Relaxed, atomicScope());
  });
}

void PipelineBuilder::countRead(Slot array, double bytes, bool everyRow) {
  if (!counted_.insert(array).second) return;
  (everyRow ? pipeline_.streamedBytes : pipeline_.fetchedBytes) += bytes;
}

Value PipelineBuilder::constantBytes(std::string_view bytes) {
  const Slot address = builder_.addSlot();
  builder_.program().constants.push_back({std::string(bytes), address});
  return pointer(address);
}

SqlValue PipelineBuilder::parameter(size_t index, const Type& type) {
  const Slot slot = builder_.addWideSlot(0);
  builder_.program().parameters.push_back({index, type, slot});
  if (type.isString()) {
    const Value bytes = pointer(slot);
    return SqlValue::string(bytes, argument(Slot{slot.index + 1}, kI32), INT32_MAX, false);
  }
  if (type.isFloating()) return SqlValue::floating(type, argument(slot, Facts{type}.irType()));
  return SqlValue::integer(type, argument(slot, narrowestInteger(type.range())), type.range());
}

void PipelineBuilder::addHeap() {
  const Heap heap{builder_.addSlot(), builder_.addSlot(), builder_.addSlot()};
  heap_ = heap;
  heapCounter_ = addCounter();
  builder_.program().heaps.push_back(heap);

  pipeline_.start.emplace_back([heap, rows = pipeline_.rows](Frame& frame) {
    constexpr uint64_t kLeast = uint64_t{1} << 18;
    constexpr uint64_t kMostAtFirst = uint64_t{1} << 28;
    const uint64_t affordable = frame.device().memoryUse().limit / 16 + 1;
    uint64_t& capacity = frame[heap.capacity];
    if (capacity == 0)
      capacity = std::min({kLeast + frame.rowsTaken(rows) * 256, kMostAtFirst, affordable});
    frame.allocate(heap.address, capacity);
  });
  pipeline_.finish.emplace_back([heap, counter = heapCounter_](Frame& frame, Counters counters) {
    frame[heap.used] = counters[counter];
    if (counters[counter] <= frame[heap.capacity]) return true;
    // Each row that found the heap full asked for a whole chunk, so the count may be far too high.
    const uint64_t asked = std::min(counters[counter], frame.device().memoryUse().limit / 4);
    frame[heap.capacity] = std::max(asked, frame[heap.capacity] * 4);
    return false;
  });
}

const PipelineBuilder::HeapChunk& PipelineBuilder::heapChunk() {
  if (!heapChunk_)
    heapChunk_ = {workerVariable(kI64), workerVariable(kI64), workerVariable(kI64),
                  stageVariable(kI64), stageVariable(kI1)};
  return *heapChunk_;
}

void PipelineBuilder::withPassingStrings(FunctionRef<void()> body) {
  const Value before = heapChunk().next.get();
  const Variable keeps = heapChunk().keeps;
  const Bool keptBefore = keeps.test();
  keeps.set(emit_.boolean(false));
  body();
  reuseRoomFrom(before);
  keeps.set(keptBefore | keeps.test());
}

void PipelineBuilder::keepStrings() { heapChunk().keeps.set(emit_.boolean(true)); }

void PipelineBuilder::reuseRoomFrom(const Value& offset) {
  const HeapChunk& own = heapChunk();
  // A later chunk lies higher.
  own.next.set(select(own.keeps.test(), own.next.get(), maximum(offset, own.start.get())));
}

void PipelineBuilder::reuseRoomOfRow() {
  if (!heap_) return;
  const HeapChunk& own = heapChunk();
  const Variable before = emit_.variable(kI64);
  emit_.at(stageStart_, [&] { before.set(own.next.get()); });
  reuseRoomFrom(before.get());
}

Value PipelineBuilder::allocateBytes(const Value& length) {
  const HeapChunk& own = heapChunk();
  if (!heap_) addHeap();
  const Heap heap = heap_.value_or(Heap{});
  const Value bytes = length.toUnsigned(kI64);
  own.rowBytes.set(own.rowBytes.get() + bytes);
  emit_.ifThen(own.next.get() + bytes > own.end.get(), [&] {
    constexpr int kMostSpareBytes = 1 << 16;
    // With room to spare, the next row's may fit where these were.
    const Value chunk = maximum(bytes + minimum(own.rowBytes.get() * 2, kMostSpareBytes),
                                builder_.traits().heapChunkBytes);
    const Value start =
        atomicUpdate(AtomicOp::Add, counterAddress(heapCounter_), chunk, atomicScope());
    emit_.ifRarely(start + chunk > argument(heap.capacity), [&] {
      stopWith(ControlBlock::kHeapFull);
      abandonRow();
    });
    own.start.set(start);
    own.next.set(start);
    own.end.set(start + chunk);
  });
  const Value offset = own.next.get();
  own.next.set(offset + bytes);
  return writablePointer(heap.address) + offset;
}

void PipelineBuilder::raise(const Value& status, std::span<const Value> detail) {
  raises_ = true;
  detailWords_ = std::max(detailWords_, detail.size());
  error_[0].set(status);
  // A word that was left as it is would have to be carried from row to row.
  for (size_t i = 0; i < ControlBlock::kDetailWords; ++i)
    error_.at(1 + i).set(i < detail.size() ? detail[i] : emit_.constant(kI64, 0));
  emit_.jump(onError_);
}

void PipelineBuilder::raiseIf(const Bool& condition, std::string message, const SqlValue* culprit) {
  emit_.ifRarely(condition, [&] {
    std::vector<Failure>& failures = builder_.program().failures;
    const Value status = argument(kI32, ControlBlock::kFirstError + failures.size());
    Failure& failure = failures.emplace_back(Failure{std::move(message)});
    if (currentCall != nullptr && !currentCall->isCall("error"))
      failure.call = std::make_shared<Expr>(*currentCall);
    std::vector<Value> detail;
    if (culprit != nullptr) {
      failure.culprit = culprit->facts;
      addDetail(*culprit, detail);
      if (culprit->facts.isPlainString()) keepStrings();
    } else if (failure.call) {
      addOperands(currentArguments, failure, detail);
    }
    raise(status, detail);
  });
}

void PipelineBuilder::catchErrors(Label onError, FunctionRef<void()> body) {
  const Label outer = std::exchange(onError_, onError);
  body();
  onError_ = outer;
}

bool PipelineBuilder::answersRareValues() const {
  const CodegenOptions& options = builder_.options();
  return options.evaluator != nullptr && options.delegation >= Delegation::IfCheaper && !onRefusal_;
}

std::string PipelineBuilder::catchRefusals(Label onRefusal, FunctionRef<void()> body) {
  onRefusal_ = onRefusal;
  const boost::scope::scope_exit leave([this] { onRefusal_.reset(); });
  body();
  return std::exchange(refusal_, {});
}

Value PipelineBuilder::askFor(RareCall call, const SqlValue& arguments) {
  return (rareValues_ ? *rareValues_ : rareValues_.emplace(*this)).ask(std::move(call), arguments);
}

void PipelineBuilder::refuseIf(const Bool& condition, std::string reason) {
  if (onRefusal_) {
    refusal_ = std::move(reason);
    return emit_.ifRarely(condition, [&] { emit_.jump(*onRefusal_); });
  }
  stopIf(condition,
         {.message = std::move(reason),
          .kind = Failure::Kind::Unsupported,
          .call = currentCall != nullptr ? std::make_shared<Expr>(*currentCall) : nullptr});
}

void PipelineBuilder::stopIf(const Bool& condition, Failure failure) {
  emit_.ifRarely(condition, [&] {
    std::vector<Failure>& failures = builder_.program().failures;
    stopWith(ControlBlock::kFirstError + static_cast<uint32_t>(failures.size()));
    failures.push_back(std::move(failure));
    pipeline_.mayRestart = true;
    abandonRow();
  });
}

void PipelineBuilder::poll() {
  if (!onStop_) return;
  polls_ = true;
  worker_->poll(control_, *onStop_);
}

void PipelineBuilder::countPass(Int128 mostBytes) {
  bytesSincePoll_ += mostBytes;
  if (bytesSincePoll_ < kBytesPerPoll) return;
  bytesSincePoll_ = 0;
  poll();
}

void PipelineBuilder::cutShortIfStopped(FunctionRef<void()> body) {
  emit_.block([&](Label end) {
    const std::optional<Label> outer = std::exchange(onStop_, end);
    body();
    onStop_ = outer;
  });
}

SqlValue PipelineBuilder::load(const ColumnPtr& column, const Value& row) {
  return builder_.stored(column)->load(*this, row);
}

SqlValue PipelineBuilder::perEntry(const SqlValue& coded,
                                   FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) {
  const ColumnPtr& dictionary = coded.facts.dictionary;
  const uint64_t entries = dictionary->rows();
  const auto values = std::make_shared<Layout>(builder_, Layout::Order::Columns);
  const auto errors = std::make_shared<Layout>(builder_, Layout::Order::Records);
  StoredPtr result;
  std::vector<ArrayPtr> error;

  PipelineBuilder each(builder_, concat("each of ", entries, " dictionary entries"),
                       builder_.addSlot(entries));
  each.generate({}, false, [&](const RowCursor& cursor) {
    for (const Variable& part : each.error_) part.set(0);
    each.emit_.block([&](Label done) {
      each.catchErrors(done, [&] {
        const SqlValue value = function(each, each.load(dictionary, cursor.row()));
        result = values->add(value.facts);
        values->seal();
        storeCells(each, result->encode(each, value), cursor.row());
        each.countOutput();
        each.error_[0].set(0);  // Whatever was raised, a TRY caught it.
      });
    });
    if (each.raises_) {
      for (size_t i = 0; i <= each.detailWords_; ++i)
        error.push_back(errors->addArray(i == 0 ? kI32 : kI64));
      errors->seal();
      for (size_t i = 0; i < error.size(); ++i) {
        error[i]->store(each, cursor.row(), each.error_.at(i).get());
      }
    }
    each.pipeline_.start.emplace_back([values, errors, entries](Frame& frame) {
      values->allocate(frame, entries);
      errors->allocate(frame, entries);
    });
  });

  if (!error.empty()) {
    const Value status = error[0]->load(*this, coded.bits);
    emit_.ifRarely(status != 0, [&] {
      std::vector<Value> detail;
      for (size_t i = 1; i < error.size(); ++i) detail.push_back(error[i]->load(*this, coded.bits));
      raise(status, detail);
    });
  }
  return result->load(*this, coded.bits);
}

std::optional<SqlValue> PipelineBuilder::perUsedEntry(
    const SqlValue& coded, FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) {
  // With more rows for each entry, the test in each row costs more than unused entries can.
  constexpr uint64_t kMostRowsPerEntry = 32;
  constexpr uint64_t kFewestEntries = 4096;
  const ColumnPtr& dictionary = coded.facts.dictionary;
  const uint64_t entries = dictionary->rows();
  const bool pays = builder_.traits().branchesFreely && entries >= kFewestEntries &&
                    knownRows() <= entries * kMostRowsPerEntry;
  if (!pays && !isForced(Forced::LazyEntries)) return std::nullopt;

  const auto values = std::make_shared<Layout>(builder_, Layout::Order::Records);
  const auto marks = std::make_shared<Layout>(builder_, Layout::Order::Columns);
  const ArrayPtr known = marks->addArray(kI32);
  marks->seal();
  writablePointer(known->address);
  const Value mark = known->element(*this, coded.bits);
  StoredPtr result;
  // Workers that race store equal values.
  emit_.ifThen(atomicLoad(kI32, mark, Ordering::Acquire, atomicScope()) == 0, [&] {
    const SqlValue value = function(*this, load(dictionary, coded.bits));
    result = values->add(value.facts);
    values->seal();
    storeCells(*this, result->encode(*this, value), coded.bits);
    atomicStore(mark, emit_.constant(kI32, 1), Ordering::Release, atomicScope());
  });
  pipeline_.start.emplace_back([values, marks, entries](Frame& frame) {
    values->allocate(frame, entries);
    marks->allocateZeroed(frame, entries);
  });
  return result->load(*this, coded.bits);
}

SqlValue PipelineBuilder::evaluateExternally(const Expr& expr, const SqlValue& coded,
                                             const Expr& written) {
  const CodegenOptions& options = builder_.options();
  const std::string text = toString(expr, [](ColumnId) { return "entry"; });
  if (options.evaluator == nullptr || options.delegation == Delegation::Nothing) {
    throw UnsupportedError("only DuckDB can work it out");
  }
  const Column& entries = *coded.facts.dictionary;
  constexpr double kEntriesThatCostLittle = 1024;
  if (options.mayFallBack &&
      static_cast<double>(entries.rows()) > kEntriesThatCostLittle + 16 * expectedRows) {
    throw UnsupportedError(
        concat("only a few rows need it, of a column with ", entries.rows(), " values"));
  }
  const ColumnPtr values = options.evaluator->evaluate(expr, entries, options.stop);
  builder_.program().delegated.push_back({std::make_shared<Expr>(written), true});
  describe(concat("look up ", text, ", worked out by DuckDB for each of ", entries.rows(),
                  " dictionary entries"));
  return load(values,
              select(coded.isNull, argument(coded.bits.type(), entries.rows()), coded.bits));
}

}  // namespace kiln
