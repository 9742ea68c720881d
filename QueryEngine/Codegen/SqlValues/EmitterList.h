#pragma once

#include <unordered_map>

#include "QueryEngine/Plan/Functions.h"

namespace kiln {

/// The emitters of one file, under the names by which the rows of Plan/Functions.cpp know them.
template <typename Code>
struct EmitterList {
  std::string_view names;
  std::vector<Code> code;
};

#define KILN_EMITTERS(...)        \
  {                               \
    #__VA_ARGS__, { __VA_ARGS__ } \
  }

template <typename Code>
std::unordered_map<std::string_view, Code> byName(std::initializer_list<EmitterList<Code>> lists) {
  std::unordered_map<std::string_view, Code> emitters;
  for (const auto& [names, code] : lists) {
    auto next = code.begin();
    for (const std::string_view name : splitText(names, ", ")) emitters[name] = *next++;
  }
  return emitters;
}

}  // namespace kiln
