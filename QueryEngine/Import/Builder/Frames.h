#pragma once

#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// Turns the distances in the frame of a window's only function into the values that
/// `Window::Bound` asks for. For a RANGE, that may cast the order key.
/// @throws InputError  They do not suit the frame's unit or the key.
void resolveFrame(Window& single);

/// Gives an aggregate its ORDER BY, if that makes a difference to it.
void orderAggregate(Aggregate::Function& function, const std::vector<Sort::Key>& order);

}  // namespace kiln
