#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::device {

/// Such as "math::scale<float>(float*, int)".
std::string signatureOf(const std::string& symbol);

/// The one of the linker's `symbols` that a source would call `name`.
/// @throws InputError  None is, or several are.
std::string resolveKernelName(std::string_view name, std::span<const std::string> symbols);

}  // namespace kiln::device
