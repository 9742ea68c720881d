#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

// Steps that functions on plain strings share. None of their strings may be NULL.

namespace kiln {

inline Bounded byteCount(const SqlValue& text) { return {text.length, text.facts.range}; }

/// The bytes from `begin` up to `end`, which lie in that order within `text`.
SqlValue sliceBytes(const SqlValue& text, const Bounded& begin, const Bounded& end);

/// The characters in `text`.
Bounded characterCount(const SqlValue& text);

/// The offset of the first `needle` in `text` at or after the offset `from`, which is at most the
/// text's length; -1 if there is none.
Bounded findBytes(ValueContext& context, const SqlValue& text, const SqlValue& needle,
                  const Bounded& from);

/// The steps, as `poll` counts them, of a pass over `bytes` (kI32). A short string takes none.
inline Value stepsOfPass(const Value& bytes) { return shiftRightUnsigned(bytes, 7); }

/// Polls for work on a string, unless `mostBytes` shows it to be short.
void pollIfLong(ValueContext& context, Int128 mostBytes, const Operand& steps);

/// `copyString` for where the row may be abandoned. A long string goes piece by piece.
void copyAndPoll(ValueContext& context, const Value& destination, const SqlValue& text);

/// A new string of `length` bytes, for the caller to fill.
SqlValue allocateString(const FunctionCall& call, const Bounded& length, bool ascii);

/// The strings one after another.
SqlValue concatenate(const FunctionCall& call, const std::vector<SqlValue>& parts);

}  // namespace kiln
