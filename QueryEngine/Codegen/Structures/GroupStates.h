#pragma once

#include "QueryEngine/Codegen/Structures/Accumulator.h"
#include "QueryEngine/Codegen/Tuples/Layout.h"

namespace kiln {

/// The accumulators in the records of a table of groups.
///
/// Where workers share the table, its integer sums lie side by side in words that never carry into
/// each other, so that one access can add to them all: two narrow sums share a word, and a wide one
/// is spread over several, 32 bits of each contribution to a word.
class GroupStates {
 public:
  enum class Sharing : uint8_t {
    None,     ///< No two workers update one record.
    Atomics,  ///< They may, and do not wait for each other.
    MayLock,  ///< One lock stands in for several atomic operations.
  };

  GroupStates() = default;
  /// Adds arrays to `layout`.
  /// @param addsAtOnce  Its order is Records, and the workers that update them move in step.
  /// @param isAlone  `layout` gets no other array, so that a small sum may take less than a word.
  GroupStates(Layout& layout, std::vector<Accumulator> accumulators, Sharing sharing,
              bool addsAtOnce, bool isAlone);

  /// Folds a value into each accumulator.
  void accumulate(PipelineBuilder& kernel, const Value& slot,
                  const std::vector<Value>& values) const;
  /// What a record holds once these values alone are folded into it.
  std::vector<Cell> startWith(PipelineBuilder& kernel, const std::vector<Value>& values) const;
  std::vector<Value> load(PipelineBuilder& kernel, const Value& slot) const;

  /// One of its arrays.
  const ArrayPtr& any() const { return words_.empty() ? own_.at(0) : words_[0]; }
  /// The state of an accumulator that `marksGroups`.
  Array marker() const;

 private:
  /// A word has `bits` of an accumulator's contributions, from `from` on, at `at`.
  struct Piece {
    size_t accumulator;
    size_t word;
    int from;
    int bits;
    int at;
  };

  void addWords(Layout& layout);
  std::vector<Value> wordsOf(Emitter& emit, const std::vector<Value>& values) const;

  std::vector<Accumulator> accumulators_;
  bool exclusive_ = false;  ///< Perhaps through `recordLocks_`.
  bool addsAtOnce_ = false;
  std::vector<ArrayPtr> own_;  ///< For each accumulator; null if it is in `words_`.
  std::vector<ArrayPtr> words_;
  std::vector<Piece> pieces_;
  ArrayPtr locks_;
  ArrayPtr recordLocks_;
};

}  // namespace kiln
