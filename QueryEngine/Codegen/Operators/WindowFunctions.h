#pragma once

#include "QueryEngine/Codegen/Operators/WindowRows.h"

namespace kiln {

/// Emits the values of some of a window's functions, and binds their columns in `result`.
using WindowEmitter = std::function<void(const WindowCursor&, Row& result)>;

// Both add the kernels that the result needs to `rows`, which must outlive it.

/// For a function that is no aggregate.
WindowEmitter prepareWindowFunction(WindowRows& rows, const Window::Function& function);

/// For aggregates that have the same frame.
WindowEmitter prepareWindowAggregates(WindowRows& rows, const Plan& plan,
                                      const std::vector<const Window::Function*>& functions);

}  // namespace kiln
