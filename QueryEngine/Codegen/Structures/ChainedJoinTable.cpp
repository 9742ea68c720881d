#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Structures/JoinTable.h"
#include "QueryEngine/Codegen/Structures/OrderedHash.h"
#include "QueryEngine/Codegen/Structures/RowBuffer.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// The join table for any keys. Rows are collected first, so the buckets are sized from their true
// number and never fill up; then each row links itself to the front of its bucket's chain, which
// costs the same however skewed the keys are. Links count from 1, and 0 ends a chain.
// If the table is probed more often than it has rows, each row's link, key and columns are copied
// into one record on the way, so that a probe finds them in one access.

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
        estimatedProbes_(build.estimatedProbes),
        payload_(build.payload),
        buffer_(kernel, build.row, build.payload),
        shift_(kernel.builder().addSlot()),
        heads_{kernel.builder().addSlot(), kI32, sizeof(uint32_t)} {
    if (2 * build.estimatedMatches >= build.estimatedRows) {
      for (const ColumnId id : payload_.deferred) {
        if (!build.row[id]->facts().isPlainString()) payload_.copied.push_back(id);
      }
    }
    const uint64_t domain = keys_.domain().value_or(UINT64_MAX);
    if (static_cast<double>(domain) <= std::max(4096.0, 6 * build.estimatedRows)) buckets_ = domain;
    if (isForced(Forced::HashJoins) && !keyless_) buckets_.reset();

    addKeyArrays(buffer_.layout());
    buffer_.append(kernel, build.estimatedRows, [&] {
      const Value packed = packedKeys_ ? keys_.pack(kernel, build.key) : Value();
      if (packedKeys_ && !buckets_ && build.keyColumn && build.keyColumn->isSorted())
        orderedHash_.emplace(kernel, packed);
      return keyCells(kernel, build.key, packed);
    });
    columns_ = buffer_.columns();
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
               [&](PipelineBuilder& kernel, const Row& row) { link(kernel, row); });
  }

  void forEachEntry(PipelineBuilder& kernel, const Key& foreign,
                    FunctionRef<void(const Value&)> body, const Variable* progress) const override {
    if (suitsEntries(foreign)) return forEntryOfCode(kernel, foreign[0], body, progress);
    walkChain(kernel, foreign, body, progress);
  }

  void afterPrefetch(PipelineBuilder& kernel, KeyOf keyOf,
                     FunctionRef<void()> probe) const override {
    if (keyless_ || !kernel.gainsByPrefetching(estimatedBytes(), estimatedProbes_)) return probe();
    Emitter& emit = kernel.emitter();
    const Variable bucket = emit.variable(emit.constant(kI64, 0));
    bool sameCodes = true;
    emit.block([&](Label none) {
      const Key foreign = keyOf(none);
      // Other codes are looked up in a table, which would be made twice.
      for (size_t i = 0; i < foreign.size(); ++i) {
        sameCodes = sameCodes && foreign[i].facts.dictionary == keys_.parts()[i].dictionary;
      }
      if (!sameCodes) return;
      const Key key = keys_.adopt(kernel, foreign, none);
      bucket.set(
          bucketOf(kernel, key, packedKeys_ ? keys_.pack(kernel, key) : Value()).toUnsigned(kI64));
    });
    if (!sameCodes) return probe();
    const Value home = bucket.get();
    const auto linked = [&](const Array& links, const Value& index) {
      return maximum(loadLink(kernel, links, index) - 1, 0);
    };
    const auto prefetchEntry = [&](const Value& entry) {
      links_->prefetchRecord(kernel, entry);
      if (!hasRecords() && packedKeys_) packedKeys_->prefetchRecord(kernel, entry);
    };
    afterHead(kernel, home, [&] {
      const Value first = linked(heads_, home);
      const auto afterText = [&] {
        const auto text = std::ranges::find_if(
            keyParts_, [](const StoredPtr& part) { return part->facts.isPlainString(); });
        if (text == keyParts_.end()) return probe();
        kernel.later((*text)->values->load(kernel, first),
                     [](const Value& address) { prefetchLine(address.to(kPtr), false); }, probe);
      };
      kernel.later(first, prefetchEntry, [&] {
        if (!kernel.gainsByPrefetching(estimatedBytes(), estimatedProbes_, kLastCacheBytes))
          return afterText();
        kernel.later(linked(*links_, first), prefetchEntry, afterText);
      });
    });
  }

  Row rowAt(const Lazy& entry) const override { return columns_.rowAt(entry); }

 private:
  bool hasRecords() const { return estimatedProbes_ >= estimatedRows_; }
  double estimatedBytes() const { return 32 * estimatedRows_; }

  void afterHead(PipelineBuilder& kernel, const Value& bucket, FunctionRef<void()> rest) const {
    kernel.later(
        bucket.toUnsigned(kI64), [&](const Value& each) { heads_.prefetchRecord(kernel, each); },
        rest);
  }

  /// Whether to search once for each entry of the probe side's dictionary, and not for each row.
  bool suitsEntries(const Key& foreign) const {
    return foreign.size() == 1 && keys_.parts()[0].isPlainString() && foreign[0].facts.isCoded() &&
           !foreign[0].facts.nullable &&
           2 * static_cast<double>(foreign[0].facts.dictionary->rows()) <= estimatedProbes_;
  }

  void forEntryOfCode(PipelineBuilder& kernel, const SqlValue& code,
                      FunctionRef<void(const Value&)> body, const Variable* progress) const {
    // The link of the first match, and in the lowest bit whether there are more.
    const SqlValue known = kernel.perEntry(code, [&](ValueContext& context, const SqlValue& text) {
      auto& each = dynamic_cast<PipelineBuilder&>(context);
      const Variable found = each.emitter().variable(each.emitter().constant(kI64, 0));
      each.emitter().block([&](Label done) {
        const auto note = [&](const Value& entry) {
          const Bool isFirst = found.get() == 0;
          found.set(select(isFirst, (entry + 1) << 1, found.get() | 1));
          each.emitter().jumpIf(!isFirst, done);
        };
        walkChain(each, {text}, note, nullptr);
      });
      const uint64_t links = std::min<uint64_t>(maxEntries(), UINT32_MAX);
      return SqlValue::integer(TypeId::Int64, found.get(), {0, 2 * Int128{links} + 1});
    });
    Emitter& emit = kernel.emitter();
    const Value bits = known.bits.to(kI64);
    const Variable next =
        progress != nullptr ? *progress : emit.variable(emit.constant(kI64, kNotStarted));
    next.set(select(next.get() == kNotStarted, bits >> 1, next.get()));
    emit.whileLoop([&] { return next.get() != 0; },
                   [&] {
                     const Value entry = next.get() - 1;
                     next.set(0);
                     emit.block([&](Label skip) {
                       emit.ifThen(emit.boolean(!unique_) & ((bits & 1) != 0), [&] {
                         next.set(loadLink(kernel, *links_, entry));
                         kernel.poll();
                         requireKey(kernel, entry, keys_.adopt(kernel, {code}, skip), Value(),
                                    skip);
                       });
                       body(entry);
                     });
                   });
  }

  void walkChain(PipelineBuilder& kernel, const Key& foreign, FunctionRef<void(const Value&)> body,
                 const Variable* progress) const {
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
                         next.set(keyless_ ? entry : loadLink(kernel, *links_, entry));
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

  static Value loadLink(PipelineBuilder& kernel, const Array& array, const Value& index) {
    return array.load(kernel, index).toUnsigned(kI64);
  }

  void addKeyArrays(Layout& layout) {
    keyParts_.clear();
    if (!keys_.domain()) {
      for (const Facts& facts : keys_.parts()) keyParts_.push_back(layout.add(facts));
    } else if (!keyless_) {
      packedKeys_ = layout.addArray(keys_.packedType());
    }
  }

  std::vector<Cell> keyCells(PipelineBuilder& kernel, const Key& key, const Value& packed) const {
    std::vector<Cell> cells;
    if (packedKeys_) cells.push_back({packedKeys_, packed});
    for (size_t i = 0; i < keyParts_.size(); ++i) {
      for (Cell& cell : keyParts_[i]->encode(kernel, key[i])) cells.push_back(cell);
    }
    return cells;
  }

  Value bucketOf(PipelineBuilder& kernel, const Key& key, const Value& packed) const {
    if (buckets_) return packed;
    const Value hash = orderedHash_  ? orderedHash_->of(kernel, packed)
                       : packedKeys_ ? mixBits(packed.toUnsigned(kI64))
                                     : keys_.hash(kernel, key);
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

  void link(PipelineBuilder& kernel, const Row& row) {
    kernel.describe(concat("link into a ", kind()));
    const Value entry = row.flow.position->read(kernel).bits.toUnsigned(kI64);
    const Value packed = packedKeys_ ? packedKeys_->load(kernel, entry) : Value();
    const Key key = packedKeys_ ? keys_.unpack(kernel, packed) : wideKeyAt(kernel, entry);

    Layout records(kernel.builder(), Layout::Order::Records);
    links_ = records.addArray(kI32);
    if (hasRecords()) {
      addKeyArrays(records);
      columns_ = RowLayout(records, row, payload_);
    }
    records.seal(estimatedRows_);
    if (hasRecords()) {
      storeCells(kernel, keyCells(kernel, key, packed), entry);
      storeCells(kernel, columns_.encode(kernel), entry);
    }

    kernel.pipeline().start.emplace_back([rows = buffer_.rows(), buckets = buckets_, shift = shift_,
                                          heads = heads_.address, records, ordered = orderedHash_,
                                          probes = estimatedProbes_](Frame& frame) {
      if (frame[rows] >= UINT32_MAX) {
        throw ExecutionError(concat("The build side of a join has ", frame[rows],
                                    " rows, and the limit is ", UINT32_MAX - 1));
      }
      // More buckets make shorter chains, which pays while the buckets stay in a cache.
      constexpr uint64_t kCachedBuckets = 1 << 18;
      const uint64_t spread = std::min(
          {16 * frame[rows], kCachedBuckets, static_cast<uint64_t>(std::min(probes, 1e15)) / 8});
      const uint64_t count =
          buckets.value_or(std::bit_ceil(std::max(2 * frame[rows] + 64, spread)));
      frame[shift] = 64 - std::countr_zero(count);
      if (ordered) ordered->fit(frame, count);
      frame.allocateZeroed(heads, count * sizeof(uint32_t));
      records.allocate(frame, frame[rows]);
    });

    kernel.writablePointer(heads_.address);
    const Value bucket = bucketOf(kernel, key, packed);
    const auto linkToFront = [&] {
      const Value head = heads_.element(kernel, bucket);
      links_->store(
          kernel, entry,
          atomicUpdate(AtomicOp::Exchange, head, entry.to(kI32) + 1, kernel.atomicScope()));
    };
    if (kernel.gainsByPrefetching(2 * heads_.stride * estimatedRows_, estimatedRows_)) {
      afterHead(kernel, bucket, linkToFront);
    } else {
      linkToFront();
    }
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
  double estimatedProbes_;
  KeptColumns payload_;  ///< Of a record.
  RowBuffer buffer_;
  RowLayout columns_;                ///< Like the keys, those of `buffer_` or of the records.
  std::optional<uint64_t> buckets_;  ///< If each possible key has its own.
  std::optional<OrderedHash> orderedHash_;  ///< If the rows come in the order of their keys.
  ArrayPtr packedKeys_;
  std::vector<StoredPtr> keyParts_;  ///< If keys do not pack.
  Slot shift_;
  Array heads_;
  ArrayPtr links_;
};

}  // namespace

std::unique_ptr<MarkableJoinTable> buildChainedTable(PipelineBuilder& kernel,
                                                     const BuildRow& build) {
  return std::make_unique<ChainedTable>(kernel, build);
}

}  // namespace kiln
