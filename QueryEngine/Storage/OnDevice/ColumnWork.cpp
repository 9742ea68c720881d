#include "QueryEngine/Storage/OnDevice/ColumnWork.h"

#include "QueryEngine/Storage/Distinct.h"

namespace kiln {

std::string_view columnKernelsFatbin();
std::string_view columnKernelsPtx();

std::string_view ColumnWork::image() {
  return imageForDriver(columnKernelsFatbin, columnKernelsPtx);
}

std::optional<uint64_t> ColumnWork::countIfDense(const staging::Keys& keys, const Segment& column,
                                                 uint64_t maxBits) const {
  const std::optional<DenseKeys> dense = denseKeysOf(column, maxBits);
  if (!dense) return std::nullopt;
  const DeviceMemory bitmap = allocateFilled(*queue, 8 * wordsForBits(dense->possible));
  const auto kernel = [&](uint64_t* counter) {
    return staging::CountDenseKeys{keys, dense->lowest, dense->possible,
                                   pointerTo<uint32_t>(bitmap), counter};
  };
  return count<uint64_t>(kernel, staging::tilesOf(column.rows));
}

std::vector<staging::TileStrings> ColumnWork::measure(const staging::StringRows& strings,
                                                      uint8_t* used) const {
  using staging::TileStrings;
  const uint64_t tiles = staging::tilesOf(strings.rows.count);
  const DeviceMemory facts = queue->allocate(tiles * sizeof(TileStrings));
  run(staging::MeasureStrings{strings, used, pointerTo<TileStrings>(facts)}, tiles);
  return downloadAll<TileStrings>(*queue, facts);
}

ColumnArrays ColumnWork::pack(const staging::StringRows& strings,
                              std::span<const staging::TileStrings> tiles) const {
  std::vector<uint64_t> starts{0};
  for (const staging::TileStrings& tile : tiles) starts.push_back(starts.back() + tile.bytes);
  const uint32_t width = offsetWidthFor(starts.back());
  const ColumnArrays flat{.values = queue->allocate((strings.rows.count + 1) * width),
                          .bytes = queue->allocate(starts.back())};
  queue->fill(flat.values.address(), 0, width);
  const DeviceMemory tileStarts = uploadAll(*queue, starts);
  run(staging::PackStrings{strings,
                           pointerTo<uint64_t>(tileStarts),
                           {flat.values.owner.get(), width},
                           pointerTo<uint8_t>(flat.bytes)},
      tiles.size());
  return flat;
}

Segment ColumnWork::fetch(const staging::Entries& entries, uint64_t count) const {
  const staging::StringRows strings{{.count = count}, entries};
  const ColumnArrays flat = pack(strings, measure(strings));
  const auto download = [&](const DeviceMemory& array) {
    const DeviceMemory host = allocateHost(array.bytes);
    queue->download(host.owner.get(), array.address(), array.bytes);
    return host.owner;
  };
  return {.rows = count,
          .encoding = {Encoding::Kind::Flat, offsetWidthFor(flat.bytes.bytes)},
          .values = download(flat.values),
          .bytes = download(flat.bytes)};
}

staging::Keys keysOf(const Segment& column, const ColumnArrays& arrays) {
  return {{column.rows,
           {arrays.values.owner.get(), static_cast<uint32_t>(column.encoding.width),
            column.encoding.packing},
           pointerTo<uint32_t>(arrays.validity)},
          column.encoding.kind == Encoding::Kind::Floating,
          pointerTo<uint8_t>(arrays.bytes)};
}

}  // namespace kiln
