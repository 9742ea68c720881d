#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "Shared/Type.h"
#include "kiln/ArrowDevice.h"

namespace kiln {

using Batches = std::vector<Owned<ArrowArray>>;
/// Computes the next batches of a result; none at its end. It is not called again after that, or
/// after a failure.
using MoreBatches = std::function<Batches()>;

/// Copies the structs of a schema or an array, but not the buffers, which `owner` keeps alive.
/// With `chosen`, only those children.
template <typename Struct>
Owned<Struct> borrow(const Struct& original, const std::shared_ptr<const void>& owner,
                     const std::vector<size_t>* chosen = nullptr) {
  struct Parts {
    std::shared_ptr<const void> owner;
    std::vector<Owned<Struct>> children;
    std::vector<Struct*> pointers;
    Owned<Struct> dictionary;
  };
  auto parts = std::make_unique<Parts>(owner);
  int64_t count = original.children != nullptr ? original.n_children : 0;
  if (chosen != nullptr) count = std::ssize(*chosen);
  for (int64_t i = 0; i < count; ++i) {
    const Struct* child = original.children[chosen != nullptr ? (*chosen)[i] : i];
    parts->children.push_back(child != nullptr ? borrow(*child, owner) : Owned<Struct>());
  }
  for (Owned<Struct>& child : parts->children) {
    parts->pointers.push_back(child ? child.get() : nullptr);
  }
  Struct copy = original;
  copy.n_children = std::ssize(parts->pointers);
  copy.children = parts->pointers.data();
  if (original.dictionary != nullptr) {
    parts->dictionary = borrow(*original.dictionary, owner);
    copy.dictionary = parts->dictionary.get();
  }
  copy.private_data = parts.release();
  copy.release = [](Struct* self) {
    delete static_cast<Parts*>(self->private_data);
    self->release = nullptr;
  };
  return Owned<Struct>(&copy);
}

/// An Arrow stream that calls these; `next` returns an empty array at the end. What they throw
/// becomes the stream's error, and `nextBatch` and `schemaOf` throw it again as it was.
Owned<ArrowArrayStream> functionStream(std::function<Owned<ArrowSchema>()> schema,
                                       std::function<Owned<ArrowArray>()> next);

/// Hands out `batches`, which are struct arrays of `schema`.
Owned<ArrowArrayStream> batchStream(Owned<ArrowSchema> schema,
                                    std::vector<Owned<ArrowArray>> batches);

/// The same stream in the device interface. Its batches are complete, and on that GPU or, for -1,
/// in host memory.
Owned<ArrowDeviceArrayStream> deviceStream(Owned<ArrowArrayStream> stream, int gpu);

/// The next batch of a stream; empty at its end.
/// @throws InputError  The stream failed, or the batch is no struct of `columns` children.
Owned<ArrowArray> nextBatch(ArrowArrayStream& stream, size_t columns);

/// Reads the stream to its end, by `nextBatch`.
std::vector<Owned<ArrowArray>> allBatches(ArrowArrayStream& stream, size_t columns);

/// @throws InputError  The stream failed.
Owned<ArrowSchema> schemaOf(ArrowArrayStream& stream);

/// @throws InputError  It is no struct of `columns` children, or has a NULL row.
void checkBatch(const ArrowArray& batch, size_t columns);

}  // namespace kiln
