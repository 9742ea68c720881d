#include "QueryEngine/Import/DuckDbPlan/Json.h"

#include <algorithm>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>

#include "Shared/Limits.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

template <typename Value>
const Value& expect(const Value* value, std::string_view kind) {
  if (value == nullptr) unsupported(concat("a plan with something else in place of ", kind));
  return *value;
}

}  // namespace

Json parseJson(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = 3 * kMaxExpressionDepth + 2 * kMaxOperatorDepth;
  options.numbers = boost::json::number_precision::precise;
  options.allow_infinity_and_nan = true;
  boost::system::error_code error;
  Json json = boost::json::parse(
      text, error, boost::json::make_shared_resource<boost::json::monotonic_resource>(), options);
  if (error) unsupported(concat("a plan whose JSON cannot be read (", error.message(), ')'));
  return json;
}

const Json* findMember(const Json& object, std::string_view key) {
  return expect(object.if_object(), "an object").if_contains(key);
}

const Json& member(const Json& object, std::string_view key) {
  const Json* found = findMember(object, key);
  if (found == nullptr) unsupported(concat("a plan without the field ", key));
  return *found;
}

std::string_view textOf(const Json& value) { return expect(value.if_string(), "a string"); }

uint64_t unsignedOf(const Json& value) {
  return value.is_uint64() ? value.get_uint64() : static_cast<uint64_t>(signedOf(value));
}

int64_t signedOf(const Json& value) { return expect(value.if_int64(), "an integer"); }

const JsonArray& listOf(const Json& value) { return expect(value.if_array(), "a list"); }

std::string_view textAt(const Json& object, std::string_view key) {
  return textOf(member(object, key));
}

uint64_t unsignedAt(const Json& object, std::string_view key) {
  return unsignedOf(member(object, key));
}

bool flagAt(const Json& object, std::string_view key) {
  return expect(member(object, key).if_bool(), "a Boolean");
}

const JsonArray& listAt(const Json& object, std::string_view key) {
  return listOf(member(object, key));
}

void allowOnly(const Json& object, std::string_view what,
               std::initializer_list<std::string_view> keys,
               std::initializer_list<std::string_view> moreKeys) {
  for (const auto& entry : expect(object.if_object(), "an object")) {
    const std::string_view key = entry.key();
    if (std::ranges::count(keys, key) + std::ranges::count(moreKeys, key) == 0) {
      unsupported(concat(what, " with ", key));
    }
  }
}

void unsupported(std::string_view what) { throw notSupported(what); }

}  // namespace kiln
