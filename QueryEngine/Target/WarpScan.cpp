#include "QueryEngine/Target/WarpScan.h"

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

constexpr size_t kQueueBytesPerWarp = sizeof(uint32_t) * Warp::kLanes * (kTileRowsPerLane + 1);
constexpr size_t kSecondQueueBytes = sizeof(uint32_t) * Warp::kLanes * 2;
/// A queue's entry is a row's offset, and above it 0, or which test is the first that it awaits.
constexpr int kOffsetBits = std::countr_zero(Grain::kMaxLaunchRows);
constexpr size_t kLastAwaited = 3;
/// If only so many lanes have rows left, a test costs less once those are out of the queue.
constexpr int kFewLanesLeft = 12;

/// The consecutive rows of one lane in one tile.
struct LaneRows {
  static constexpr int kCount = kTileRowsPerLane;
  Value first;  ///< As kI64.

  LaneRows(const RowLoop& loop, const Value& offset)
      : first(loop.begin + offset.toUnsigned(kI64)) {}

  std::vector<Value> load(const RowArray& input) const {
    Emitter& emit = first.emitter();
    const Value all = input.isContiguous() ? input.loadVector(first, kCount) : Value();
    std::vector<Value> values(kCount);
    for (int i = 0; i < kCount; ++i)
      values[i] = all.exists() ? emit.extractLane(all, i) : input.load(first + i);
    return values;
  }

  /// Bit i stands for row i: whether it passes all tests, or anything unless it is `active`.
  Value passing(std::span<const RowTest* const> tests, const Value& active) const {
    Emitter& emit = first.emitter();
    std::vector<Bool> pass(kCount, emit.boolean(true));
    for (const RowTest* test : tests) {
      std::vector<std::vector<Value>> byRow(kCount);
      for (const RowArray& input : test->inputs) {
        const std::vector<Value> values = load(input);
        for (int i = 0; i < kCount; ++i) byRow[i].push_back(values[i]);
      }
      for (int i = 0; i < kCount; ++i) {
        pass[i] = pass[i] & test->passes(byRow[i], (active & (1 << i)) != 0);
      }
    }
    Value passed = emit.constant(kI32, 0);
    if (tests.size() == 1 && !tests[0]->lanewise) {
      // One instruction moves a table's bit in, from the top.
      for (const Bool& each : pass) passed = bitsFrom(passed, each.toUnsigned(kI32), 1);
      return shiftRightUnsigned(passed, 32 - kCount);
    }
    for (int i = 0; i < kCount; ++i) passed = passed | (pass[i].toUnsigned(kI32) << i);
    return passed;
  }
};

struct TestsInOrder {
  std::vector<const RowTest*> first;  ///< Of every row: those of plain arithmetic, or else one.
  std::vector<const RowTest*> later;
};

TestsInOrder testsOf(const RowLoop& loop) {
  const bool anyLanewise = std::ranges::any_of(loop.tests, &RowTest::lanewise);
  TestsInOrder tests;
  for (const RowTest& test : loop.tests)
    ((anyLanewise ? test.lanewise : tests.first.empty()) ? tests.first : tests.later)
        .push_back(&test);
  return tests;
}

/// Serves a lane's loads from one wide load for each array, made at the top of the tile.
class UnrolledCursor final : public RowCursor {
 public:
  UnrolledCursor(const LaneRows& rows, const Value& position, Anchor top)
      : RowCursor(rows.first + position.toUnsigned(kI64)),
        rows_(rows),
        position_(position),
        top_(top) {}

  Value load(const RowArray& from) const override {
    Emitter& emit = row().emitter();
    Value all;
    emit.at(top_, [&] { all = from.loadVector(rows_.first, LaneRows::kCount); });
    return emit.extractLane(all, position_);
  }

 private:
  LaneRows rows_;
  Value position_;
  Anchor top_;
};

/// A row from a queue in which the rows of one tile follow each other.
class QueuedCursor final : public RowCursor {
 public:
  QueuedCursor(const Value& begin, const Value& offset, const Value& address, const Value& tileRows)
      : RowCursor(begin + offset.toUnsigned(kI64)),
        offset_(offset),
        address_(address),
        tileRows_(tileRows) {}

  Value rowsToNext() const override {
    const Value next = offset_.emitter().load(kI32, address_ + sizeof(uint32_t));
    return select(lessUnsigned(next ^ offset_, tileRows_), next - offset_, 0);
  }

 private:
  Value offset_;
  Value address_;
  Value tileRows_;
};

/// The mask of a lane's rows that exist and pass the first tests.
Value selectRows(const RowLoop& loop, const Value& offset, const LaneRows& rows) {
  Emitter& emit = offset.emitter();
  const Value present = (loop.end - loop.begin).to(kI32) - offset;
  const Value all = (emit.constant(kI32, 1) << minimum(maximum(present, 0), LaneRows::kCount)) - 1;
  return all & rows.passing(testsOf(loop).first, emit.constant(kI32, -1));
}

void narrow(const Variable& mask, const LaneRows& rows, const RowTest* test) {
  rows.first.emitter().ifThen(mask.get() != 0,
                              [&] { mask.set(mask.get() & rows.passing({&test, 1}, mask.get())); });
}

}  // namespace

void consumeTileInPlace(const RowLoop& loop, const Value& offset,
                        FunctionRef<void(const RowCursor&)> consume) {
  Emitter& emit = offset.emitter();
  const LaneRows rows(loop, offset);
  const Anchor top = emit.anchor();
  const Variable left = emit.variable(selectRows(loop, offset, rows));
  for (const RowTest* test : testsOf(loop).later) narrow(left, rows, test);
  const Value mask = left.get();
  emit.forRange(
      emit.constant(kI32, 0), LaneRows::kCount, 1,
      [&](const Value& i) {
        emit.ifThen((shiftRightUnsigned(mask, i) & 1) != 0,
                    [&] { consume(UnrolledCursor(rows, i, top)); });
      },
      Unroll::Fully);
}

size_t QueuedScan::bytesFor(const RowLoop& loop) {
  return testsOf(loop).later.empty() ? kQueueBytesPerWarp : mostBytes();
}

size_t QueuedScan::mostBytes() { return kQueueBytesPerWarp + kSecondQueueBytes; }

QueuedScan::QueuedScan(const RowLoop& loop, const Value& memory, const Value& lanes)
    : loop_(loop),
      emit_(memory.emitter()),
      warp_(emit_),
      lanes_(lanes),
      later_(testsOf(loop).later),
      waiting_(memory),
      tested_(memory + kQueueBytesPerWarp) {
  if (!asksForNext()) return;
  // No entry may seem to be of a tile before that has come.
  for (size_t byte = 0; byte < kQueueBytesPerWarp; byte += sizeof(uint32_t) * Warp::kLanes)
    emit_.store(memory + (warp_.lane() * sizeof(uint32_t) + byte), emit_.constant(kI32, -1));
  warp_.synchronize();
}

void QueuedScan::consumeTile(const Value& offset, const Bool& isLast,
                             FunctionRef<void(const RowCursor&)> consume) const {
  enqueue(offset);
  const Value enough = select(isLast, emit_.constant(kI32, 1), Warp::kLanes);
  const RowQueue& ready = later_.empty() ? waiting_ : tested_;
  emit_.loop([&](Label done) {
    if (!later_.empty()) {
      emit_.whileLoop([&] { return (tested_.size() < Warp::kLanes) & (waiting_.size() >= enough); },
                      [&] { applyAwaited(); });
    }
    emit_.jumpIf(ready.size() < enough, done);
    ready.pop([&](const Value& entry, const Value& address) {
      if (asksForNext())
        return consume(QueuedCursor(loop_.begin, entry, address, lanes_ * kTileRowsPerLane));
      consume(RowCursor(loop_.begin + entry.toUnsigned(kI64)));
    });
  });
}

void QueuedScan::enqueue(const Value& offset) const {
  const LaneRows rows(loop_, offset);
  const Variable mask =
      emit_.variable(select(warp_.lane() < lanes_, selectRows(loop_, offset, rows), 0));
  const Variable awaited = emit_.variable(emit_.constant(kI32, 0));
  emit_.block([&](Label few) {
    for (size_t i = 0; i < later_.size(); ++i) {
      awaited.set(std::min(i + 1, kLastAwaited) << kOffsetBits);
      emit_.jumpIf(countOnes(warp_.where(mask.get() != 0)) <= kFewLanesLeft, few);
      narrow(mask, rows, later_[i]);
    }
    awaited.set(0);
  });
  emit_.ifThen(warp_.any(mask.get() != 0),
               [&] { waiting_.pushEach(offset + awaited.get(), mask.get()); });
}

void QueuedScan::applyAwaited() const {
  const Variable passed = emit_.variable(emit_.constant(kI32, -1));
  waiting_.pop([&](const Value& entry, const Value& /*address*/) {
    const Value offset = entry & (Grain::kMaxLaunchRows - 1);
    const Value awaited = shiftRightUnsigned(entry, kOffsetBits);
    emit_.block([&](Label failed) {
      for (size_t i = 0; i < later_.size(); ++i) {
        emit_.ifThen(lessEqualUnsigned(awaited - 1, i), [&] {
          std::vector<Value> stored;
          for (const RowArray& input : later_[i]->inputs)
            stored.push_back(input.load(loop_.begin + offset.toUnsigned(kI64)));
          emit_.jumpIf(!later_[i]->passes(stored, emit_.boolean(true)), failed);
        });
      }
      passed.set(offset);
    });
  });
  tested_.pushIf(passed.get() >= 0, passed.get());
}

}  // namespace kiln
