#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/device/Buffer.h"

// The kernels of kiln/kernels are generated for their device, so they need kiln::kiln. Each is
// compiled and loaded when first used, which on a GPU waits for the kernels that are running.

namespace kiln::device {

struct LayoutNode;

/// When a `Packer` copies each piece with `Stream::copy`, which needs no compiling: always for one
/// piece, and otherwise within both of these.
struct PackerOptions {
  uint64_t mostPlainCopies = 8;
  size_t leastPlainCopyBytes = size_t{256} << 10;  ///< On average.
};

/// Which bytes of a buffer are meant, and in which order. Immutable, and cheap to copy. Offsets and
/// strides are in bytes. The makers throw `InputError` for a size that no memory has.
class MemoryLayout {
 public:
  static MemoryLayout contiguous(size_t bytes);
  /// `count` elements, each `strideBytes` after the last.
  static MemoryLayout strided(size_t count, size_t strideBytes, const MemoryLayout& element);
  /// An element at each offset.
  static MemoryLayout indexed(std::vector<size_t> offsets, const MemoryLayout& element);
  /// Different layouts, each at its offset: the fields of a struct, or blocks of varied lengths.
  static MemoryLayout nested(const std::vector<std::pair<size_t, MemoryLayout>>& parts);

  size_t packedBytes() const;
  /// The offset after its last byte.
  size_t extentBytes() const;

  /// Why a `Packer` would refuse it, if it would.
  std::optional<std::string> whyUnsupported() const;
  /// Whether its pieces are so few and large that a `Packer` copies each with `Stream::copy`.
  bool usesPlainCopies(const PackerOptions& options = {}) const;

  /// For Kiln's own use.
  const LayoutNode& node() const { return *node_; }

 private:
  explicit MemoryLayout(LayoutNode node);

  std::shared_ptr<const LayoutNode> node_;
};

/// Moves the bytes of one layout to and from a contiguous buffer. It is fastest when all offsets,
/// lengths and addresses are multiples of 16.
///
/// On a GPU the buffers may be of any kinds: plain host memory is handled by the CPU, in the order
/// of the stream. The packed one may also be on any other GPU, and the scattered one on a peer.
/// Calls keep their buffers alive until the work is done, and the destructor waits for it.
class Packer {
 public:
  /// @throws UnsupportedError  See `MemoryLayout::whyUnsupported`.
  Packer(const Device& device, MemoryLayout layout, PackerOptions options = {});
  Packer(Packer&&) noexcept;
  Packer& operator=(Packer&&) noexcept;
  ~Packer();

  /// Queues the work on a stream of the device, and returns.
  /// @throws InputError  `packed` is not `packedBytes` long, `scattered` is shorter than
  ///                     `extentBytes`, or they overlap.
  void pack(const Stream& stream, const Buffer& packed, const Buffer& scattered) const;
  /// The reverse. Other bytes stay as they are; where pieces overlap, any of them may win.
  void unpack(const Stream& stream, const Buffer& scattered, const Buffer& packed) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::device
