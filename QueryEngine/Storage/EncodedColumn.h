#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/DeviceCache.h"
#include "QueryEngine/Storage/Segment.h"

namespace kiln {

/// A column whose arrays are in host memory.
class EncodedColumn final : public Column {
 public:
  /// @param segments  Views of `whole`, in order.
  /// @param threads  How many `isUnique` may use.
  /// @param dictionary  That of `whole`, if it is a column already.
  EncodedColumn(Type type, Segment whole, std::vector<Segment> segments, bool distinctIsExact,
                unsigned threads, std::shared_ptr<const EncodedColumn> dictionary = nullptr);
  /// Null if `whole` has none.
  static std::shared_ptr<const EncodedColumn> dictionaryOf(const Type& type, const Segment& whole);

  const Type& type() const override { return type_; }
  uint64_t rows() const override { return whole_.rows; }
  const Encoding& encoding() const override { return whole_.encoding; }
  const ColumnStatistics& statistics() const override { return whole_.statistics; }
  std::shared_ptr<const Column> dictionary() const override { return dictionary_; }
  Scalar at(uint64_t row) const override;
  std::vector<Zone> zones() const override;
  bool isUnique() const override;
  ColumnArrays arraysOn(ComputeDevice& device, const StopToken& stop) const override;
  std::optional<ColumnArrays> findOn(const ComputeDevice& device) const override;
  ColumnArrays hostArrays() const override;
  void evict(const ComputeDevice& device) const override;
  bool hasRankIndex() const override;
  DeviceMemory rankIndexOn(ComputeDevice& device, const StopToken& stop) const override;

  const Segment& whole() const { return whole_; }
  const std::vector<Segment>& segments() const { return segments_; }

  /// See `sliceOf`. It has the same dictionary.
  std::shared_ptr<const EncodedColumn> slice(uint64_t begin, uint64_t end) const;
  /// See `unpacked`.
  std::shared_ptr<const EncodedColumn> withoutPacking() const;

 private:
  friend class ColumnExtension;

  /// How far the arrays that the versions of a growing column share are filled, and how far they
  /// go.
  struct Room {
    std::atomic<uint64_t> rowsUsed;
    uint64_t rows;
    uint64_t bytes;
  };

  bool proveUnique() const;
  /// Copies only those rows to the device that an earlier version there lacks.
  std::optional<ColumnArrays> extendOn(ComputeDevice& device, const StopToken& stop) const;

  Type type_;
  Segment whole_;
  std::vector<Segment> segments_;
  std::shared_ptr<const EncodedColumn> dictionary_;
  bool distinctIsExact_;
  unsigned threads_;

  std::shared_ptr<Room> room_;
  mutable std::mutex earlierMutex_;
  mutable ColumnPtr earlier_;  ///< It has the first rows, until these have been on a device.

  mutable std::mutex uniqueMutex_;
  mutable std::optional<bool> unique_;
  mutable DeviceCache arrays_;
  mutable DeviceCache rankIndexes_;
};

std::vector<Zone> zonesOf(std::span<const Segment> segments);
/// The segments of a whole column, as views of its arrays.
std::vector<Segment> pointedInto(const Segment& whole, std::vector<Segment> segments);

}  // namespace kiln
