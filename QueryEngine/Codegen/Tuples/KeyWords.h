#pragma once

#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

namespace kiln {

/// A key as words that are never 0, so that workers can claim a slot for it a word at a time, and
/// none waits for another.
///
/// A key that packs is one word. Otherwise the bits of its parts lie side by side, after some of
/// its hash if it has plain strings, and the last words are the addresses of those.
class KeyWords {
 public:
  using Words = std::vector<Value>;

  explicit KeyWords(KeyLayout keys);

  size_t count() const { return bitWords_ + strings_.size(); }
  IrType type() const { return keys_.packedType(); }
  bool hasAddresses() const { return !strings_.empty(); }
  bool isAddress(size_t word) const { return word >= bitWords_; }

  Words encode(PipelineBuilder& kernel, const Key& key) const;
  Key decode(PipelineBuilder& kernel, const Words& words) const;
  /// A kI64. It reads no string.
  Value hash(const Words& words) const;
  /// Jumps to `different` unless `other` means what `words[word]` does. It is of a key whose
  /// earlier words do.
  void requireSame(PipelineBuilder& kernel, const Words& words, size_t word, const Value& other,
                   Label different) const;

 private:
  KeyLayout keys_;
  int hashBits_ = 0;
  size_t bitWords_ = 1;
  std::vector<size_t> strings_;  ///< The parts that are plain strings.
};

}  // namespace kiln
