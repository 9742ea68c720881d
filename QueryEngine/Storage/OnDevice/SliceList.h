#pragma once

#include <map>

#include "QueryEngine/Storage/OnDevice/ColumnStage.h"
#include "QueryEngine/Storage/OnDevice/SliceKernel.h"

namespace kiln {

/// Some rows of an array, in the memory of the host or of the device that stages them. That of the
/// device is aligned and padded.
struct Cells {
  staging::Cell cell = staging::Cell::Null;
  int width = 0;
  BitPacking packing;  ///< Only on the device.
  bool areOnHost = true;
  const void* values = nullptr;
  uint64_t first = 0;  ///< Of `values`.
  uint64_t count = 0;
  const void* validity = nullptr;
  uint64_t firstBit = 0;  ///< Of `validity`; `first` too for bits.
  uint64_t base = 0;      ///< These three as in a `Slice`.
  uint64_t step = 1;
  uint64_t most = UINT64_MAX;
  const void* bytes = nullptr;
  std::vector<staging::ViewedBuffer> viewed;

  uint64_t offsetOf(uint64_t row) const { return packing ? packing.blockOffset(row) : row * width; }
};

/// Arrays that are to become rows of one column on a device. They must outlive it.
class SliceList {
 public:
  /// @param dictionary  Of strings without a NULL, if `cells` are codes.
  void add(Cells cells, uint64_t firstRow, const Cells* dictionary = nullptr);
  /// False for one of 16-byte integers.
  bool add(const Segment& segment, uint64_t firstRow);
  /// The rows [begin, begin + count) of a column. False unless it is on that device, and
  /// narrower.
  bool add(const DeviceColumn& column, uint64_t begin, uint64_t count, uint64_t firstRow,
           const LoadContext& workers);

  bool empty() const { return arrays_.empty(); }
  /// Adds what they need to a shape that has no other entries yet.
  void describe(ColumnStage::Shape& shape) const;
  void stage(ColumnStage& stage) const;

 private:
  struct Array {
    Cells cells;
    std::optional<uint64_t> firstRow;  ///< None for a dictionary.
    uint64_t firstEntry = 0;
  };
  class Round;

  uint64_t addEntries(const Cells& cells, std::optional<uint64_t> firstRow);

  std::vector<Array> arrays_;
  std::map<std::tuple<const void*, uint64_t, uint64_t>, uint64_t> dictionaries_;
  std::vector<ColumnArrays> held_;
  uint64_t entries_ = 0;
  bool mayHaveNulls_ = false;
};

}  // namespace kiln
