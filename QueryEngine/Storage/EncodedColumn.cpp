#include "QueryEngine/Storage/EncodedColumn.h"

#include <ranges>
#include <utility>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Storage/Distinct.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

using Kind = Encoding::Kind;

/// A bitmap with more bits than this for each row is larger than a list of the rows' hashes.
constexpr uint64_t kMaxBitsPerRow = 64;

DeviceMemory buildRankIndex(const Segment& column, const LoadContext& workers) {
  const Range& range = column.statistics.range;
  const auto shift = static_cast<uint64_t>(column.encoding.base) - static_cast<uint64_t>(range.min);
  const auto step = static_cast<uint64_t>(column.encoding.step);
  const auto keyAt = [&](uint64_t row) { return shift + step * column.storedAt(row); };

  const uint64_t count = static_cast<uint64_t>(range.span()) / 32 + 1;
  const DeviceMemory index = allocateHost(8 * count);
  auto* const words = static_cast<uint64_t*>(index.owner.get());
  workers.forEachRange(count, [&](uint64_t begin, uint64_t end) {
    const auto rows = std::views::iota(uint64_t{0}, column.rows);
    uint64_t row = *std::ranges::lower_bound(rows, 32 * begin, {}, keyAt);
    for (uint64_t i = begin; i < end; ++i) {
      uint64_t word = row << 32;
      for (; row < column.rows && keyAt(row) / 32 == i; ++row) {
        word |= uint64_t{1} << (keyAt(row) % 32);
      }
      words[i] = word;
    }
  });
  return index;
}

}  // namespace

EncodedColumn::EncodedColumn(Type type, Segment whole, std::vector<Segment> segments,
                             bool distinctIsExact, unsigned threads)
    : type_(std::move(type)),
      whole_(std::move(whole)),
      segments_(std::move(segments)),
      distinctIsExact_(distinctIsExact),
      threads_(threads) {
  for (const std::shared_ptr<void>& array : {whole_.values, whole_.validity, whole_.bytes}) {
    if (HostArray* stored = HostArray::of(array)) stored->seal();
  }
  if (whole_.dictionary) {
    dictionary_ = std::make_shared<EncodedColumn>(type_, *whole_.dictionary,
                                                  std::vector{*whole_.dictionary}, true, threads);
  }
}

Scalar EncodedColumn::at(uint64_t row) const {
  KILN_CHECK(row < rows());
  if (!whole_.isValid(row)) return {};
  if (encoding().kind == Kind::Integer) return whole_.integerAt(row);
  if (encoding().kind == Kind::Floating) return whole_.floatingAt(row);
  return std::string(dictionary_ ? whole_.dictionary->stringAt(whole_.storedAt(row))
                                 : whole_.stringAt(row));
}

bool EncodedColumn::isUnique() const {
  const std::scoped_lock lock(uniqueMutex_);
  if (!unique_) unique_ = proveUnique();
  return *unique_;
}

bool EncodedColumn::proveUnique() const {
  const uint64_t values = whole_.validRows();
  if (values <= 1) return true;
  if (type_.id() == TypeId::Interval) return false;  // A month equals 30 days.
  const double distinct = statistics().distinct;
  if (distinctIsExact_) return distinct == static_cast<double>(values);
  // Far beyond the estimate's error, which for a handful of values is a few collisions.
  if (distinct + 4 < 0.94 * static_cast<double>(values)) return false;

  // The pool that loaded this column may be gone.
  ThreadPool pool(rows() > LoadContext::kTaskRows ? threads_ : 1);
  const StopToken never;
  const LoadContext workers{pool, never};
  const std::optional<uint64_t> count = countIfDense(whole_, kMaxBitsPerRow * values, workers);
  if (count) return *count == values;
  // The proof only makes plans quicker, and so is not worth going over a limit.
  constexpr uint64_t kHashBytesPerRow = 10;
  const HostArray* array = HostArray::of(whole_.values);
  return (array == nullptr || array->budgetHasRoomFor(kHashBytesPerRow * rows())) &&
         hashesDiffer(whole_, workers);
}

ColumnArrays EncodedColumn::arraysOn(ComputeDevice& device, const StopToken& stop) const {
  return arrays_.get(device, stop, [&] {
    ColumnArrays arrays = hostArrays();
    for (DeviceMemory* array : {&arrays.values, &arrays.validity, &arrays.bytes}) {
      if (array->owner) *array = device.makeResident(*array, stop);
    }
    return arrays;
  });
}

std::optional<ColumnArrays> EncodedColumn::findOn(const ComputeDevice& device) const {
  return arrays_.find(device);
}

ColumnArrays EncodedColumn::hostArrays() const {
  const auto sized = [](const std::shared_ptr<void>& array, size_t bytes) {
    return DeviceMemory{array, array ? bytes : 0};
  };
  const uint64_t values = rows() + (encoding().kind == Kind::Flat ? 1 : 0);
  return {.values = sized(whole_.values, values * encoding().width),
          .validity = sized(whole_.validity, 8 * wordsForBits(rows())),
          .bytes = sized(whole_.bytes, statistics().totalBytes)};
}

std::shared_ptr<const EncodedColumn> EncodedColumn::slice(uint64_t begin, uint64_t end) const {
  const Segment part = sliceOf(whole_, begin, end);
  auto column = std::make_shared<EncodedColumn>(type_, part, std::vector{part}, false, threads_);
  column->dictionary_ = dictionary_;
  return column;
}

bool EncodedColumn::hasRankIndex() const {
  return encoding().kind == Kind::Integer && statistics().sorted && !statistics().sequential &&
         rows() > 0 && rows() <= UINT32_MAX &&
         statistics().range.span() <= UInt128{kMaxBitsPerRow} * rows() && isUnique();
}

DeviceMemory EncodedColumn::rankIndexOn(ComputeDevice& device, const StopToken& stop) const {
  KILN_CHECK(hasRankIndex());
  const auto make = [&] {
    const DeviceMemory host = buildRankIndex(whole_, {device.threadPool(), stop});
    return ColumnArrays{.values = device.makeResident(host, stop)};
  };
  return rankIndexes_.get(device, stop, make).values;
}

void EncodedColumn::evict(const ComputeDevice& device) const {
  arrays_.evict(device);
  rankIndexes_.evict(device);
  if (dictionary_) dictionary_->evict(device);
}

}  // namespace kiln
