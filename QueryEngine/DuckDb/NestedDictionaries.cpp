#include "QueryEngine/DuckDb/NestedDictionaries.h"

#include <algorithm>
#include <array>
#include <deque>

#include "QueryEngine/Storage/ArrowReader.h"
#include "Shared/Unsupported.h"

// NOLINTBEGIN(misc-no-recursion): types nest.

namespace kiln {
namespace {

/// The batch is at depth 0, and its columns at 1.
constexpr int kNestedDepth = 2;

bool hasNestedDictionary(const ArrowSchema& schema, int depth) {
  if (schema.dictionary != nullptr) {
    return depth >= kNestedDepth || hasNestedDictionary(*schema.dictionary, depth + 1);
  }
  return std::ranges::any_of(
      std::span(schema.children, static_cast<size_t>(schema.n_children)),
      [&](const ArrowSchema* child) { return hasNestedDictionary(*child, depth + 1); });
}

/// A tree of schemas or arrays that borrows what is unchanged from the original rows.
template <typename Node>
class DecodedTree {
 public:
  static Owned<Node> of(std::shared_ptr<const ArrowRows> original, const Node& root) {
    auto tree = std::make_unique<DecodedTree>();
    tree->original_ = std::move(original);
    Node copy = *tree->copy(root, *tree->original_->schema, 0);
    copy.private_data = tree.release();
    copy.release = [](Node* self) {
      delete static_cast<DecodedTree*>(self->private_data);
      self->release = nullptr;
    };
    return Owned<Node>(&copy);
  }

 private:
  struct Strings {
    StagedRows rows;
    std::array<const void*, 3> buffers{};
  };

  Node* copy(const Node& original, const ArrowSchema& schema, int depth) {
    Node& node = nodes_.emplace_back(original);
    node.release = [](Node* self) { self->release = nullptr; };
    if (!hasNestedDictionary(schema, depth)) return &node;
    if (schema.dictionary != nullptr) {
      const ArrowFormat format = arrowFormat(schema);
      if (format.type != TypeId::Varchar) {
        throw notSupported("an Arrow dictionary of ", format.type.name(),
                           " within or around another nested type");
      }
      decode(node, format);
      node.dictionary = nullptr;
      return &node;
    }
    std::vector<Node*>& children = children_.emplace_back();
    for (int64_t i = 0; i < schema.n_children; ++i) {
      children.push_back(copy(*original.children[i], *schema.children[i], depth + 1));
    }
    node.children = children.data();
    return &node;
  }

  static void decode(ArrowSchema& schema, const ArrowFormat& /*format*/) { schema.format = "U"; }

  void decode(ArrowArray& array, const ArrowFormat& format) {
    auto& [rows, buffers] = strings_.emplace_back();
    const ArrowSlice all{&array, 0, static_cast<size_t>(array.length)};
    ArrowReader(TypeId::Varchar, format).read({&all, 1}, rows);
    rows.bytes.push_back(0);  // No buffer may be null.
    buffers = {rows.validity.data(), rows.words.data(), rows.bytes.data()};
    array.offset = 0;
    array.null_count = static_cast<int64_t>(rows.nulls);
    array.n_buffers = buffers.size();
    array.buffers = buffers.data();
  }

  std::shared_ptr<const ArrowRows> original_;
  std::deque<Node> nodes_;
  std::deque<std::vector<Node*>> children_;
  std::deque<Strings> strings_;
};

}  // namespace

ArrowRows withoutNestedDictionaries(ArrowRows rows) {
  if (!hasNestedDictionary(*rows.schema, 0)) return rows;
  const auto original = std::make_shared<const ArrowRows>(std::move(rows));
  ArrowRows decoded{.schema = DecodedTree<ArrowSchema>::of(original, *original->schema)};
  for (const Owned<ArrowArray>& batch : original->batches) {
    decoded.batches.push_back(DecodedTree<ArrowArray>::of(original, *batch));
  }
  return decoded;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
