#include "QueryEngine/Storage/OnDevice/SliceList.h"

namespace kiln {
namespace {

using staging::Cell;

const uint8_t* bytesFrom(const void* array, uint64_t offset) {
  return static_cast<const uint8_t*>(array) + offset;
}

/// Where strings on the host begin and end. Wrong offsets give none, which the kernel then finds.
std::pair<uint64_t, uint64_t> extentOf(const Cells& cells) {
  const auto offsetAt = [&](uint64_t i) {
    return visitWidth(cells.width, [&]<typename Offset>(Offset) -> uint64_t {
      return loadAt<Offset>(cells.values, cells.first + i);
    });
  };
  const uint64_t start = offsetAt(0);
  const uint64_t end = offsetAt(cells.count);
  return start <= end && end <= cells.most ? std::pair(start, end)
                                           : std::pair<uint64_t, uint64_t>(1, 0);
}

Cells cellsOf(const Segment& segment) {
  const Encoding& encoding = segment.encoding;
  if (segment.validRows() == 0) return {.count = segment.rows};
  return {.cell = encoding.kind == Encoding::Kind::Flat ? Cell::Offset : Cell::Unsigned,
          .width = encoding.width,
          .packing = encoding.packing,
          .values = segment.values.get(),
          .count = segment.rows,
          .validity = segment.validity.get(),
          .firstBit = segment.validityOffset,
          .base = static_cast<uint64_t>(encoding.base),
          .step = static_cast<uint64_t>(encoding.step),
          .bytes = segment.bytes.get()};
}

bool fitsWord(const Segment& segment) {
  return segment.encoding.width <= 8 &&
         Range{INT64_MIN, INT64_MAX}.contains(segment.statistics.range);
}

}  // namespace

/// Arrays that travel together: their pieces of host memory, side by side.
class SliceList::Round {
 public:
  uint64_t bytes() const { return bytes_; }

  void add(const Array& array) {
    const Cells& cells = array.cells;
    Placed& placed = arrays_.emplace_back(Placed{&array});
    if (cells.cell == Cell::Null) return;
    const auto placeBits = [&](const void* bits) {
      return place(cells, bytesFrom(bits, cells.firstBit / 8),
                   (cells.firstBit % 8 + cells.count + 7) / 8);
    };
    const uint64_t count = cells.count + (cells.cell == Cell::Offset ? 1 : 0);
    placed.values = cells.cell == Cell::Bit
                        ? placeBits(cells.values)
                        : place(cells, bytesFrom(cells.values, cells.offsetOf(cells.first)),
                                count * cells.width);
    if (cells.validity != nullptr) placed.validity = placeBits(cells.validity);
    if (cells.cell == Cell::Offset) {
      placed.extent = cells.areOnHost ? extentOf(cells) : std::pair(uint64_t{0}, cells.most);
      const auto [start, end] = placed.extent;
      placed.bytes = place(cells, start < end ? bytesFrom(cells.bytes, start) : nullptr,
                           start < end ? end - start : 0);
    }
    for (const staging::ViewedBuffer& buffer : cells.viewed) {
      placed.viewed.push_back(place(cells, buffer.bytes, buffer.size));
    }
  }

  bool stage(ColumnStage& stage, bool holdsStrings) const {
    const uint8_t* const sent = stage.send(bytes_, [&](char* to, size_t offset, size_t length) {
      forEachOverlap(pieces_, offset, length,
                     [&](const Piece& piece, size_t skipped, size_t done, size_t count) {
                       std::memcpy(to + done, piece.from + skipped, count);
                     });
    });
    if (sent == nullptr) return false;
    if (holdsStrings) stage.keep(sent);
    std::vector<staging::ViewedBuffer> viewed;
    for (const Placed& placed : arrays_) {
      for (size_t i = 0; i < placed.viewed.size(); ++i) {
        viewed.push_back({placed.viewed[i].in(sent), placed.array->cells.viewed[i].size});
      }
    }
    const staging::ViewedBuffer* buffers = viewed.empty() ? nullptr : stage.upload(viewed);
    std::vector<staging::Slice> slices;
    for (const Placed& placed : arrays_) {
      cut(placed, sent, buffers, slices);
      buffers += placed.viewed.size();
    }
    stage.work().run(staging::StageSlices{stage.upload(slices), stage.staging()}, slices.size());
    return true;
  }

 private:
  struct Piece {
    const uint8_t* from;
    uint64_t bytes;
    uint64_t offset;
  };
  /// On the device already, or in what is sent.
  struct Place {
    const uint8_t* there = nullptr;
    std::optional<uint64_t> offset;

    const uint8_t* in(const uint8_t* sent) const { return offset ? sent + *offset : there; }
  };
  struct Placed {
    const Array* array;
    Place values;
    Place validity;
    Place bytes;
    std::pair<uint64_t, uint64_t> extent;
    std::vector<Place> viewed;
  };

  Place place(const Cells& cells, const uint8_t* from, uint64_t bytes) {
    if (!cells.areOnHost) return {from};
    const auto [known, isNew] = offsets_.try_emplace({from, bytes}, bytes_);
    if (isNew && bytes > 0) {
      pieces_.push_back({from, bytes, bytes_});
      bytes_ += (bytes + 15) / 16 * 16;
    }
    return {.offset = known->second};
  }

  static void cut(const Placed& placed, const uint8_t* sent, const staging::ViewedBuffer* viewed,
                  std::vector<staging::Slice>& slices) {
    const Cells& cells = placed.array->cells;
    const bool isView = cells.cell == Cell::View;
    for (uint64_t done = 0; done < cells.count; done += staging::kTileRows) {
      const auto from = [&](const Place& place, uint64_t offset) {
        return place.in(sent) == nullptr ? nullptr : place.in(sent) + offset;
      };
      slices.push_back(
          {.values = from(placed.values, cells.cell == Cell::Bit ? done / 8 : cells.offsetOf(done)),
           .validity = from(placed.validity, done / 8),
           .firstBit = static_cast<uint8_t>(cells.firstBit % 8),
           .cell = cells.cell,
           .width = static_cast<uint8_t>(cells.width),
           .packing = cells.packing,
           .firstInBlock =
               static_cast<uint8_t>(cells.packing ? cells.first % BitPacking::kBlockRows : 0),
           .areEntries = !placed.array->firstRow,
           .count =
               static_cast<uint32_t>(std::min<uint64_t>(staging::kTileRows, cells.count - done)),
           .firstRow = placed.array->firstRow.value_or(0) + done,
           .base = cells.base,
           .step = cells.step,
           .most = isView                       ? cells.viewed.size()
                   : cells.cell == Cell::Offset ? placed.extent.second
                                                : cells.most,
           .bytes = isView ? reinterpret_cast<const uint8_t*>(viewed) : placed.bytes.in(sent),
           .firstByte = placed.extent.first,
           .firstEntry = static_cast<uint32_t>(placed.array->firstEntry + done)});
    }
  }

  std::vector<Placed> arrays_;
  std::vector<Piece> pieces_;
  std::map<std::pair<const void*, uint64_t>, uint64_t> offsets_;  ///< Views share their buffers.
  uint64_t bytes_ = 0;
};

uint64_t SliceList::addEntries(const Cells& cells, std::optional<uint64_t> firstRow) {
  arrays_.push_back({cells, firstRow, entries_});
  return std::exchange(entries_, entries_ + cells.count);
}

void SliceList::add(Cells cells, uint64_t firstRow, const Cells* dictionary) {
  mayHaveNulls_ |= cells.cell == Cell::Null || cells.validity != nullptr;
  if (cells.cell >= Cell::Offset) return static_cast<void>(addEntries(cells, firstRow));
  if (dictionary != nullptr) {
    const auto [known, isNew] =
        dictionaries_.try_emplace({dictionary->values, dictionary->first, dictionary->count});
    if (isNew) known->second = addEntries(*dictionary, std::nullopt);
    cells.base = known->second;
    cells.most = dictionary->count - 1;
  }
  arrays_.push_back({std::move(cells), firstRow});
}

bool SliceList::add(const Segment& segment, uint64_t firstRow) {
  const Cells entries = segment.dictionary ? cellsOf(*segment.dictionary) : Cells();
  add(cellsOf(segment), firstRow, segment.dictionary ? &entries : nullptr);
  return fitsWord(segment);
}

bool SliceList::add(const DeviceColumn& column, uint64_t begin, uint64_t count, uint64_t firstRow,
                    const LoadContext& workers) {
  const std::optional<ColumnArrays> arrays = column.findOn(*workers.device);
  const Segment& facts = column.facts();
  if (!arrays || !fitsWord(facts)) return false;
  Cells cells = cellsOf(facts);
  cells.areOnHost = false;
  cells.values = arrays->values.owner.get();
  cells.validity = arrays->validity.owner.get();
  cells.bytes = arrays->bytes.owner.get();
  cells.first = cells.firstBit = begin;
  cells.count = count;
  const Cells entries = facts.dictionary ? cellsOf(*facts.dictionary) : Cells();
  add(cells, firstRow, facts.dictionary ? &entries : nullptr);
  held_.push_back(*arrays);
  return true;
}

void SliceList::describe(ColumnStage::Shape& shape) const {
  shape.mayHaveNulls |= mayHaveNulls_;
  shape.entries = entries_;
  if (entries_ == 0) return;
  Round all;
  for (const Array& array : arrays_) all.add(array);
  shape.stringBytes += all.bytes();
}

void SliceList::stage(ColumnStage& stage) const {
  // Strings stay to the end anyway.
  const uint64_t most = entries_ > 0 ? UINT64_MAX : std::min(stage.roundBytes(), uint64_t{1} << 30);
  for (auto next = arrays_.begin(); next != arrays_.end();) {
    Round round;
    do {
      round.add(*next++);
    } while (next != arrays_.end() && round.bytes() < most);
    if (!round.stage(stage, entries_ > 0)) return;
  }
}

}  // namespace kiln
