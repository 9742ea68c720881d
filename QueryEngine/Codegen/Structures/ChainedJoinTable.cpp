#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Structures/JoinTable.h"
#include "QueryEngine/Codegen/Structures/RowBuffer.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// The join table for any keys. Rows are collected first, so the buckets are sized from their true
// number and never fill up; then each row links itself to the front of its bucket's chain, which
// costs the same however skewed the keys are. Links count from 1, and 0 ends a chain.

namespace kiln {
namespace {

class ChainedTable final : public MarkableJoinTable {
 public:
  ChainedTable(PipelineBuilder& kernel, const BuildRow& build)
      : keys_(build.key),
        keyless_(build.key.empty()),
        unique_(build.unique),
        mayRepeat_(build.mayRepeat),
        markable_(build.markable),
        wantedKeySets_(build.wantedKeySets),
        maxBitmapBits_(build.maxBitmapBits),
        estimatedRows_(build.estimatedRows),
        buffer_(kernel, build.row, build.payload),
        shift_(kernel.builder().addSlot()),
        heads_(kernel.builder().addSlot()),
        links_(kernel.builder().addSlot()) {
    const uint64_t domain = keys_.domain().value_or(UINT64_MAX);
    if (static_cast<double>(domain) <= std::max(4096.0, 6 * build.estimatedRows)) buckets_ = domain;
    if (isForced(Forced::HashJoins) && !keyless_) buckets_.reset();

    if (!keys_.domain()) {
      for (const Facts& facts : keys_.parts()) keyParts_.push_back(buffer_.layout().add(facts));
    } else if (!keyless_) {
      packedKeys_ = buffer_.layout().addArray(keys_.packedType());
    }
    buffer_.append(kernel, build.estimatedRows, [&] {
      std::vector<Cell> cells;
      if (packedKeys_) cells.push_back({packedKeys_, keys_.pack(kernel, build.key)});
      for (size_t i = 0; i < keyParts_.size(); ++i) {
        for (Cell& cell : keyParts_[i]->encode(kernel, build.key[i])) cells.push_back(cell);
      }
      return cells;
    });
  }

  std::string kind() const override {
    if (keyless_) return "list of rows";
    return buckets_ ? "chained array" : "chained hash table";
  }
  bool unique() const override { return unique_; }
  uint64_t maxEntries() const override { return buffer_.maxRows(); }

  Slot entryCount() const override { return buffer_.rows(); }

  void finish(ProgramBuilder& builder) override {
    if (markable_) addMarks(builder, buffer_.rowSet(""));
    if (keyless_) return;
    scanRowSet(builder, buffer_.rowSet("the build side"),
               [&](PipelineBuilder& kernel, const Row& row) {
                 link(kernel, row.flow.position->read(kernel).bits.toUnsigned(kI64));
               });
  }

  void forEachEntry(PipelineBuilder& kernel, const Key& foreign,
                    FunctionRef<void(const Value&)> body, const Variable* progress) const override {
    Emitter& emit = kernel.emitter();
    const Variable next =
        progress != nullptr ? *progress : emit.variable(emit.constant(kI64, kNotStarted));
    emit.block([&](Label done) {
      const Key key = keys_.adopt(kernel, foreign, done);
      const Value packed = packedKeys_ ? keys_.pack(kernel, key) : Value();
      emit.ifThen(next.get() == kNotStarted, [&] {
        next.set(keyless_ ? kernel.argument(buffer_.rows())
                          : loadLink(kernel, heads_, bucketOf(kernel, key, packed)));
      });
      emit.whileLoop([&] { return next.get() != 0; },
                     [&] {
                       const Value entry = next.get() - 1;
                       const auto advance = [&] {
                         next.set(keyless_ ? entry : loadLink(kernel, links_, entry));
                       };
                       // Where one match ends the search, the first entry's link is seldom read.
                       if (!unique_) {
                         advance();
                         kernel.poll();
                       }
                       emit.block([&](Label skip) {
                         requireKey(kernel, entry, key, packed, skip);
                         body(entry);
                         if (unique_) emit.jump(done);
                       });
                       if (unique_) advance();
                       if (unique_ && mayRepeat_) kernel.poll();
                     });
    });
  }

  Row rowAt(const Lazy& entry) const override { return buffer_.columns().rowAt(entry); }

 private:
  static Value loadLink(PipelineBuilder& kernel, Slot array, const Value& index) {
    return Array{array, kI32, sizeof(uint32_t)}.load(kernel, index).toUnsigned(kI64);
  }

  Value bucketOf(PipelineBuilder& kernel, const Key& key, const Value& packed) const {
    if (buckets_) return packed;
    const Value hash = packedKeys_ ? mixBits(packed.toUnsigned(kI64)) : keys_.hash(kernel, key);
    return shiftRightUnsigned(hash, kernel.argument(shift_));
  }

  Key wideKeyAt(PipelineBuilder& kernel, const Value& entry) const {
    Key key;
    for (const StoredPtr& part : keyParts_) key.push_back(part->load(kernel, entry));
    return key;
  }

  void requireKey(PipelineBuilder& kernel, const Value& entry, const Key& key, const Value& packed,
                  Label different) const {
    if (buckets_) return;
    if (packedKeys_) {
      kernel.emitter().jumpIf(packedKeys_->load(kernel, entry) != packed, different);
    } else {
      KeyLayout::requireEqual(kernel, wideKeyAt(kernel, entry), key, different);
    }
  }

  void link(PipelineBuilder& kernel, const Value& entry) {
    Emitter& emit = kernel.emitter();
    kernel.describe(concat("link into a ", kind()));
    kernel.pipeline().start.emplace_back([rows = buffer_.rows(), buckets = buckets_, shift = shift_,
                                          heads = heads_, links = links_](Frame& frame) {
      if (frame[rows] >= UINT32_MAX) {
        throw ExecutionError(concat("The build side of a join has ", frame[rows],
                                    " rows, and the limit is ", UINT32_MAX - 1));
      }
      const uint64_t count = buckets.value_or(std::bit_ceil(2 * frame[rows] + 64));
      frame[shift] = 64 - std::countr_zero(count);
      frame.allocateZeroed(heads, count * sizeof(uint32_t));
      frame.allocate(links, (frame[rows] + 1) * sizeof(uint32_t));
    });

    const Value packed = packedKeys_ ? packedKeys_->load(kernel, entry) : Value();
    const Key key = packedKeys_ ? keys_.unpack(kernel, packed) : wideKeyAt(kernel, entry);
    const Value head =
        emit.element(kernel.writablePointer(heads_), kI32, bucketOf(kernel, key, packed));
    emit.store(emit.element(kernel.writablePointer(links_), kI32, entry),
               atomicUpdate(AtomicOp::Exchange, head, entry.to(kI32) + 1, kernel.atomicScope()));
    kernel.countOutput();

    for (const size_t position : wantedKeySets_) {
      if (!KeySet::accepts(key[position].facts)) continue;
      addKeySet(position, KeySet(kernel, key[position], estimatedRows_, maxBitmapBits_));
    }
  }

  KeyLayout keys_;
  bool keyless_;
  bool unique_;
  bool mayRepeat_;
  bool markable_;
  std::vector<size_t> wantedKeySets_;
  uint64_t maxBitmapBits_;
  double estimatedRows_;
  RowBuffer buffer_;
  std::optional<uint64_t> buckets_;  ///< If each possible key has its own.
  ArrayPtr packedKeys_;
  std::vector<StoredPtr> keyParts_;  ///< If keys do not pack.
  Slot shift_;
  Slot heads_;
  Slot links_;
};

}  // namespace

std::unique_ptr<MarkableJoinTable> buildChainedTable(PipelineBuilder& kernel,
                                                     const BuildRow& build) {
  return std::make_unique<ChainedTable>(kernel, build);
}

}  // namespace kiln
