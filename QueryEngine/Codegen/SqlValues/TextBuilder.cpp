#include "QueryEngine/Codegen/SqlValues/TextBuilder.h"

#include <algorithm>
#include <utility>

#include "QueryEngine/Codegen/SqlValues/Strings.h"

namespace kiln {

void TextBuilder::add(Int128 maxBytes, Piece piece) {
  maxBytes_ += maxBytes;
  pieces_.push_back(std::move(piece));
}

void TextBuilder::character(char ascii) { textIf(call_.emitter().boolean(true), {&ascii, 1}); }

void TextBuilder::textIf(const Bool& condition, std::string_view ascii) {
  if (condition.isAlways(false)) return;
  // There is room for it either way, and what follows overwrites it if it is not wanted.
  add(ascii.size(), [condition, bytes = std::string(ascii)](const Value& to) {
    Emitter& emit = to.emitter();
    for (size_t i = 0; i < bytes.size(); ++i) emit.store(to + i, emit.constant(kI8, bytes[i]));
    return select(condition, to + bytes.size(), to);
  });
}

void TextBuilder::text(const SqlValue& value) {
  ascii_ = ascii_ && value.facts.ascii;
  add(value.facts.range.max, [&context = call_.context, value](const Value& to) {
    copyString(context, to, value);
    return to + value.length;
  });
}

void TextBuilder::digits(const Bounded& value, int fewest) {
  constexpr int kWordDigits = 18;
  if (value.range().max <= UINT64_MAX) {
    wordOfDigits(value, Bounded(call_.emitter(), fewest));
    return;
  }
  const Bounded high = value / powerOfTen(kWordDigits);
  digits(high, std::max(fewest - kWordDigits, 0));
  wordOfDigits(
      value % powerOfTen(kWordDigits),
      select(high != 0, Bounded(call_.emitter(), kWordDigits), std::min(fewest, kWordDigits)));
}

void TextBuilder::wordOfDigits(const Bounded& value, const Bounded& fewest) {
  add(std::max<Int128>(toString(value.range().max).size(), fewest.range().max),
      [value, fewest](const Value& to) {
        return to.emitter().callRuntime("kiln_write_digits", kPtr,
                                        {to, value.as(kI64), fewest.bits()});
      });
}

void TextBuilder::fraction(const Bounded& value, int digits) {
  add(digits + 1, [value, digits](const Value& to) {
    Emitter& emit = to.emitter();
    return emit.callRuntime("kiln_write_fraction", kPtr,
                            {to, value.as(kI64), emit.constant(kI32, digits)});
  });
}

void TextBuilder::onlyIf(const Bool& condition, FunctionRef<void()> body) {
  std::vector<Piece> outer = std::exchange(pieces_, {});
  body();
  outer.emplace_back([condition, inner = std::move(pieces_)](const Value& to) {
    Value end = to;
    for (const Piece& piece : inner) end = piece(end);
    return select(condition, end, to);
  });
  pieces_ = std::move(outer);
}

SqlValue TextBuilder::finish() const {
  SqlValue result = allocateString(call_, call_.argument(maxBytes_), ascii_);
  Value end = result.bits;
  for (const Piece& piece : pieces_) end = piece(end);
  result.length = (end.to(kI64) - result.bits.to(kI64)).to(kI32);
  return result;
}

}  // namespace kiln
