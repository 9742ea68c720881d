#pragma once

#include "QueryEngine/Codegen/Tuples/Layout.h"
#include "QueryEngine/Device/Sort.h"

namespace kiln {

struct SortKey {
  SqlValue value;
  bool descending = false;
  bool nullsFirst = false;
};

/// Whether the value of `key` comes before `other`, which has its type, in the key's order.
Bool sortsBefore(PipelineBuilder& kernel, const SortKey& key, const SqlValue& other);

/// Packs sort keys into as few unsigned words as their ranges allow, so that the words compare as
/// the keys do. Plain strings stay strings.
class SortWords {
 public:
  struct Column {
    ArrayPtr values;
    int bits = 0;
    ArrayPtr lengths;
    bool descending = false;
  };
  using Columns = std::vector<Column>;

  /// Words that only `sameSortKeys` reads take half the room, where that is enough.
  enum class Use : uint8_t { Sort, Equality };

  SortWords(PipelineBuilder& kernel, Layout& layout, Use use = Use::Sort)
      : kernel_(kernel), layout_(layout), use_(use) {}

  void add(const SortKey& key);
  void addAll(const std::vector<SortKey>& keys) {
    for (const SortKey& key : keys) add(key);
  }

  const std::vector<Cell>& cells() const { return cells_; }
  const Columns& columns() const { return columns_; }

 private:
  void addBits(const Value& bits, int count);
  void addString(const SqlValue& text, bool descending);

  PipelineBuilder& kernel_;
  Layout& layout_;
  Use use_;
  Columns columns_;
  std::vector<Cell> cells_;
};

/// Whether rows `a` and `b` tie.
Bool sameSortKeys(PipelineBuilder& kernel, const SortWords::Columns& keys, const Value& a,
                  const Value& b);

std::vector<SortColumn> sortColumnsIn(Frame& frame, const SortWords::Columns& columns);

/// The step that fills `order` with the numbers of the first `count` rows.
HostWork sortWork(SortWords::Columns columns, Slot rows, uint64_t limit, Slot order, Slot count);

}  // namespace kiln
