#include "QueryEngine/Split/Shuffle.h"

#include <cstring>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

// NOLINTBEGIN(misc-no-recursion): types nest.

/// Copies some rows of an array that has no offset.
class RowTaker {
 public:
  RowTaker(const ArrowArray& from, std::span<const uint32_t> rows) : from_(from), rows_(rows) {}

  Owned<ArrowArray> take(const Type& type) && {
    int64_t nulls = 0;
    if (from_.buffers[0] == nullptr) {
      parts_.add(nullptr);
    } else {
      nulls = std::ssize(rows_) - takeBits(from_.buffers[0]);
    }
    if (type.isNested()) {
      takeChildren(type);
    } else if (arrowWidth(type) == 0) {
      takeStrings();
    } else if (type == TypeId::Boolean) {
      takeBits(from_.buffers[1]);
    } else if (arrowWidth(type) == sizeof(Int128)) {
      takeValues<sizeof(Int128)>();
    } else {
      visitWidth(arrowWidth(type), [&]<typename Value>(Value) { takeValues<sizeof(Value)>(); });
    }
    return arrowColumn(type, std::ssize(rows_), nulls, std::move(parts_));
  }

 private:
  char* add(size_t bytes) {
    return static_cast<char*>(parts_.add(std::make_unique<char[]>(bytes + sizeof(uint64_t))));
  }

  /// Returns how many are set.
  int64_t takeBits(const void* bits) {
    char* out = add(rows_.size() / 8 + 1);
    int64_t set = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const int bit = (static_cast<const uint8_t*>(bits)[rows_[i] / 8] >> (rows_[i] % 8)) & 1;
      out[i / 8] = static_cast<char>(out[i / 8] | (bit << (i % 8)));
      set += bit;
    }
    return set;
  }

  template <size_t kWidth>
  void takeValues() {
    const auto* values = static_cast<const char*>(from_.buffers[1]);
    char* out = add(rows_.size() * kWidth);
    for (const uint32_t row : rows_) {
      std::memcpy(out, values + row * kWidth, kWidth);
      out += kWidth;
    }
  }

  void takeChildren(const Type& type) {
    std::vector<uint32_t> items;
    const auto* starts =
        from_.n_buffers > 1 ? static_cast<const uint32_t*>(from_.buffers[1]) : nullptr;
    auto* ends = starts != nullptr
                     ? reinterpret_cast<int32_t*>(add((rows_.size() + 1) * sizeof(int32_t)))
                     : nullptr;
    const auto startOf = [&](uint32_t row) {
      return starts != nullptr ? starts[row] : row * std::max(type.arraySize(), 1U);
    };
    for (const uint32_t row : rows_) {
      for (uint32_t item = startOf(row); item < startOf(row + 1); ++item) items.push_back(item);
      if (ends != nullptr) *++ends = static_cast<int32_t>(items.size());
    }
    for (int64_t i = 0; i < from_.n_children; ++i) {
      parts_.children.push_back(RowTaker(*from_.children[i], items).take(type.itemType(i)));
    }
  }

  void takeStrings() {
    const auto* starts = static_cast<const int32_t*>(from_.buffers[1]);
    auto* offsets = reinterpret_cast<int32_t*>(add((rows_.size() + 1) * sizeof(int32_t)));
    for (size_t i = 0; i < rows_.size(); ++i) {
      offsets[i + 1] = offsets[i] + (starts[rows_[i] + 1] - starts[rows_[i]]);
    }
    char* out = add(offsets[rows_.size()]);
    for (size_t i = 0; i < rows_.size(); ++i) {
      std::memcpy(out + offsets[i], static_cast<const char*>(from_.buffers[2]) + starts[rows_[i]],
                  offsets[i + 1] - offsets[i]);
    }
  }

  const ArrowArray& from_;
  std::span<const uint32_t> rows_;
  ArrayParts parts_;
};

// NOLINTEND(misc-no-recursion)

}  // namespace

std::vector<Owned<ArrowArray>> deal(std::span<const Field> fields, const ArrowArray& batch,
                                    size_t shares) {
  const auto* destinations =
      static_cast<const uint32_t*>(batch.children[fields.size()]->buffers[1]);
  std::vector<std::vector<uint32_t>> rows(shares);
  for (uint32_t row = 0; row < batch.length; ++row) {
    KILN_CHECK(destinations[row] < shares);
    rows[destinations[row]].push_back(row);
  }
  std::vector<Owned<ArrowArray>> dealt(shares);
  for (size_t share = 0; share < shares; ++share) {
    if (rows[share].empty()) continue;
    std::vector<Owned<ArrowArray>> columns;
    for (size_t i = 0; i < fields.size(); ++i) {
      columns.push_back(RowTaker(*batch.children[i], rows[share]).take(fields[i].type));
    }
    dealt[share] = arrowBatch(std::ssize(rows[share]), std::move(columns));
  }
  return dealt;
}

std::vector<std::vector<Owned<ArrowArray>>> shuffle(std::span<const Field> fields,
                                                    std::vector<Owned<ArrowArray>> batches,
                                                    size_t shares, ThreadPool& pool) {
  std::vector<std::vector<Owned<ArrowArray>>> dealt(shares);
  for (auto& share : dealt) share.resize(batches.size());
  pool.parallelFor(batches.size(), [&](size_t index) {
    const Owned<ArrowArray> batch = std::move(batches[index]);
    std::vector<Owned<ArrowArray>> pieces = deal(fields, *batch, shares);
    for (size_t share = 0; share < shares; ++share) dealt[share][index] = std::move(pieces[share]);
  });
  for (auto& share : dealt) std::erase_if(share, [](const auto& batch) { return !batch; });
  return dealt;
}

}  // namespace kiln
