#include "QueryEngine/Execution/Results.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "Shared/ArrowExport.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr uint64_t kBatchRows = uint64_t{1} << 16;
/// Up to here one copy of a whole allocation is quicker than one for each array in it.
constexpr size_t kWholeCopyBytes = size_t{256} << 10;

using Bytes = std::unique_ptr<std::byte[]>;

Bytes uninitialised(size_t bytes) { return std::make_unique_for_overwrite<std::byte[]>(bytes); }

/// One result column on the host, still narrow.
struct NarrowColumn {
  const ResultColumn* source;
  const std::byte* values;
  const std::byte* lengths;
  const std::byte* nulls;
  const std::byte* heap;
  uint64_t heapAddress;

  bool isNull(uint64_t row) const { return nulls != nullptr && nulls[row] != std::byte{0}; }

  template <typename Stored>
  static Stored at(const std::byte* array, uint64_t row) {
    Stored stored;
    std::memcpy(&stored, array + row * sizeof(Stored), sizeof(Stored));
    return stored;
  }

  UInt128 integer(uint64_t row) const {
    const auto base = static_cast<UInt128>(source->base);
    switch (source->width) {
      case 1:
        return base + at<uint8_t>(values, row);
      case 2:
        return base + at<uint16_t>(values, row);
      case 4:
        return base + at<uint32_t>(values, row);
      case 8:
        return base + at<uint64_t>(values, row);
      default:
        return base + at<UInt128>(values, row);
    }
  }

  /// @param scratch  May hold the result.
  std::string_view text(uint64_t row, Scalar& scratch) const {
    if (isNull(row)) return {};
    if (source->facts.isCoded()) {
      scratch = source->facts.dictionary->at(static_cast<uint64_t>(integer(row)));
      return std::get<std::string>(scratch);
    }
    const auto length = at<uint32_t>(lengths, row);
    if (length == 0) return {};
    return {reinterpret_cast<const char*>(heap + (at<uint64_t>(values, row) - heapAddress)),
            length};
  }
};

/// Host copies of a run's arrays. On the CPU they are the arrays themselves.
class Downloads {
 public:
  Downloads(const Program& program, Frame& frame) : program_(program), frame_(frame) {}

  NarrowColumn column(const ResultColumn& column) {
    const uint64_t rows = frame_[program_.resultRows];
    const std::optional<Heap>& heap = program_.resultHeap;
    if (heap && column.lengths && heap_ == nullptr)
      heap_ = fetch(heap->address, frame_[heap->used]);
    return {&column,
            fetch(column.values, rows * column.width),
            column.lengths ? fetch(*column.lengths, rows * sizeof(uint32_t)) : nullptr,
            column.nulls ? fetch(*column.nulls, rows) : nullptr,
            heap_,
            heap ? frame_[heap->address] : 0};
  }

 private:
  /// The first `bytes` at a slot's address.
  const std::byte* fetch(Slot slot, size_t bytes) {
    if (bytes == 0) return nullptr;
    if (frame_.device().kind() == TargetKind::Cpu) {
      return reinterpret_cast<const std::byte*>(frame_[slot]);
    }
    const DeviceMemory& memory = frame_.memory(slot);
    if (memory.bytes > kWholeCopyBytes) return copy(frame_[slot], bytes);
    const std::byte*& whole = wholes_[memory.address()];
    if (whole == nullptr) whole = copy(memory.address(), memory.bytes);
    return whole + (frame_[slot] - memory.address());
  }

  const std::byte* copy(uint64_t address, size_t bytes) {
    std::byte* host = copies_.emplace_back(uninitialised(bytes)).get();
    frame_.queue().download(host, address, bytes);
    return host;
  }

  const Program& program_;
  Frame& frame_;
  std::vector<Bytes> copies_;
  std::map<uint64_t, const std::byte*> wholes_;  ///< By the address of an allocation.
  const std::byte* heap_ = nullptr;
};

/// Builds the Arrow array for some rows of a column.
class ArrayBuilder {
 public:
  ArrayBuilder(const NarrowColumn& column, uint64_t first, uint64_t rows)
      : column_(column), first_(first), rows_(rows) {}

  Owned<ArrowArray> build() {
    const Type& type = column_.source->facts.type;
    int64_t nulls = 0;
    if (column_.nulls == nullptr) {
      buffers_.push_back(nullptr);
    } else {
      nulls =
          static_cast<int64_t>(rows_ - addBits([&](uint64_t row) { return !column_.isNull(row); }));
    }
    if (type.isString()) {
      addStrings();
    } else if (type == TypeId::Boolean) {
      addBits([&](uint64_t row) { return column_.integer(row) != 0; });
    } else if (type.isFloating()) {
      const size_t width = column_.source->width;
      std::copy_n(column_.values + first_ * width, rows_ * width, add(rows_ * width));
    } else {
      addIntegers(type);
    }
    return arrowColumn(type, static_cast<int64_t>(rows_), nulls, buffers_, owned_);
  }

 private:
  std::byte* add(size_t bytes) {
    std::byte* buffer = owned_->emplace_back(uninitialised(bytes + 16)).get();
    buffers_.push_back(buffer);
    return buffer;
  }

  /// Returns how many are set.
  template <typename Test>
  uint64_t addBits(Test test) {
    std::byte* bits = add(rows_ / 8 + 1);
    std::fill_n(bits, rows_ / 8 + 1, std::byte{0});
    uint64_t set = 0;
    for (uint64_t i = 0; i < rows_; ++i) {
      const unsigned bit = test(first_ + i) ? 1 : 0;
      bits[i / 8] |= static_cast<std::byte>(bit << (i % 8));
      set += bit;
    }
    return set;
  }

  void addIntegers(const Type& type) {
    const size_t width = arrowWidth(type);
    std::byte* out = add(rows_ * width);
    const bool interval = type == TypeId::Interval;
    for (uint64_t i = 0; i < rows_; ++i) {
      UInt128 value = column_.integer(first_ + i);
      if (interval) {  // Arrow counts nanoseconds.
        value = (UInt128{static_cast<uint64_t>(value >> 64) * 1000} << 64) |
                static_cast<uint64_t>(value);
      }
      // The low bytes come first, and the next value overwrites the rest.
      std::memcpy(out + i * width, &value, sizeof(value));
    }
  }

  void addStrings() {
    std::byte* offsets = add((rows_ + 1) * sizeof(int32_t));
    const auto bytes = std::make_shared<std::string>();
    Scalar scratch;
    for (uint64_t i = 0; i <= rows_; ++i) {
      if (bytes->size() > INT32_MAX) {
        throw ExecutionError(concat("The column \"", column_.source->name,
                                    "\" has over 2 GiB of text in ", rows_, " rows"));
      }
      const auto offset = static_cast<int32_t>(bytes->size());
      std::memcpy(offsets + i * sizeof(offset), &offset, sizeof(offset));
      if (i < rows_) *bytes += column_.text(first_ + i, scratch);
    }
    buffers_.push_back(bytes->data());
    owned_->push_back(std::shared_ptr<std::byte[]>(bytes, nullptr));
  }

  const NarrowColumn& column_;
  uint64_t first_;
  uint64_t rows_;
  std::vector<const void*> buffers_;
  std::shared_ptr<std::vector<std::shared_ptr<std::byte[]>>> owned_ =
      std::make_shared<std::vector<std::shared_ptr<std::byte[]>>>();
};

Scalar culpritValue(const Facts& facts, const ControlBlock& control, Queue& queue) {
  constexpr uint64_t kLongestQuote = 200;
  if (facts.type.isFloating()) return std::bit_cast<double>(control.detail[0]);
  if (facts.isCoded()) return facts.dictionary->at(control.detail[0]);
  if (!facts.isPlainString()) {
    return static_cast<Int128>((UInt128{control.detail[1]} << 64) | control.detail[0]);
  }
  std::string text(std::min(control.detail[1], kLongestQuote), '\0');
  if (!text.empty()) queue.download(text.data(), control.detail[0], text.size());
  if (text.size() == control.detail[1]) return text;
  while (!text.empty() && (text.back() & 0x80) != 0) text.pop_back();  // Cuts no character.
  return text + "...";
}

}  // namespace

Owned<ArrowArray> fetchColumn(const Program& program, const ResultColumn& column, Frame& frame) {
  Downloads downloads(program, frame);
  return ArrayBuilder(downloads.column(column), 0, frame[program.resultRows]).build();
}

ResultSet fetchResult(const Program& program, Frame& frame) {
  const uint64_t rows = frame[program.resultRows];
  Downloads downloads(program, frame);
  ResultSet result;
  std::vector<NarrowColumn> columns;
  for (const ResultColumn& column : program.result) {
    result.fields.push_back({column.name, column.facts.type});
    columns.push_back(downloads.column(column));
  }

  result.batches.resize((rows + kBatchRows - 1) / kBatchRows);
  frame.device().threadPool().parallelFor(result.batches.size(), [&](size_t batch) {
    frame.stop().check();
    const uint64_t first = batch * kBatchRows;
    const uint64_t count = std::min(kBatchRows, rows - first);
    std::vector<Owned<ArrowArray>> arrays;
    arrays.reserve(columns.size());
    for (const NarrowColumn& column : columns) {
      arrays.push_back(ArrayBuilder(column, first, count).build());
    }
    result.batches[batch] = arrowBatch(static_cast<int64_t>(count), std::move(arrays));
  });
  return result;
}

std::string describeFailure(const Failure& failure, const ControlBlock& control, Queue& queue) {
  std::string message = failure.message;
  const size_t gap = message.find("{}");
  if (gap != std::string::npos && failure.culprit) {
    const Facts& facts = *failure.culprit;
    message.replace(gap, 2, toString(culpritValue(facts, control, queue), facts.type));
  }
  return message;
}

}  // namespace kiln
