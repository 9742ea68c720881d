#pragma once

#include "QueryEngine/Codegen/Structures/RowBuffer.h"
#include "QueryEngine/Plan/Plan.h"

namespace kiln {

ResultColumn asResultColumn(const StoredColumn& stored, const Field& field);

/// Emits the collection of `columns` of a row in a form that the host can read.
/// @param fields  By `ColumnId`.
HostRows collectForHost(PipelineBuilder& kernel, const Row& input, std::span<const Field> fields,
                        std::span<const Plan::Output> columns, double estimatedRows);

}  // namespace kiln
