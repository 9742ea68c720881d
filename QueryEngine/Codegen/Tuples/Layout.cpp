#include "QueryEngine/Codegen/Tuples/Layout.h"

#include <algorithm>
#include <bit>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// A whole tile may be read past the last row.
constexpr uint64_t kRowMultiple = 512;

int bytesFor(UInt128 greatest) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bitWidth(greatest) + 7) / 8));
}

int alignmentOf(IrType type) {
  return std::min(1 << std::countr_zero(static_cast<unsigned>(type.bytes())), kWidestAccess);
}

uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace

ArrayPtr Layout::addArray(IrType type) {
  return arrays_.emplace_back(std::make_shared<Array>(Array{.type = type}));
}

StoredPtr Layout::add(const Facts& facts) {
  auto stored = std::make_shared<StoredColumn>();
  stored->facts = facts;
  if (facts.isPlainString()) {
    stored->values = addArray(kI64);
    stored->lengths = addArray(kI32);
  } else if (facts.type.isFloating()) {
    stored->values = addArray(facts.irType());
  } else {
    const int width = bytesFor(facts.range.span());
    if (facts.range.min < 0 || bytesFor(facts.range.max) > width) {
      stored->base = facts.range.min;
      stored->baseSlot = builder_->addWideSlot(stored->base);
    }
    stored->values = addArray(IrType::integer(width * 8));
  }
  if (facts.nullable) stored->nulls = addArray(kI8);
  return stored;
}

void Layout::seal(double randomRows) {
  if (empty()) return;
  std::stable_sort(arrays_.begin(), arrays_.end(), [](const auto& a, const auto& b) {
    return alignmentOf(a->type) > alignmentOf(b->type);
  });
  const Slot records = builder_->addSlot();
  for (const auto& array : arrays_) {
    if (order_ != Order::Columns) {
      array->address = records;
      array->offset = static_cast<int>(rowBytes_);
    } else {
      array->address = builder_->addSlot();
    }
    rowBytes_ += array->type.bytes();
  }
  if (order_ != Order::Columns) rowBytes_ = roundUp(rowBytes_, alignmentOf(arrays_.front()->type));
  if (order_ == Order::PaddedRecords)
    rowBytes_ = roundUp(rowBytes_, std::min<size_t>(std::bit_ceil(rowBytes_), kWidestAccess));
  // A record that straddles two lines costs two misses.
  const size_t padded = std::bit_ceil(rowBytes_);
  if (builder_->traits().prefetches && padded <= 64 && 3 * padded <= 4 * rowBytes_ &&
      randomRows * static_cast<double>(rowBytes_) > 2 * kLastCacheBytes) {
    rowBytes_ = padded;
  }
  for (const auto& array : arrays_) {
    array->stride = order_ != Order::Columns ? static_cast<int>(rowBytes_) : array->type.bytes();
  }
}

void Layout::allocate(Frame& frame, uint64_t rows) const {
  if (empty()) return;
  if (rows > (uint64_t{1} << 60) / rowBytes_) {
    throw OutOfMemoryError(
        concat("Out of memory: ", rows, " rows of ", rowBytes_, " bytes are needed"));
  }
  for (const auto& array : arrays_) frame.release(array->address);
  const uint64_t padded = roundUp(std::max<uint64_t>(rows, 1), kRowMultiple);
  const DeviceMemory memory = frame.queue().allocate(padded * rowBytes_);
  size_t offset = 0;
  for (const auto& array : arrays_) {
    frame.hold(array->address, memory, offset);
    if (order_ == Order::Columns) offset += padded * array->stride;
  }
}

void Layout::allocateZeroed(Frame& frame, uint64_t rows) const {
  if (empty()) return;
  allocate(frame, rows);
  const DeviceMemory& memory = frame.memory(arrays_.front()->address);
  frame.queue().fill(memory.address(), 0, memory.bytes);
}

void Layout::clear(Frame& frame, uint64_t rows) const {
  for (const auto& array : arrays_) {
    if (array->offset == 0) frame.queue().fill(frame[array->address], 0, rows * array->stride);
  }
}

}  // namespace kiln
