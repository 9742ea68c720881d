#include <span>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/SegmentEncoder.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// A NULL gives zero or the empty string.
template <typename Value>
const Value& valueOf(const Scalar& scalar) {
  static const Value kNothing{};
  if (isNull(scalar)) return kNothing;
  const auto* value = std::get_if<Value>(&scalar);
  if (value == nullptr) throw InputError("a value has another type");
  return *value;
}

StagedRows stage(const Type& type, std::span<const Scalar> values) {
  StagedRows staged{.rows = values.size(), .isWide = type.isIntegral()};
  staged.validity.resize(wordsForBits(values.size()));
  staged.words.resize(values.size() + 1);
  for (size_t row = 0; row < values.size(); ++row) {
    const Scalar& value = values[row];
    staged.nulls += isNull(value) ? 1 : 0;
    staged.validity[row / 64] |= uint64_t{isNull(value) ? 0U : 1U} << (row % 64);
    if (type.isString()) {
      const auto& text = valueOf<std::string>(value);
      staged.bytes.insert(staged.bytes.end(), text.begin(), text.end());
      staged.words[row + 1] = staged.bytes.size();
    } else if (type.id() == TypeId::Float) {
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(valueOf<double>(value)));
      staged.words[row / 2] |= uint64_t{bits} << (32 * (row % 2));
    } else if (type.id() == TypeId::Double) {
      staged.words[row] = std::bit_cast<uint64_t>(valueOf<double>(value));
    } else {
      staged.wide.push_back(valueOf<Int128>(value));
    }
  }
  staged.bytes.resize(staged.bytes.size() + 8);
  return staged;
}

}  // namespace

ColumnPtr makeColumn(const Type& type, const std::vector<Scalar>& values) {
  if (type.id() == TypeId::Other) throw UnsupportedError("Kiln lacks the type " + type.name());
  std::vector<Segment> segments;
  try {
    SegmentArena arena;
    for (size_t first = 0; first < values.size(); first += kSegmentRows) {
      const size_t count = std::min(kSegmentRows, values.size() - first);
      StagedRows staged = stage(type, std::span(values).subspan(first, count));
      segments.push_back(encodeSegment(type, staged, {arena}));
    }
  } catch (const InputError& error) {
    throw InputError(concat("Cannot make a column of ", type.name(), ": ", error.what()));
  }
  ThreadPool pool(1);
  const StopToken never;
  return buildColumn(type, std::move(segments), {pool, never});
}

}  // namespace kiln
