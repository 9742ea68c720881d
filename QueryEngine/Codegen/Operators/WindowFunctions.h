#pragma once

#include "QueryEngine/Codegen/Operators/WindowRows.h"

namespace kiln {

/// Emits the values of some of a window's functions, and binds their columns in `result`.
using WindowEmitter = std::function<void(const WindowCursor&, Row& result)>;

// Both add the kernels that the result needs to `rows`, which must outlive it.

/// For a function that is no aggregate.
WindowEmitter prepareWindowFunction(WindowRows& rows, const Window::Function& function);

using FunctionsOfFrame = std::vector<const Window::Function*>;
/// For aggregates that are the same but for their frames, and so share what they fold.
WindowEmitter prepareWindowAggregates(WindowRows& rows, const Plan& plan,
                                      std::span<const FunctionsOfFrame> byFrame);

}  // namespace kiln
