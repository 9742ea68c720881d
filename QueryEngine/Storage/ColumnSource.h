#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "Shared/StopToken.h"
#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"
#include "kiln/device/Device.h"

namespace kiln {

/// All of a source's rows, which live as long as it.
struct ArrowBatches {
  const ArrowSchema* schema;
  std::span<const Owned<ArrowArray>> batches;
  std::optional<device::Device> device;  ///< If they lie in its memory, aligned and padded.
};

/// Where a table's rows come from. They are split into parts that can be read independently; the
/// table is the parts in order, and every read of a part gives the same rows in the same order.
class ColumnSource {
 public:
  virtual ~ColumnSource() = default;

  virtual const std::vector<Field>& schema() const = 0;
  virtual size_t parts() const = 0;
  /// The number of rows, if it is known without reading them.
  virtual std::optional<uint64_t> rows() const = 0;
  /// Whether several threads may each read a part at once.
  virtual bool concurrent() const = 0;
  /// Whether its batches stay in memory anyway, so that pointing into them costs nothing.
  virtual bool keepsBatches() const { return false; }
  /// Those, if it has them all at hand.
  virtual std::optional<ArrowBatches> batches() const { return std::nullopt; }
  /// About how long one core would take to load the field, if a GPU can do that in its place.
  virtual double coreMsThatAGpuSaves(size_t /*field*/) const { return 0; }
  /// Whether a read uses up its rows.
  virtual bool readsOnce() const { return false; }
  /// The first row after `row`, both counted within the part, that must begin a segment.
  virtual uint64_t nextBoundary(size_t /*part*/, uint64_t /*row*/) const { return UINT64_MAX; }

  /// When its rows can be read in waves, each of which is loaded, used and dropped.
  enum class Waves : uint8_t {
    Never,
    Always,
    WhileLocked,  ///< Until the next statement, which may change them.
    MayWiden,     ///< A later wave may show that the types were wrong.
  };
  virtual Waves waves() const { return Waves::Never; }
  /// Its next rows, whose `fields` have about `bytes`; null at the end.
  /// @param position  0 at first. The call moves it on.
  virtual std::shared_ptr<ColumnSource> wave(uint64_t& /*position*/,
                                             std::span<const size_t> /*fields*/,
                                             uint64_t /*bytes*/) {
    return nullptr;
  }
  /// Those `rows`, which ascend, and as few between them as is cheap; null if it cannot skip rows.
  virtual std::shared_ptr<ColumnSource> around(std::span<const uint64_t> /*rows*/) const {
    return nullptr;
  }
  /// Whether it has put its rows in temporary files to spare memory.
  virtual bool hasSpilled() const { return false; }

  /// Opens a stream of struct arrays that hold `fields` (at least one) of one part, in that order.
  /// @throws InputError  The data is missing or damaged. The stream may report the same later.
  virtual Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                                       const StopToken& stop) = 0;
};

/// Whether a source that can be read in waves has more than about `bytes` in those fields.
inline bool isLarge(ColumnSource& source, std::span<const size_t> fields, uint64_t bytes) {
  uint64_t position = 0;
  source.wave(position, fields, bytes);
  return source.wave(position, fields, 1) != nullptr;
}

}  // namespace kiln
