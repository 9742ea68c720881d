#include <algorithm>

#include "QueryEngine/Codegen/Structures/JoinTable.h"
#include "Shared/Forced.h"

// Join tables that index arrays by the key itself, and so never hash, compare or chain.

namespace kiln {
namespace {

/// Arrays may have this many slots for each expected row: those that stay empty are never touched.
constexpr double kMaxSlotsPerRow = 64;
constexpr double kAlwaysSmallSlots = 65536;

/// Turns the offset of a value from a column's least one into the row that holds it.
class RowLocator {
 public:
  RowLocator(ProgramBuilder& builder, const ColumnPtr& column) {
    if (!column->statistics().sequential) rankIndex_ = builder.rankIndex(column);
  }

  /// Jumps to `absent`, if given, when no row does.
  Value locate(PipelineBuilder& kernel, const Value& offset, const Label* absent) const {
    if (!rankIndex_) return offset.toUnsigned(kI64);
    Emitter& emit = kernel.emitter();
    const Value word = emit.loadInvariant(
        kI64, emit.element(kernel.pointer(*rankIndex_), kI64, shiftRightUnsigned(offset, 5)));
    const Value bit = bitInWord(offset);
    if (absent != nullptr) emit.jumpIf((word.to(kI32) & bit) == 0, *absent);
    return ((word >> 32).to(kI32) + countOnes(word.to(kI32) & (bit - 1))).toUnsigned(kI64);
  }

  bool usesIndex() const { return rankIndex_.has_value(); }

 private:
  std::optional<Slot> rankIndex_;
};

class PositionalTable final : public JoinTable {
 public:
  PositionalTable(ProgramBuilder& builder, const ColumnPtr& key,
                  std::map<ColumnId, StoredPtr> columns)
      : keys_({SqlValue{.facts = builder.stored(key)->facts}}),
        rows_(key->rows()),
        locator_(builder, key),
        columns_(std::move(columns)) {}

  std::string kind() const override {
    return locator_.usesIndex() ? "the key's index, with no build" : "row numbers, with no build";
  }
  bool unique() const override { return true; }
  uint64_t maxEntries() const override { return rows_; }

  void forEachEntry(PipelineBuilder& kernel, const Key& key, FunctionRef<void(const Value&)> body,
                    const Variable* /*progress*/) const override {
    kernel.emitter().block([&](Label absent) {
      const Value offset = keys_.pack(kernel, keys_.adopt(kernel, key, absent));
      body(locator_.locate(kernel, offset, &absent));
    });
  }

  Row rowAt(const Lazy& entry) const override {
    Row row;
    for (const auto& [id, column] : columns_) row.bind(id, LazyValue::load(column, entry));
    return row;
  }

 private:
  KeyLayout keys_;
  uint64_t rows_;
  RowLocator locator_;
  std::map<ColumnId, StoredPtr> columns_;
};

/// A bitmap says which keys exist. If the key locates a row of its own table, that row's number is
/// the entry, and the other columns of that table are not copied.
class DirectTable final : public JoinTable {
 public:
  DirectTable(PipelineBuilder& kernel, const BuildRow& build, KeyLayout keys, uint64_t domain,
              const Lazy& located)
      : keys_(std::move(keys)),
        entries_(located ? build.keyColumn->origin()->rows() : domain),
        bitmap_(kernel, domain),
        layout_(std::make_shared<Layout>(kernel.builder(), Layout::Order::Records)),
        payload_(*layout_, build.row, build.payload, located) {
    if (located) locator_.emplace(kernel.builder(), build.keyColumn->origin());
    layout_->seal();
    kernel.pipeline().start.emplace_back(
        [layout = layout_, entries = entries_](Frame& frame) { layout->allocate(frame, entries); });

    const Value packed = keys_.pack(kernel, build.key);
    bitmap_.set(kernel, packed, build.keyColumn && build.keyColumn->isSorted());
    storeCells(kernel, payload_.encode(kernel), located ? located->read(kernel).bits : packed);
    kernel.countOutput();

    for (const size_t position : build.wantedKeySets) {
      const SqlValue& key = build.key[position];
      if (!KeySet::accepts(key.facts)) continue;
      addKeySet(position, build.key.size() == 1
                              ? KeySet(kernel, key, build.estimatedRows, bitmap_)
                              : KeySet(kernel, key, build.estimatedRows, build.maxBitmapBits));
    }
  }

  std::string kind() const override { return layout_->empty() ? "bitmap" : "direct array"; }
  bool unique() const override { return true; }
  uint64_t maxEntries() const override { return entries_; }

  void forEachEntry(PipelineBuilder& kernel, const Key& key, FunctionRef<void(const Value&)> body,
                    const Variable* /*progress*/) const override {
    kernel.emitter().block([&](Label absent) {
      const Value packed = keys_.pack(kernel, keys_.adopt(kernel, key, absent));
      kernel.emitter().jumpIf(!bitmap_.test(kernel, packed), absent);
      body(locator_ ? locator_->locate(kernel, packed, nullptr) : packed.toUnsigned(kI64));
    });
  }

  Row rowAt(const Lazy& entry) const override { return payload_.rowAt(entry, entry); }

 private:
  KeyLayout keys_;
  uint64_t entries_;
  Bitmap bitmap_;
  std::optional<RowLocator> locator_;
  std::shared_ptr<Layout> layout_;
  RowLayout payload_;
};

}  // namespace

bool locatesRows(const Column& column) {
  if (isForced(Forced::HashJoins) || isForced(Forced::BuiltJoins)) return false;
  return column.rows() > 0 && column.encoding().kind == Encoding::Kind::Integer &&
         column.type() != TypeId::Interval &&
         (column.statistics().sequential || column.hasRankIndex());
}

std::unique_ptr<JoinTable> makePositionalTable(ProgramBuilder& builder, const ColumnPtr& key,
                                               std::map<ColumnId, StoredPtr> columns) {
  return std::make_unique<PositionalTable>(builder, key, std::move(columns));
}

std::unique_ptr<JoinTable> tryBuildDirectTable(PipelineBuilder& kernel, const BuildRow& build) {
  if (isForced(Forced::HashJoins)) return nullptr;
  KeyLayout keys(build.key);
  const uint64_t domain = keys.domain().value_or(UINT64_MAX);
  if (!build.unique || build.markable || domain > build.maxBitmapBits) return nullptr;

  std::vector<ColumnId> payload = build.payload.copied;
  payload.insert(payload.end(), build.payload.deferred.begin(), build.payload.deferred.end());
  const ColumnPtr origin = build.keyColumn ? build.keyColumn->origin() : nullptr;
  const bool locates =
      !payload.empty() && origin && !build.keyColumn->facts().nullable && locatesRows(*origin);
  const Lazy located = locates ? build.keyColumn->index() : nullptr;

  const bool needsArrays = std::any_of(payload.begin(), payload.end(), [&](ColumnId id) {
    return !build.row[id]->origin() || build.row[id]->index() != located;
  });
  const auto slots = static_cast<double>(locates ? origin->rows() : domain);
  if (needsArrays && slots > std::max(kAlwaysSmallSlots, kMaxSlotsPerRow * build.estimatedRows)) {
    return nullptr;
  }
  return std::make_unique<DirectTable>(kernel, build, std::move(keys), domain, located);
}

}  // namespace kiln
