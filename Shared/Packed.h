#pragma once

// A LIST, ARRAY, STRUCT or MAP is one string of bytes: its items, one after another. So whatever
// stores, joins, spills or sends strings does the same for nested values, and a column of few
// different ones gets a dictionary.
//
// An item of a fixed width is a byte, 0 for NULL or else 1, and the little-endian value, which for
// NULL is 0. Any other is a byte, 0 for NULL or else its length + 1, and its bytes; a long one has
// `kLongItem` and then a 32-bit length. A MAP is a list of structs of a key and a value.

#include <string>
#include <string_view>
#include <vector>

#include "Shared/Scalar.h"

namespace kiln {

inline constexpr unsigned kLongItem = 255;

/// The bytes of a value within an item; 0 if they vary.
int packedWidth(const Type& type);

/// A value's bytes without the header. Its `data()` is null for NULL.
using Payload = std::string_view;

/// Takes the first of the items in `packed`.
Payload takeItem(std::string_view& packed, int width);
void appendItem(std::string& packed, Payload payload, int width);

/// `values` are the items of one value of the nested `type`.
std::string packScalars(const std::vector<Scalar>& values, const Type& type);
std::vector<Scalar> unpackScalars(std::string_view packed, const Type& type);

}  // namespace kiln
