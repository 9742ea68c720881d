#pragma once

#include "QueryEngine/Codegen/PipelineBuilder.h"

namespace kiln {

/// Bits in 32-bit words, which one pipeline sets and later ones test. Indexes are unsigned.
class Bitmap {
 public:
  Bitmap() = default;
  /// Zeroed before `writer` runs, with as many words as `words` then says.
  Bitmap(PipelineBuilder& writer, std::function<uint64_t(Frame&)> words);
  /// It has a spare bit after these.
  Bitmap(PipelineBuilder& writer, uint64_t bits);

  /// @param sorted  The index never decreases from one row of the source to the next.
  void set(PipelineBuilder& kernel, const Value& index, bool sorted) const;
  /// Sets a bit, and tells whether this was the first to do so.
  Bool claim(PipelineBuilder& kernel, const Value& index) const;
  Bool test(PipelineBuilder& kernel, const Value& index) const;

  /// The same bits, for a kernel that only reads them, for most of its rows.
  Bitmap nearTo(PipelineBuilder& kernel, uint64_t bits) const;

  void setInWord(PipelineBuilder& kernel, const Value& word, const Value& mask) const;
  Value loadWord(PipelineBuilder& kernel, const Value& word) const;
  Slot words() const { return words_; }

 private:
  Value address(PipelineBuilder& kernel, const Value& word) const;

  Slot words_;
  std::optional<Variable> near_;
};

/// The kI32 with only bit `index % 32` set.
Value bitInWord(const Value& index);

}  // namespace kiln
