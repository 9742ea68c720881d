#pragma once

#include <functional>
#include <span>

#include "kiln/Session.h"

// For Kiln's own use: Python's tables.

namespace kiln::detail {

/// The rows of a whole result on the host, in its SQL types.
SessionTable tableOf(Result result);

/// Opens a stream of all rows, with the columns at these positions, in the model's layouts. Any
/// thread may call it.
using ReadColumns = std::function<Owned<ArrowArrayStream>(std::span<const size_t> columns)>;

/// A table of which each scan in SQL reads anew the columns that it uses, in
/// one call. So its rows and their order may change from one call to the next.
/// @param model  Of a stream with the table's columns and types, and any number of rows.
SessionTable tableOnDemand(const SessionTable& model, ReadColumns read);

}  // namespace kiln::detail
