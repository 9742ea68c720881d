#include "QueryEngine/Readers/Parquet/Nest.h"

#include <algorithm>

#include "Shared/Packed.h"

// NOLINTBEGIN(misc-no-recursion): types nest.

namespace kiln::parquet {
namespace {

/// @param wanted  Moves past the leaves of `element`.
void addNodes(const Element& element, LeafChoice::const_iterator& wanted, Nest& nest) {
  using enum kernels::NestNode::Kind;
  const size_t position = nest.nodes.size();
  const size_t firstLeaf = nest.leaves.size();
  nest.nodes.emplace_back();
  for (const Element& part : element.parts) addNodes(part, wanted, nest);
  if (element.parts.empty() && *wanted++) nest.leaves.push_back(&element);

  auto kind = element.parts.empty() ? Leaf : element.type.id() == TypeId::Struct ? Struct : List;
  if (nest.leaves.size() == firstLeaf) {
    kind = Unused;
    nest.nodes.resize(position + 1);
  }
  nest.nodes[position] = {.kind = kind,
                          .width = static_cast<uint8_t>(packedWidth(element.type)),
                          .definition = element.definition,
                          .repetition = element.repetition,
                          .firstLeaf = static_cast<uint8_t>(firstLeaf),
                          .endLeaf = static_cast<uint8_t>(nest.leaves.size()),
                          .end = static_cast<uint32_t>(nest.nodes.size())};
}

}  // namespace

size_t countLeaves(const Type& type) {
  if (!type.isNested()) return 1;
  size_t count = 0;
  for (const Field& member : type.members()) count += countLeaves(member.type);
  return count;
}

Nest::Nest(const Element& column, const LeafChoice& wanted) {
  auto next = wanted.begin();
  if (std::ranges::count(wanted, true) <= kernels::kMostLeaves) addNodes(column, next, *this);
}

}  // namespace kiln::parquet

// NOLINTEND(misc-no-recursion)
