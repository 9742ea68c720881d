#pragma once

#include <memory>
#include <optional>

#include "QueryEngine/Storage/ArrowReader.h"
#include "QueryEngine/Storage/Segment.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {

/// @throws InputError  It is not. Eight bytes past its end may be read.
void checkUtf8(std::string_view text);

/// Gives up to `kSegmentRows` rows their narrowest encoding. `staged` is used up.
/// @throws InputError  A value is not one of the type's. The caller adds the column's name.
Segment encodeSegment(const Type& type, StagedRows& staged, const SegmentRoom& room);

/// The entries of a dictionary, for `encodeCodes`: any number but 0, and none of them NULL.
/// @throws InputError  As `encodeSegment`.
Segment encodeEntries(const Type& type, StagedRows& staged, const SegmentRoom& room);

/// The rows that `codes` pick from `entries`, with the NULLs of `staged`. Strings stay codes.
/// @param codes  Used up. Each but a NULL's lies within the entries.
Segment encodeCodes(const std::shared_ptr<const Segment>& entries, std::span<uint32_t> codes,
                    const StagedRows& staged, const SegmentRoom& room);

/// A segment that points at `ArrowReader::plainValues` and keeps `owner`, if it can stand for them.
/// Building the column then makes the only copy.
/// @throws InputError  As `encodeSegment`.
std::optional<Segment> viewSegment(const Type& type, std::span<const std::byte> values, size_t rows,
                                   const std::shared_ptr<const void>& owner);

}  // namespace kiln
