#include "QueryEngine/Toolkit/LayoutKernels.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace kiln::device {
namespace {

constexpr size_t kWidestUnit = 16;

enum PackWord : uint8_t { kPackedWord, kScatteredWord, kTablesWord, kPackWords };

}  // namespace

/// Emits the way from a unit's number in the packed bytes to its kI64 offset in the scattered ones.
class LayoutKernels::Locator {
 public:
  Locator(const LayoutKernels& owner, const Value& tables, size_t unitBytes)
      : owner_(owner), emit_(tables.emitter()), tables_(tables), unitBytes_(unitBytes) {}

  Value locate(const LayoutNode& node, const Value& unit) const {
    switch (node.kind) {
      case LayoutNode::Kind::Bytes:
        return unit.toUnsigned(kI64) * unitBytes_;
      case LayoutNode::Kind::Fields:
        return inFields(node, unit);
      case LayoutNode::Kind::Irregular:
        return inPieces(owner_.tableOf_.at(&node), unit.toUnsigned(kI64) * unitBytes_);
      default:
        return inElements(node, unit);
    }
  }

 private:
  Value word(size_t table, const Value& index) const {
    return emit_.loadInvariant(kI64,
                               emit_.element(tables_ + table * sizeof(uint64_t), kI64, index));
  }

  Value inElements(const LayoutNode& node, const Value& unit) const {
    const size_t elementUnits = node.child().packedBytes / unitBytes_;
    const Value element = divideUnsigned(unit, elementUnits);
    const Value start = node.kind == LayoutNode::Kind::Strided
                            ? element.toUnsigned(kI64) * node.stride
                            : word(owner_.tableOf_.at(&node).offsets, element);
    return start + locate(node.child(), unit - element * elementUnits);
  }

  /// Without branches: each field gets a unit that is its own, and the right answer is picked.
  Value inFields(const LayoutNode& node, const Value& unit) const {
    Value offset;
    size_t first = 0;
    for (size_t i = 0; i < node.count; ++i) {
      const size_t units = node.child(i).packedBytes / unitBytes_;
      const Value own = minimum(maximum(unit - first, 0), units - 1);
      const Value found = locate(node.child(i), own) + node.offsets[i];
      offset = i == 0 ? found : select(unit >= first, found, offset);
      first += units;
    }
    return offset;
  }

  Value inPieces(const Table& table, const Value& position) const {
    const Value cell = shiftRightUnsigned(position, table.shift);
    const Variable low = emit_.variable(word(table.index, cell));
    const Variable high = emit_.variable(word(table.index + 1, cell));
    emit_.whileLoop([&] { return low.get() < high.get(); },
                    [&] {
                      const Value middle = (low.get() + high.get() + 1) >> 1;
                      const Bool reached = word(table.starts, middle) <= position;
                      low.set(select(reached, middle, low.get()));
                      high.set(select(reached, high.get(), middle - 1));
                    });
    return position + word(table.offsets, low.get());
  }

  const LayoutKernels& owner_;
  Emitter& emit_;
  Value tables_;
  size_t unitBytes_;
};

LayoutKernels::LayoutKernels(Device device, MemoryLayout layout)
    : device_(std::move(device)), layout_(std::move(layout)) {
  std::vector<uint64_t> words;
  addTables(layout_.node(), words);
  if (words.empty()) return;
  const Stream stream(device_);
  tables_ = Buffer::allocate(device_, words.size() * sizeof(uint64_t));
  stream.upload(tables_, words.data());
  stream.synchronize();
}

void LayoutKernels::addTables(const LayoutNode& node, std::vector<uint64_t>& words) {
  if (tableOf_.contains(&node)) return;
  Table& table = tableOf_[&node];
  table.offsets = words.size();
  if (node.kind != LayoutNode::Kind::Irregular) {
    if (node.kind == LayoutNode::Kind::Indexed) {
      words.insert(words.end(), node.offsets.begin(), node.offsets.end());
    }
    for (const MemoryLayout& child : node.children) addTables(child.node(), words);
    return;
  }

  std::vector<uint64_t> starts;
  size_t position = 0;
  node.forEachPiece([&](size_t offset, size_t bytes) {
    if (starts.empty() || words.back() != offset - position) {  // Neighbours become one piece.
      words.push_back(offset - position);
      starts.push_back(position);
    }
    position += bytes;
  });
  table.starts = words.size();
  words.insert(words.end(), starts.begin(), starts.end());
  table.index = words.size();
  table.shift = std::bit_width(node.packedBytes / starts.size());
  for (size_t cell = 0, piece = 0; cell <= (node.packedBytes >> table.shift) + 1; ++cell) {
    while (piece + 1 < starts.size() && starts[piece + 1] <= cell << table.shift) ++piece;
    words.push_back(piece);
  }
}

UnitKernel LayoutKernels::generate(PackDirection direction, size_t unitBytes) const {
  const LayoutNode& root = layout_.node();
  const bool packs = direction == PackDirection::Pack;
  const bool fits32Bits = root.packedBytes / unitBytes <= std::numeric_limits<int32_t>::max();
  const int unitsAtOnce = unitBytes == kWidestUnit ? 4 : 8;
  const auto body = [&](const UnitCode& code) {
    const Locator locator(*this, code.pointers[kTablesWord], unitBytes);
    std::vector<std::pair<Value, Value>> moves;
    for (const UnitCode::Unit& unit : code.units) {
      const Value packed = code.pointers[kPackedWord] + unit.index * unitBytes;
      const Value scattered = code.pointers[kScatteredWord] +
                              locator.locate(root, unit.index.to(fits32Bits ? kI32 : kI64));
      moves.emplace_back(packs ? packed : scattered,
                         code.emit.loadInvariant(unitType(unitBytes), packs ? scattered : packed));
    }
    for (const auto& [address, value] : moves) code.emit.store(address, value);
  };
  return {device_, packs ? "pack" : "unpack", kPackWords, unitsAtOnce, body};
}

LayoutKernels::Launch LayoutKernels::prepare(PackDirection direction, uint64_t packed,
                                             uint64_t scattered) {
  const size_t unitBytes =
      size_t{1} << std::countr_zero(layout_.node().lowBits | packed | scattered | kWidestUnit);
  const std::scoped_lock lock(mutex_);
  const std::pair key(direction, unitBytes);
  auto known = kernels_.find(key);
  if (known == kernels_.end()) known = kernels_.emplace(key, generate(direction, unitBytes)).first;
  const uint64_t tables = tables_.size() == 0 ? 0 : tables_.deviceAddress();
  return [=, kernel = &known->second, units = layout_.packedBytes() / unitBytes](
             const Stream& stream) { kernel->launch(stream, units, {packed, scattered, tables}); };
}

}  // namespace kiln::device
