#include <algorithm>

#include "CudaMgr/Sizes.h"
#include "QueryEngine/Toolkit/LayoutNode.h"

namespace kiln::device {
namespace {

constexpr unsigned kDeepestLayout = 64;
constexpr size_t kMostFields = 8;
constexpr uint64_t kMostCodeNodes = 128;
constexpr uint64_t kMostIrregularPieces = uint64_t{1} << 24;

size_t checkedSum(size_t a, size_t b) {
  checkSize(a);
  checkSize(b);
  checkSize(a + b);
  return a + b;
}

size_t checkedProduct(size_t count, size_t bytes) {
  if (bytes != 0 && count > kLargestBytes / bytes) {
    throw InputError(concat(count, " times ", bytes, " bytes are out of range"));
  }
  return count * bytes;
}

LayoutNode repeated(LayoutNode::Kind kind, size_t count, size_t lastOffset,
                    const MemoryLayout& element) {
  const LayoutNode& inner = element.node();
  return {.kind = kind,
          .count = count,
          .children = {element},
          .packedBytes = checkedProduct(count, inner.packedBytes),
          .extentBytes = checkedSum(lastOffset, inner.extentBytes),
          .lowBits = inner.lowBits,
          .pieces = count * inner.pieces,
          .depth = inner.depth + 1,
          .codeNodes = inner.codeNodes + 1,
          .irregularPieces = inner.irregularPieces};
}

}  // namespace

void LayoutNode::forEachPiece(FunctionRef<void(size_t, size_t)> visit, size_t base) const {
  if (kind == Kind::Bytes) {
    visit(base, packedBytes);
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const size_t offset = kind == Kind::Strided ? i * stride : offsets[i];
    child(children.size() == 1 ? 0 : i).forEachPiece(visit, base + offset);
  }
}

MemoryLayout::MemoryLayout(LayoutNode node) {
  if (node.depth > kDeepestLayout) {
    throw InputError(concat("A layout may be nested at most ", kDeepestLayout, " deep"));
  }
  node_ = std::make_shared<const LayoutNode>(std::move(node));
}

MemoryLayout MemoryLayout::contiguous(size_t bytes) {
  checkSize(bytes);
  return MemoryLayout({.packedBytes = bytes, .extentBytes = bytes, .lowBits = bytes});
}

MemoryLayout MemoryLayout::strided(size_t count, size_t strideBytes, const MemoryLayout& element) {
  if (count == 0 || element.packedBytes() == 0) return contiguous(0);
  if (count == 1) return element;
  if (element.node().kind == LayoutNode::Kind::Bytes && strideBytes == element.packedBytes()) {
    return contiguous(checkedProduct(count, strideBytes));
  }
  LayoutNode node =
      repeated(LayoutNode::Kind::Strided, count, checkedProduct(count - 1, strideBytes), element);
  node.stride = strideBytes;
  node.lowBits |= strideBytes;
  return MemoryLayout(std::move(node));
}

MemoryLayout MemoryLayout::indexed(std::vector<size_t> offsets, const MemoryLayout& element) {
  if (offsets.empty() || element.packedBytes() == 0) return contiguous(0);
  LayoutNode node =
      repeated(LayoutNode::Kind::Indexed, offsets.size(), std::ranges::max(offsets), element);
  for (const size_t offset : offsets) node.lowBits |= offset;
  node.offsets = std::move(offsets);
  return MemoryLayout(std::move(node));
}

MemoryLayout MemoryLayout::nested(const std::vector<std::pair<size_t, MemoryLayout>>& parts) {
  LayoutNode node{.kind = LayoutNode::Kind::Fields, .pieces = 0};
  for (const auto& [offset, part] : parts) {
    const LayoutNode& inner = part.node();
    if (inner.packedBytes == 0) continue;
    ++node.count;
    node.offsets.push_back(offset);
    node.children.push_back(part);
    node.packedBytes = checkedSum(node.packedBytes, inner.packedBytes);
    node.extentBytes = std::max(node.extentBytes, checkedSum(offset, inner.extentBytes));
    node.lowBits |= offset | inner.lowBits;
    node.pieces += inner.pieces;
    node.depth = std::max(node.depth, inner.depth + 1);
    node.codeNodes += inner.codeNodes;
    node.irregularPieces = std::max(node.irregularPieces, inner.irregularPieces);
  }
  if (node.count == 0) return contiguous(0);
  if (node.count > kMostFields || node.codeNodes > kMostCodeNodes) {
    node.kind = LayoutNode::Kind::Irregular;
    node.codeNodes = 1;
    node.irregularPieces = node.pieces;
  }
  return MemoryLayout(std::move(node));
}

size_t MemoryLayout::packedBytes() const { return node_->packedBytes; }

size_t MemoryLayout::extentBytes() const { return node_->extentBytes; }

std::optional<std::string> MemoryLayout::whyUnsupported() const {
  if (node_->irregularPieces <= kMostIrregularPieces) return std::nullopt;
  return concat("The layout nests many different parts with ", node_->irregularPieces,
                " pieces in all; at most ", kMostIrregularPieces,
                " are supported. Use strided or indexed for parts that are alike");
}

bool MemoryLayout::usesPlainCopies(const PackerOptions& options) const {
  return node_->pieces <= 1 || (node_->pieces <= options.mostPlainCopies &&
                                node_->packedBytes / node_->pieces >= options.leastPlainCopyBytes);
}

}  // namespace kiln::device
