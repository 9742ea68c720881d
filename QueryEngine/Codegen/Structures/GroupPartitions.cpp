#include "QueryEngine/Codegen/Structures/GroupPartitions.h"

#include <algorithm>

#include "Shared/Forced.h"

namespace kiln {
namespace {

/// The rows of a partition: what a team takes at a time.
constexpr uint64_t kTileRows = Grain::kAlignment;
/// Leaves room for the spread of sizes when a group has some dozens of rows.
constexpr double kPlannedRows = 0.75 * kTileRows;
/// Workers would contend for counts that share a sector.
constexpr int kCountBytes = 32;

/// How many rows of a partition a worker claims at once. Those that it leaves have no key.
int runOf(const ProgramBuilder& builder) {
  if (!builder.traits().exclusiveReplicas) return 1;
  return builder.traits().replicas <= 8 ? 64 : 16;
}

/// What holds a contribution. Nothing, if it is always the same.
std::optional<IrType> typeOfContribution(const Accumulator& accumulator) {
  if (accumulator.kind != Accumulator::Kind::Sum) return accumulator.type;
  if (accumulator.ofDoubles) return kI64;
  if (accumulator.neverZero && accumulator.range.span() == 0) return std::nullopt;
  const Range range = accumulator.range.unite({0, 0});
  for (const IrType type : {kI8, kI16}) {
    const Int128 half = Int128{1} << (type.bits - 1);
    if (Range{-half, half - 1}.contains(range)) return type;
  }
  return narrowestInteger(range);
}

/// A contribution `ofDoubles` is its significant bits, above the count of the zeros below them.
constexpr int kZerosBits = 6;
constexpr int kMostZeros = (1 << kZerosBits) - 1;

Value narrowed(const Accumulator& accumulator, const Value& value, IrType type) {
  if (!accumulator.ofDoubles) return accumulator.convert(value, type);
  const Value zeros = countTrailingZeros(value.to(kI64) | (Int128{1} << kMostZeros));
  return ((value >> zeros.to(value.type())).to(kI64) << kZerosBits) | zeros;
}

Value widened(const Accumulator& accumulator, const Value& stored) {
  if (!accumulator.ofDoubles) return stored;
  return (stored >> kZerosBits).to(kI128) << (stored & kMostZeros).to(kI128);
}

}  // namespace

struct GroupPartitions::Records {
  Records(ProgramBuilder& builder, const GroupedRow& input)
      : layout(builder, Layout::Order::PaddedRecords), keys(KeyLayout(input.key)) {
    while (words.size() < keys.count()) words.push_back(layout.addArray(keys.type()));
    for (const Accumulator& accumulator : input.accumulators) {
      const std::optional<IrType> type = typeOfContribution(accumulator);
      contributions.push_back(type ? layout.addArray(*type) : nullptr);
    }
    payload = RowLayout(layout, input.row, input.payload);
    layout.seal();
  }

  KeyWords::Words wordsAt(PipelineBuilder& kernel, const Value& position) const {
    KeyWords::Words values;
    for (const ArrayPtr& array : words) values.push_back(array->load(kernel, position));
    return values;
  }

  Layout layout;
  KeyWords keys;
  std::vector<ArrayPtr> words;
  std::vector<ArrayPtr> contributions;  ///< Null for a constant one.
  RowLayout payload;
};

/// What the host keeps, in slots.
struct GroupPartitions::Sizes {
  explicit Sizes(ProgramBuilder& builder)
      : room(builder.addSlot(isForced(Forced::LowEstimates) ? std::max(4, runOf(builder))
                                                            : kTileRows)),
        partitions(builder.addSlot()),
        counts(builder.addSlot()),
        runs(builder.addSlot()),
        extraRoom(builder.addSlot()),
        extraRows(builder.addSlot()),
        positions(builder.addSlot()),
        hashedGroups(builder.addSlot()),
        listRoom(builder.addSlot()) {}

  void plan(Frame& frame, double rows) const {
    frame[partitions] = static_cast<uint64_t>(std::min(rows / kPlannedRows + 1, 2e9));
    frame[extraRoom] = frame[partitions] * frame[room] / 8;
  }

  /// @param full  How many partitions had no room for a row.
  bool finish(Frame& frame, uint64_t rows, uint64_t full, double groups) const {
    const auto planned = static_cast<double>(frame[partitions]) * kPlannedRows;
    if (static_cast<double>(rows) > 1.25 * planned) {
      plan(frame, static_cast<double>(rows));
      return false;
    }
    if (frame[extraRows] > frame[extraRoom]) {
      frame[extraRoom] =
          frame[extraRows] + frame[extraRows] / 8;  // Runs end differently each time.
      return false;
    }
    frame[positions] = frame[partitions] * kTileRows + frame[extraRows];
    const double firsts = std::min(1.0, 2 * groups / static_cast<double>(rows + 1));
    frame[hashedGroups] = static_cast<uint64_t>(static_cast<double>(full * frame[room]) * firsts);
    constexpr double kRoomThatCostsLittle = 1 << 22;
    const double generous = isForced(Forced::LowEstimates) ? 0 : kRoomThatCostsLittle;
    frame[listRoom] = std::min(rows, static_cast<uint64_t>(2 * groups + generous));
    return true;
  }

  Slot room;  ///< Of one partition.
  Slot partitions;
  Slot counts;  ///< For each, a kI64 that goes on past its room.
  Slot runs;    ///< For each worker and partition, the next position in its run.
  Slot extraRoom;
  Slot extraRows;  ///< That follow the partitions.
  Slot positions;
  Slot hashedGroups;
  Slot listRoom;
};

/// The code with which a team groups one tile of records.
class GroupPartitions::Team {
 public:
  Team(PipelineBuilder& kernel, const Records& records, const Value& first, const Value& rows)
      : kernel_(kernel),
        emit_(kernel.emitter()),
        records_(records),
        first_(first),
        rows_(rows),
        isAlone_(kernel.builder().traits().exclusiveReplicas),
        memory_(kernel.worker().teamMemory(kBytes)) {}

  /// Gives the first row with each key a number, and links the others to it.
  void findRepeats() const {
    kernel_.worker().forEachInTeam(emit_.constant(kI32, kSlots + 1), [&](const Value& slot) {
      emit_.store(emit_.element(memory_, kI32, slot), emit_.constant(kI32, 0));
    });
    kernel_.worker().forEachInTeam(rows_, [&](const Value& row) {
      emit_.store(emit_.element(memory_ + kLinks, kI16, row), linkOf(row).to(kI16));
    });
  }

  /// The kI64 that `claim` makes of the number of first rows. One worker runs it.
  Value claimOnce(FunctionRef<Value(const Value& count)> claim) const {
    kernel_.worker().forEachInTeam(emit_.constant(kI32, 1), [&](const Value&) {
      emit_.store(memory_ + kClaimed, claim(emit_.load(kI32, memory_ + kFirsts).toUnsigned(kI64)));
    });
    kernel_.worker().waitForTeam();
    return emit_.load(kI64, memory_ + kClaimed);
  }

  /// `place` gives the slot of a first row's group, which `fold` gets for each of its other rows.
  void placeRows(FunctionRef<Value(const Value& position, const Value& number)> place,
                 const Bool& foldsFirstsToo,
                 FunctionRef<void(const Value& position, const Value& slot)> fold) const {
    // The slots take the place of the table.
    const auto slotOf = [&](const Value& row) { return emit_.element(memory_, kI64, row); };
    forEachLink([&](const Value& row, const Value& link) {
      emit_.ifThen(link < kRepeat,
                   [&] { emit_.store(slotOf(row), place(positionOf(row), link.to(kI64))); });
    });
    forEachLink([&](const Value& row, const Value& link) {
      const Bool repeats = link >= kRepeat;
      emit_.ifThen(repeats | foldsFirstsToo, [&] {
        fold(positionOf(row), emit_.load(kI64, slotOf(select(repeats, link - kRepeat, row))));
      });
    });
  }

 private:
  /// A slot has 16 bits of a hash, and below them the row plus 1.
  static constexpr int kSlots = 2 * kTileRows;
  static constexpr int kFirsts = kSlots * sizeof(uint32_t);
  static constexpr int kClaimed = kFirsts + sizeof(uint64_t);
  static constexpr int kLinks = kClaimed + sizeof(uint64_t);
  static constexpr int kBytes = kLinks + kTileRows * sizeof(uint16_t);
  static constexpr int kRepeat = 1 << 15;
  static constexpr int kNoRow = 2 * kRepeat - 1;
  static constexpr int kRowMask = 0xFFFF;

  Value positionOf(const Value& row) const { return first_ + row.toUnsigned(kI64); }

  /// A first row's number, or `kRepeat` plus the row that it repeats.
  Value linkOf(const Value& row) const {
    const KeyWords::Words words = records_.wordsAt(kernel_, positionOf(row));
    const Value hash = shiftRightUnsigned(records_.keys.hash(words), 32).to(kI32);
    const Value own = (hash & ~kRowMask) | (row + 1);
    const Variable slot = emit_.variable(hash);
    const Variable link = emit_.variable(emit_.constant(kI32, kNoRow));
    const auto update = [&](const Value& address, FunctionRef<Value(const Value&)> alone,
                            FunctionRef<Value()> atomically) {
      if (!isAlone_) return atomically();
      const Value before = emit_.load(kI32, address);
      emit_.store(address, alone(before));
      return before;
    };
    emit_.loop([&](Label linked) {
      if (isAlone_) emit_.jumpIf(words[0] == 0, linked);
      slot.set((slot.get() + 1) & (kSlots - 1));
      const Value address = emit_.element(memory_, kI32, slot.get());
      const Value seen = update(
          address, [&](const Value& before) { return select(before == 0, own, before); },
          [&] {
            return atomicCompareExchange(address, emit_.constant(kI32, 0), own, Ordering::Relaxed,
                                         kernel_.atomicScope());
          });
      link.set((seen & kRowMask) + (kRepeat - 1));
      emit_.jumpIf(seen == 0, linked);
      emit_.block([&](Label different) {
        emit_.jumpIf(((seen ^ own) & ~kRowMask) != 0, different);
        const KeyWords::Words other = records_.wordsAt(kernel_, positionOf(link.get() - kRepeat));
        kernel_.cutShortIfStopped([&] {
          for (size_t i = 0; i < words.size(); ++i)
            records_.keys.requireSame(kernel_, words, i, other[i], different);
        });
        emit_.jump(linked);
      });
    });
    emit_.ifThen(link.get() < kRepeat, [&] {
      const Value firsts = memory_ + kFirsts;
      link.set(update(
          firsts, [](const Value& before) { return before + 1; },
          [&] {
            return atomicUpdate(AtomicOp::Add, firsts, emit_.constant(kI32, 1),
                                kernel_.atomicScope());
          }));
    });
    return link.get();
  }

  void forEachLink(FunctionRef<void(const Value& row, const Value& link)> visit) const {
    kernel_.worker().forEachInTeam(rows_, [&](const Value& row) {
      const Value link =
          emit_.load(kI16, emit_.element(memory_ + kLinks, kI16, row)).toUnsigned(kI32);
      emit_.ifThen(link != kNoRow, [&] { visit(row, link); });
    });
  }

  PipelineBuilder& kernel_;
  Emitter& emit_;
  const Records& records_;
  Value first_;
  Value rows_;
  bool isAlone_;  ///< The team is one worker.
  Value memory_;
};

size_t GroupPartitions::rowBytes(ProgramBuilder& builder, const GroupedRow& input) {
  const auto hasNoValue = [](const Accumulator& each) { return each.staysInTable() || each.user; };
  if (std::ranges::any_of(input.accumulators, hasNoValue)) return 0;
  return Records(builder, input).layout.rowBytes();
}

GroupPartitions::GroupPartitions(PipelineBuilder& kernel, const GroupedRow& input,
                                 GroupTable::Shape shape)
    : shape_(std::move(shape)),
      payload_(input.payload),
      records_(std::make_shared<Records>(kernel.builder(), input)),
      sizes_(std::make_shared<Sizes>(kernel.builder())) {
  shape_.list = {.room = sizes_->listRoom,
                 .hashedGroups = sizes_->hashedGroups,
                 .inColumns = input.estimatedRows < 2 * input.estimatedGroups};
  Emitter& emit = kernel.emitter();
  const KeyWords::Words words = records_->keys.encode(kernel, input.key);
  if (records_->keys.hasAddresses()) kernel.keepStrings();
  std::vector<Cell> cells = records_->payload.encode(kernel);
  for (size_t i = 0; i < words.size(); ++i) cells.push_back({records_->words[i], words[i]});
  for (size_t i = 0; i < input.contributions.size(); ++i) {
    if (const ArrayPtr& array = records_->contributions[i])
      cells.push_back(
          {array, narrowed(input.accumulators[i], input.contributions[i], array->type)});
  }

  const size_t rowCounter = kernel.addCounter();
  const size_t extraCounter = kernel.addCounter();
  const size_t fullCounter = kernel.addCounter();
  const Variable rows = kernel.workerVariable(kI64);
  rows.set(rows.get() + 1);
  kernel.afterLoop([&kernel, rowCounter, rows] { kernel.addToCounter(rowCounter, rows.get()); });

  const auto add = [&](const Value& address, Int128 count) {
    return atomicUpdate(AtomicOp::Add, address, emit.constant(kI64, count), kernel.atomicScope());
  };
  // A hash table takes the high bits.
  const Value hash = records_->keys.hash(words).to(kI32).toUnsigned(kI64);
  const Value partitions = kernel.argument(sizes_->partitions);
  const Value partition = shiftRightUnsigned(hash * partitions, 32);
  const int run = runOf(kernel.builder());
  const Variable position = emit.variable(kI64);
  emit.block([&](Label dropped) {
    emit.block([&](Label placed) {
      const Value next = run > 1 ? nextOfRun(kernel, partition) : Value();
      const auto take = [&](const Value& own) {
        position.set(own);
        if (run > 1) emit.store(next, own + 1);
        emit.jump(placed);
      };
      if (run > 1) {
        const Value own = emit.load(kI64, next);
        emit.ifThen((own & (run - 1)) != 0, [&] { take(own); });
      }
      const Value row = add(kernel.writablePointer(sizes_->counts) + partition * kCountBytes, run);
      const Value room = kernel.argument(sizes_->room);
      emit.ifThen(row < room, [&] { take(partition * kTileRows + row); });
      emit.ifThen(row == room, [&] { add(kernel.counterAddress(fullCounter), 1); });
      const Value extra = add(kernel.counterAddress(extraCounter), 1);
      emit.jumpIf(extra >= kernel.argument(sizes_->extraRoom), dropped);
      position.set(partitions * kTileRows + extra);
    });
    storeRecord(kernel, cells, position.get());
    if (run > 1) records_->words[0]->prefetchRecord(kernel, position.get() + 4);
  });
  if (run > 1) kernel.afterLoop([&kernel, *this] { clearRestOfRuns(kernel); });

  Pipeline& pipeline = kernel.pipeline();
  pipeline.nearby = Pipeline::Nearby::AllButAtomics;
  pipeline.start.emplace_back(
      [records = records_, sizes = sizes_, source = pipeline.rows, expands = input.row.flow.expands,
       expected = 1.5 * input.estimatedRows,
       workers = run > 1 ? kernel.builder().traits().replicas : 0](Frame& frame) {
        if (frame[sizes->partitions] == 0) {
          const auto most = static_cast<double>(frame[source]);
          sizes->plan(frame, expands ? expected : std::min(expected, most));
        }
        frame.allocateZeroed(sizes->counts, frame[sizes->partitions] * kCountBytes);
        if (workers > 0)
          frame.allocateZeroed(sizes->runs, frame[sizes->partitions] * workers * sizeof(uint64_t));
        records->layout.allocate(frame,
                                 frame[sizes->partitions] * kTileRows + frame[sizes->extraRoom]);
      });
  pipeline.finish.emplace_back([sizes = sizes_, rowCounter, extraCounter, fullCounter,
                                groups = input.estimatedGroups](Frame& frame, Counters counters) {
    frame[sizes->extraRows] = counters[extraCounter];
    return sizes->finish(frame, counters[rowCounter], counters[fullCounter], groups);
  });
}

Value GroupPartitions::nextOfRun(PipelineBuilder& kernel, const Value& partition) const {
  const Value worker = kernel.worker().replicaNumber().toUnsigned(kI64);
  return kernel.emitter().element(kernel.writablePointer(sizes_->runs), kI64,
                                  worker * kernel.argument(sizes_->partitions) + partition);
}

void GroupPartitions::clearRestOfRuns(PipelineBuilder& kernel) const {
  Emitter& emit = kernel.emitter();
  const int run = runOf(kernel.builder());
  emit.forRange(
      emit.constant(kI64, 0), kernel.argument(sizes_->partitions), 1, [&](const Value& partition) {
        const Value next = emit.load(kI64, nextOfRun(kernel, partition));
        emit.forRange(
            next, (next + (run - 1)) & -run, 1,
            [&](const Value& position) {
              records_->words[0]->store(kernel, position, emit.constant(records_->keys.type(), 0));
            },
            Unroll::Never);
      });
}

GroupTablePtr GroupPartitions::group(ProgramBuilder& builder) const {
  PipelineBuilder kernel(builder, "scan the partitions", sizes_->positions);
  kernel.describe("aggregate each in a team's memory");
  kernel.pipeline().nearby = Pipeline::Nearby::All;
  Emitter& emit = kernel.emitter();
  GroupTablePtr table;
  const size_t listed = kernel.addCounter();

  const auto contributionsAt = [&](const Value& position) {
    std::vector<Value> values;
    for (size_t i = 0; i < shape_.accumulators.size(); ++i) {
      const Accumulator& accumulator = shape_.accumulators[i];
      const ArrayPtr& array = records_->contributions[i];
      values.push_back(array ? widened(accumulator, array->load(kernel, position))
                             : kernel.argument(accumulator.type, accumulator.range.min));
    }
    return values;
  };

  kernel.generateByTeams([&](const Value& first) {
    const Value partition = divideUnsigned(first, kTileRows);
    const Variable rows = emit.variable(minimum(kernel.endRow() - first, kTileRows));
    const Variable isWhole = emit.variable(emit.boolean(false));
    emit.ifThen(partition < kernel.argument(sizes_->partitions), [&] {
      const Value count =
          emit.loadInvariant(kI64, kernel.pointer(sizes_->counts) + partition * kCountBytes);
      rows.set(minimum(count, kernel.argument(sizes_->room)));
      isWhole.set(count == rows.get());
    });

    const Team team(kernel, *records_, first, rows.get().to(kI32));
    team.findRepeats();
    const Value room = kernel.argument(sizes_->listRoom);
    const Value start = team.claimOnce([&](const Value& firsts) {
      const Value count = select(isWhole.test(), firsts, 0);
      const Value before =
          atomicUpdate(AtomicOp::Add, kernel.counterAddress(listed), count, kernel.atomicScope());
      return select(before + count <= room, before, -1);
    });
    const auto place = [&](const Value& position, const Value& number) {
      const Row row = records_->payload.rowAt(LazyValue::rowNumber(position, INT64_MAX));
      table = std::make_shared<GroupTable>(kernel, shape_, row, payload_);
      const KeyWords::Words words = records_->wordsAt(kernel, position);
      const Variable slot = emit.variable(emit.constant(kI64, 0));
      emit.ifThenElse(
          isWhole.test(),
          [&] { slot.set(table->list(kernel, start + number, words, contributionsAt(position))); },
          [&] { kernel.cutShortIfStopped([&] { slot.set(table->find(kernel, words).slot); }); });
      kernel.countOutput();
      return slot.get();
    };
    emit.ifThen(start >= 0, [&] {
      team.placeRows(place, !isWhole.test(), [&](const Value& position, const Value& slot) {
        table->accumulate(kernel, slot, contributionsAt(position));
      });
    });

    kernel.pipeline().finish.emplace_back(
        [listed, room = sizes_->listRoom, slots = table->slots().rows](Frame& frame,
                                                                       Counters counters) {
          if (counters[listed] > frame[room]) {
            frame[room] = counters[listed];
            return false;
          }
          frame[slots] -= frame[room] - counters[listed];
          return true;
        });
  });
  return table;
}

}  // namespace kiln
