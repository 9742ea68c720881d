#pragma once

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

// Passes over the bytes of plain strings that are not NULL. One thread makes a whole pass, so a
// long string goes piece by piece, with a poll before each.

namespace kiln {

/// How many times as long a pass takes that reads a byte at a time, not a word.
inline constexpr int kBytewiseCost = 4;

inline Bounded byteCount(const SqlValue& text) { return {text.length, text.facts.range}; }

/// The bytes from `begin` up to `end`, which lie in that order within `text`.
SqlValue sliceBytes(const SqlValue& text, const Bounded& begin, const Bounded& end);

/// Calls `visit` with the kI32 offset and size of each piece, until it jumps to `done`. Only the
/// last piece, which may be empty, has fewer than `ValueContext::kBytesPerPoll` bytes.
void forEachPiece(ValueContext& context, const SqlValue& text,
                  FunctionRef<void(const Value& at, const Value& size, Label done)> visit,
                  int cost = 1);

/// For each turn of a loop that has at most one for each of `mostBytes`.
void pollIfLong(ValueContext& context, Int128 mostBytes);

Bool equalBytes(ValueContext& context, const SqlValue& a, const SqlValue& b);
/// Compares unsigned bytes.
Bool lessBytes(ValueContext& context, const SqlValue& a, const SqlValue& b);

/// A well-mixed kI64.
Value hashString(ValueContext& context, const SqlValue& text);
/// `destination` has any alignment.
void copyString(ValueContext& context, const Value& destination, const SqlValue& text);

Bounded characterCount(ValueContext& context, const SqlValue& text);
/// The offset of the character `count` places after the one at `from`, or the end of the text.
Bounded skipCharacters(ValueContext& context, const SqlValue& text, const Bounded& from,
                       const Bounded& count);

/// The offset of the first `needle` in `text` at or after the offset `from`, which is at most the
/// text's length; -1 if there is none.
Bounded findBytes(ValueContext& context, const SqlValue& text, const SqlValue& needle,
                  const Bounded& from);

}  // namespace kiln
