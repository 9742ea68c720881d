#pragma once

#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/RankIndex.h"

namespace kiln {

/// A column that was built on a device. The host gets a copy only when it needs one: to read the
/// arrays, for another device, or because the device's budget evicts them.
class DeviceColumn final : public Column, public Evictable {
 public:
  /// As an `EncodedColumn` has them, but with no arrays.
  struct Facts {
    Segment whole;
    std::vector<Segment> segments;
    bool distinctIsExact = false;
  };

  /// @param arrays  Complete.
  static std::shared_ptr<const DeviceColumn> make(Type type, Facts facts, ColumnArrays arrays,
                                                  ComputeDevice& device);

  const Type& type() const override { return type_; }
  uint64_t rows() const override { return facts_.whole.rows; }
  const Encoding& encoding() const override { return facts_.whole.encoding; }
  const ColumnStatistics& statistics() const override { return facts_.whole.statistics; }
  ColumnPtr dictionary() const override { return dictionary_; }
  Scalar at(uint64_t row) const override { return std::move(valuesAt({&row, 1})[0]); }
  std::vector<Scalar> valuesAt(std::span<const uint64_t> rows) const override;
  std::vector<Zone> zones() const override { return zonesOf(facts_.segments); }
  bool isUnique() const override;
  uint64_t mostRepeats() const override;
  ColumnArrays arraysOn(ComputeDevice& device, const StopToken& stop) const override;
  std::optional<ColumnArrays> findOn(const ComputeDevice& device) const override;
  ColumnArrays hostArrays() const override { return onHost().hostArrays(); }
  bool hasRankIndex() const override { return suitsRankIndex(facts_.whole) && isUnique(); }
  DeviceMemory rankIndexOn(ComputeDevice& device, const StopToken& stop) const override;
  void evict(const ComputeDevice& device) const override;

  bool wasBuiltOn(const ComputeDevice* device) const { return device == device_.get(); }
  /// @throws DeviceError  The device is lost, and the rows with it.
  const EncodedColumn& onHost() const;
  const Segment& facts() const { return facts_.whole; }

 private:
  DeviceColumn(Type type, Facts facts, ColumnArrays arrays, ComputeDevice& device);

  bool evict() override;
  /// Those that it was built with, unless they are gone.
  std::optional<ColumnArrays> ownArrays() const;
  bool proveUnique() const;
  uint64_t countRepeats() const;
  /// A proof only makes plans quicker, and so is not worth evicting for.
  bool hasRoomForProof(uint64_t bytes) const;

  const Type type_;
  const Facts facts_;
  const std::shared_ptr<ComputeDevice> device_;
  const std::shared_ptr<const EncodedColumn> dictionary_;

  mutable std::mutex arraysMutex_;
  mutable std::optional<ColumnArrays> arrays_;
  mutable std::mutex hostMutex_;
  mutable std::unique_ptr<const EncodedColumn> host_;
  mutable std::mutex proofMutex_;
  mutable std::optional<bool> unique_;
  mutable std::optional<uint64_t> mostRepeats_;
  mutable DeviceCache rankIndexes_;
};

}  // namespace kiln
