#include "QueryEngine/Storage/EncodedColumn.h"

#include <utility>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/Distinct.h"
#include "QueryEngine/Storage/RankIndex.h"
#include "Shared/Log.h"
#include "kiln/Error.h"

namespace kiln {

ColumnSizes::ColumnSizes(const Column& column) {
  const bool isFlat = column.encoding().kind == Encoding::Kind::Flat;
  values = column.encoding().bytesFor(column.rows());
  if (column.statistics().nulls > 0) validity = 8 * wordsForBits(column.rows());
  if (isFlat) bytes = column.statistics().totalBytes;
}

std::vector<Zone> zonesOf(std::span<const Segment> segments) {
  std::vector<Zone> zones;
  uint64_t firstRow = 0;
  for (const Segment& segment : segments) {
    const ColumnStatistics& statistics = segment.statistics;
    zones.push_back({firstRow, segment.rows, statistics.nulls, statistics.range});
    firstRow += segment.rows;
  }
  return zones;
}

std::vector<Segment> pointedInto(const Segment& whole, std::vector<Segment> segments) {
  uint64_t row = 0;
  for (Segment& segment : segments)
    segment.pointInto(whole, std::exchange(row, row + segment.rows));
  return segments;
}

EncodedColumn::EncodedColumn(Type type, Segment whole, std::vector<Segment> segments,
                             bool distinctIsExact, unsigned threads,
                             std::shared_ptr<const EncodedColumn> dictionary)
    : type_(std::move(type)),
      whole_(std::move(whole)),
      segments_(std::move(segments)),
      dictionary_(dictionary ? std::move(dictionary) : dictionaryOf(type_, whole_)),
      distinctIsExact_(distinctIsExact),
      threads_(threads) {
  for (const std::shared_ptr<void>& array : {whole_.values, whole_.validity, whole_.bytes}) {
    if (HostArray* stored = HostArray::of(array)) stored->seal();
  }
}

std::shared_ptr<const EncodedColumn> EncodedColumn::dictionaryOf(const Type& type,
                                                                 const Segment& whole) {
  if (!whole.dictionary) return nullptr;
  return std::make_shared<EncodedColumn>(type, *whole.dictionary, std::vector{*whole.dictionary},
                                         true, 1);
}

Scalar EncodedColumn::at(uint64_t row) const {
  KILN_CHECK(row < rows());
  return whole_.valueAt(row);
}

std::vector<Zone> EncodedColumn::zones() const { return zonesOf(segments_); }

bool EncodedColumn::isUnique() const {
  const std::scoped_lock lock(uniqueMutex_);
  if (!unique_) unique_ = uniqueByCount(type_, whole_, distinctIsExact_);
  if (!unique_) unique_ = proveUnique();
  return *unique_;
}

bool EncodedColumn::proveUnique() const {
  const uint64_t values = whole_.validRows();
  // The pool that loaded this column may be gone.
  ThreadPool pool(rows() > LoadContext::kTaskRows ? threads_ : 1);
  const StopToken never;
  const LoadContext workers{pool, never};
  // The proof only makes plans quicker, and so is not worth going over a limit.
  const auto hasRoomFor = [&, array = HostArray::of(whole_.values)](uint64_t bytesPerRow) {
    return array == nullptr || array->budgetHasRoomFor(bytesPerRow * rows());
  };
  if (encoding().packing && !hasRoomFor(encoding().width)) return false;
  const Segment whole = unpacked(whole_);
  const std::optional<uint64_t> count = countIfDense(whole, kMaxBitsPerRow * values, workers);
  if (count) return *count == values;
  constexpr uint64_t kHashBytesPerRow = 10;
  return hasRoomFor(kHashBytesPerRow) && hashesDiffer(whole, workers);
}

ColumnArrays EncodedColumn::arraysOn(ComputeDevice& device, const StopToken& stop) const {
  return arrays_.get(device, stop, [&] {
    if (std::optional<ColumnArrays> extended = extendOn(device, stop)) return *extended;
    ColumnArrays arrays = hostArrays();
    for (DeviceMemory* array : {&arrays.values, &arrays.validity, &arrays.bytes}) {
      if (array->owner) *array = device.makeResident(*array, stop);
    }
    return arrays;
  });
}

std::optional<ColumnArrays> EncodedColumn::extendOn(ComputeDevice& device,
                                                    const StopToken& stop) const {
  std::unique_lock lock(earlierMutex_);
  const ColumnPtr earlier = std::exchange(earlier_, nullptr);
  lock.unlock();
  const auto old = earlier && !worksInHostMemory(device) ? earlier->findOn(device) : std::nullopt;
  if (!old) return std::nullopt;
  const ColumnSizes sizes(*earlier);
  ColumnArrays arrays = hostArrays();
  try {
    const std::unique_ptr<Queue> queue = device.makeQueue(stop);
    const auto extend = [&](DeviceMemory& array, const DeviceMemory& first, size_t firstBytes) {
      if (!array.owner) return;
      const DeviceMemory host = std::exchange(array, queue->allocate(array.bytes));
      if (firstBytes > 0) queue->copy(array.address(), first.address(), firstBytes);
      if (firstBytes == host.bytes) return;
      queue->upload(array.address() + firstBytes, static_cast<char*>(host.owner.get()) + firstBytes,
                    host.bytes - firstBytes);
    };
    extend(arrays.values, old->values, sizes.values.value());
    extend(arrays.validity, old->validity, sizes.validity ? earlier->rows() / 8 : 0);
    extend(arrays.bytes, old->bytes, sizes.bytes.value_or(0));
    queue->readControl();
    stop.check();
  } catch (const OutOfMemoryError&) {
    return std::nullopt;  // Both versions do not fit at once.
  }
  return arrays;
}

std::optional<ColumnArrays> EncodedColumn::findOn(const ComputeDevice& device) const {
  return arrays_.find(device);
}

ColumnArrays EncodedColumn::hostArrays() const {
  const ColumnSizes sizes(*this);
  return {{whole_.values, *sizes.values},
          {whole_.validity, sizes.validity.value_or(0)},
          {whole_.bytes, sizes.bytes.value_or(0)}};
}

std::shared_ptr<const EncodedColumn> EncodedColumn::slice(uint64_t begin, uint64_t end) const {
  const Segment part = sliceOf(whole_, begin, end);
  return std::make_shared<EncodedColumn>(type_, part, std::vector{part}, false, threads_,
                                         dictionary_);
}

std::shared_ptr<const EncodedColumn> EncodedColumn::withoutPacking() const {
  Segment whole = unpacked(whole_);
  std::vector<Segment> segments = pointedInto(whole, segments_);
  return std::make_shared<EncodedColumn>(type_, std::move(whole), std::move(segments),
                                         distinctIsExact_, threads_, dictionary_);
}

bool EncodedColumn::hasRankIndex() const { return suitsRankIndex(whole_) && isUnique(); }

DeviceMemory EncodedColumn::rankIndexOn(ComputeDevice& device, const StopToken& stop) const {
  KILN_CHECK(hasRankIndex());
  const auto make = [&] { return ColumnArrays{.values = makeRankIndex(whole_, device, stop)}; };
  return rankIndexes_.get(device, stop, make).values;
}

void EncodedColumn::evict(const ComputeDevice& device) const {
  arrays_.evict(device);
  rankIndexes_.evict(device);
  if (dictionary_) dictionary_->evict(device);
}

}  // namespace kiln
