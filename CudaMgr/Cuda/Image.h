#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::device {

enum class ImageFormat : uint8_t { Ptx, Cubin, Fatbin };

/// Tells an image's format, and checks that it is whole: the driver is given no size, and would
/// read past the end of one that was cut off.
/// @throws InputError
ImageFormat inspectImage(std::string_view image);

/// @throws InputError
std::string readFile(const std::string& path);

}  // namespace kiln::device
