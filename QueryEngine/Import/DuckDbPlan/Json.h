#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <initializer_list>
#include <string_view>

// Strict access to the JSON that DuckDB serialises. Anything missing, of another kind or unknown is
// an `UnsupportedError`, since it may carry a meaning that Kiln would otherwise lose.

namespace kiln {

using Json = boost::json::value;
using JsonArray = boost::json::array;

Json parseJson(std::string_view text);

/// Null if there is no such member.
const Json* findMember(const Json& object, std::string_view key);
const Json& member(const Json& object, std::string_view key);
std::string_view textOf(const Json& value);
uint64_t unsignedOf(const Json& value);
int64_t signedOf(const Json& value);
const JsonArray& listOf(const Json& value);

std::string_view textAt(const Json& object, std::string_view key);
uint64_t unsignedAt(const Json& object, std::string_view key);
bool flagAt(const Json& object, std::string_view key);
const JsonArray& listAt(const Json& object, std::string_view key);

/// Refuses an `object` (described by `what`) that has a member in neither list.
void allowOnly(const Json& object, std::string_view what,
               std::initializer_list<std::string_view> keys,
               std::initializer_list<std::string_view> moreKeys = {});

[[noreturn]] void unsupported(std::string_view what);

}  // namespace kiln
