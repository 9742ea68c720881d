#include "QueryEngine/Storage/OnDevice/ArrowColumns.h"

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Storage/ArrowReader.h"
#include "QueryEngine/Storage/OnDevice/SliceList.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Reads an offset, wherever it lies.
using PeekWord = FunctionRef<uint64_t(const void* array, int width, uint64_t index)>;

/// Nothing for a layout that only the host reads.
std::optional<Cells> cellsOfArray(const ArrowArray& array, const ArrowFormat& format,
                                  uint64_t first, uint64_t count, PeekWord peekWord) {
  using Layout = ArrowFormat::Layout;
  using staging::Cell;
  if (format.layout == Layout::Null || count == 0) return Cells{.count = count};
  Cells cells{.width = format.width,
              .values = array.buffers[1],
              .first = array.offset + first,
              .count = count,
              .validity = array.null_count == 0 ? nullptr : array.buffers[0],
              .firstBit = array.offset + first};
  switch (format.layout) {
    case Layout::Bits:
      cells.cell = Cell::Bit;
      return cells;
    case Layout::Signed:
      cells.cell = Cell::Signed;
      return cells;
    case Layout::Unsigned:
      cells.most = INT64_MAX;
      [[fallthrough]];
    case Layout::Floating:
      cells.cell = Cell::Unsigned;
      return cells;
    case Layout::Offsets:
      cells.cell = Cell::Offset;
      cells.bytes = array.buffers[2];
      cells.most = peekWord(cells.values, format.width, array.offset + array.length);
      if (cells.most >> (8 * format.width - 1) != 0) return std::nullopt;
      return cells;
    case Layout::Views:
      cells.cell = Cell::View;
      cells.width = 16;
      for (int64_t i = 0; i < array.n_buffers - 3; ++i) {
        const auto* const bytes = static_cast<const uint8_t*>(array.buffers[2 + i]);
        const uint64_t size = loadAt<uint64_t>(array.buffers[array.n_buffers - 1], i);
        if (size > INT64_MAX) return std::nullopt;
        cells.viewed.push_back({bytes, bytes == nullptr ? 0 : size});
      }
      return cells;
    default:
      return std::nullopt;
  }
}

/// Whether the values need no conversion.
bool isStoredAs(const Type& type, const ArrowFormat& format) {
  if (format.entries) return type.isText() && format.entries->type.isText();
  return format.type == type && format.unitNanos == unitNanosOf(type);
}

ColumnPtr loadArrowColumn(const ArrowBatches& batches, size_t field, const Type& type,
                          const LoadContext& workers) {
  const bool onDevice = batches.device.has_value();
  const ArrowSchema& schema = *batches.schema->children[field];
  const ArrowFormat format = arrowFormat(schema);
  if (!isStoredAs(type, format)) return nullptr;

  const std::unique_ptr<Queue> queue = onDevice ? workers.device->makeQueue(workers.stop) : nullptr;
  const auto peekWord = [&](const void* array, int width, uint64_t index) {
    uint64_t word = 0;
    const char* const from = static_cast<const char*>(array) + index * width;
    queue ? queue->download(&word, reinterpret_cast<uint64_t>(from), width)
          : static_cast<void>(std::memcpy(&word, from, width));
    return word;
  };
  SliceList slices;
  ColumnStage::Shape shape{.type = type};
  for (const Owned<ArrowArray>& batch : batches.batches) {
    if (batch->length == 0) continue;
    const ArrowArray* array = batch->children[field];
    if (!onDevice) checkArray(schema, array, batch->offset + batch->length);
    std::optional<Cells> cells =
        cellsOfArray(*array, format, batch->offset, batch->length, peekWord);
    std::optional<Cells> entries;
    if (const ArrowArray* dictionary = format.entries ? array->dictionary : nullptr) {
      entries = cellsOfArray(*dictionary, *format.entries, 0, dictionary->length, peekWord);
      if (!entries || entries->count == 0 || entries->validity != nullptr) return nullptr;
      entries->areOnHost = !onDevice;
    }
    if (!cells) return nullptr;
    cells->areOnHost = !onDevice;
    slices.add(std::move(*cells), shape.rows, entries ? &*entries : nullptr);
    shape.rows += batch->length;
  }
  slices.describe(shape);
  return ColumnStage::build(shape, workers, [&](ColumnStage& stage) { slices.stage(stage); });
}

}  // namespace

std::vector<ColumnPtr> loadArrowOnDevice(ColumnSource& source, std::span<const size_t> fields,
                                         const LoadContext& workers) {
  const std::optional<ArrowBatches> batches = source.batches();
  if (!batches || workers.device == nullptr || source.rows() == 0) return {};
  if (batches->device
          ? batches->device->nativeContext() != deviceOf(*workers.device).nativeContext()
          : !workers.prefersDevice(*source.rows())) {
    return {};
  }
  return loadDeviceColumns(fields.size(), [&](size_t i) -> ColumnPtr {
    try {
      return loadArrowColumn(*batches, fields[i], source.schema()[fields[i]].type, workers);
    } catch (const InputError&) {
      return nullptr;
    }
  });
}

}  // namespace kiln
