#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "CudaMgr/Bench/ElementFormat.h"
#include "kiln/device/Compare.h"

namespace kiln::bench {

using device::ElementType;

/// Such as "f32", "u8" or "e4m3".
std::string_view nameOf(ElementType type);
std::optional<ElementType> elementTypeNamed(std::string_view name);
ElementFormat formatOf(ElementType type);

/// The nearest float, with ties to even. E4M3 stops at its largest.
ElementFormat::Bits roundTo(ElementFormat format, double value);

std::string spellElement(ElementType type, ElementFormat::Bits bits);

}  // namespace kiln::bench
