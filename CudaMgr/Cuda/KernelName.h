#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::device {

/// The one of the linker's `symbols` that a source would call `name`.
/// @throws InputError  None is, or several are.
std::string resolveKernelName(std::string_view name, std::span<const std::string> symbols);

}  // namespace kiln::device
