#include "QueryEngine/Target/Selection.h"

#include <algorithm>

// Vector tests narrow a mask of the batch's rows. That becomes a list of offsets, which each other
// test narrows in one pass without branches.

namespace kiln {
namespace {

bool hostCompressesVectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vbmi2");
#else
  return false;
#endif
}

/// On earlier processors with AVX-512, the microcode against Downfall makes gathers slow.
bool hostGathersQuickly() {
#ifdef __x86_64__
  return hostCompressesVectors() && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool readsContiguousArrays(const RowTest& test) {
  return std::ranges::all_of(test.inputs, &RowArray::isContiguous);
}

class ListedCursor final : public RowCursor {
 public:
  ListedCursor(const Value& row, FunctionRef<Value()> rowsToNext)
      : RowCursor(row), rowsToNext_(rowsToNext) {}
  Value rowsToNext() const override { return rowsToNext_(); }

 private:
  FunctionRef<Value()> rowsToNext_;
};

class Selection {
 public:
  Selection(const Value& first, const Value& rows)
      : emit_(first.emitter()), first_(first), rows_(rows), count_(emit_.variable(rows)) {}

  /// Whether a test of every row, by vectors, is quicker than one of those that are left.
  Bool isDense() const { return count_.get() * 3 > rows_; }

  /// Must come first.
  void maskByAll(const std::vector<const RowTest*>& tests) {
    masks_ = emit_.stackBytes(kBatchRows / 8);
    count_.set(0);
    forEachVector(kVectorRows, [&](const Value& offset) {
      Bool pass = emit_.boolean(true);
      for (const RowTest* test : tests) {
        pass = pass & apply(*test, offset, kVectorRows, emit_.boolean(true));
      }
      const Value beyond = maximum(offset + kVectorRows - rows_, 0);
      const Value inside = shiftRightUnsigned(emit_.constant(kI64, -1), beyond);
      setMask(offset, emit_.materialize(pass, kI1.vector(kVectorRows)).bitcast(kI64) & inside);
    });
  }

  void maskByGathering(const RowTest& test) {
    constexpr int kLanes = 16;
    count_.set(0);
    forEachVector(kLanes, [&](const Value& offset) {
      const Bool active(maskAt(offset, kI16).bitcast(kI1.vector(kLanes)));
      setMask(offset, (active & apply(test, offset, kLanes, active)).bitcast(kI16));
    });
  }

  /// Ends the work on masks.
  void listMasked() {
    offsets_ = allocateOffsets();
    count_.set(0);
    forEachVector(kVectorRows, [&](const Value& offset) { list(offset, maskAt(offset, kI64)); });
  }

  void keepIf(const RowTest& test) {
    const Value kept = offsets_.exists() ? offsets_ : allocateOffsets();
    const Variable count = emit_.variable(emit_.constant(kI64, 0));
    forEachPosition([&](const Value& i) {
      const Value offset = offsetAt(i);
      emit_.store(emit_.element(kept, kI16, count.get()), offset.to(kI16));
      count.set(count.get() + apply(test, offset, 1, emit_.boolean(true)).toUnsigned(kI64));
    });
    count_.set(count.get());
    offsets_ = kept;
  }

  void forEachRow(FunctionRef<void(const RowCursor&)> body) {
    forEachPosition([&](const Value& i) {
      const auto rowsToNext = [&] {
        return (offsetAt(minimum(i + 1, count_.get() - 1)) - offsetAt(i)).to(kI32);
      };
      body(ListedCursor(first_ + offsetAt(i), rowsToNext));
    });
  }

 private:
  void forEachPosition(FunctionRef<void(const Value&)> body) {
    emit_.forRange(emit_.constant(kI64, 0), count_.get(), 1, body);
  }
  Value offsetAt(const Value& i) {
    return offsets_.exists() ? emit_.load(kI16, slot(i)).toUnsigned(kI64) : i;
  }
  Value allocateOffsets() {
    return emit_.stackBytes(sizeof(uint16_t) * (kBatchRows + kVectorRows));
  }
  Value slot(const Value& index) { return emit_.element(offsets_, kI16, index); }
  Value maskAt(const Value& offset, IrType type) {
    return emit_.load(type, masks_ + (offset >> 3));
  }

  void setMask(const Value& offset, const Value& mask) {
    emit_.store(masks_ + (offset >> 3), mask);
    count_.set(count_.get() + countOnes(mask).toUnsigned(kI64));
  }

  void forEachVector(int lanes, FunctionRef<void(const Value&)> body) {
    emit_.forRange(emit_.constant(kI64, 0), rows_, lanes, body, Unroll::Never);
  }

  Bool apply(const RowTest& test, const Value& offset, int lanes, const Bool& active) {
    std::vector<Value> stored;
    stored.reserve(test.inputs.size());
    for (const RowArray& input : test.inputs) {
      stored.push_back(lanes > 1 ? input.loadVector(first_ + offset, lanes)
                                 : input.load(first_ + offset));
    }
    return test.passes(stored, active);
  }

  void list(const Value& offset, const Value& mask) {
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
  Variable count_;
  Value masks_;
  Value offsets_;  ///< Of the rows that are left; until it exists, all are.
};

}  // namespace

void forEachSelected(const std::vector<RowTest>& tests, const Value& first, const Value& rows,
                     FunctionRef<void(const RowCursor&)> body) {
  std::vector<const RowTest*> lanewise;
  std::vector<const RowTest*> others;
  for (const RowTest& test : tests) {
    (test.lanewise && readsContiguousArrays(test) ? lanewise : others).push_back(&test);
  }
  Emitter& emit = first.emitter();
  Selection selection(first, rows);
  const bool mayGather = !others.empty() && others[0]->gathers &&
                         readsContiguousArrays(*others[0]) && hostGathersQuickly();
  Bool gathers = emit.boolean(mayGather);
  if (!lanewise.empty() || mayGather) {
    selection.maskByAll(lanewise);
    if (!lanewise.empty()) gathers = gathers & selection.isDense();
    emit.ifThen(gathers, [&] { selection.maskByGathering(*others[0]); });
    selection.listMasked();
  }
  for (const RowTest* test : others) {
    emit.ifThen(test == others[0] ? !gathers : emit.boolean(true),
                [&] { selection.keepIf(*test); });
  }
  selection.forEachRow(body);
}

}  // namespace kiln
