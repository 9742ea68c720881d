#include "QueryEngine/Readers/SpooledSource.h"

#include <algorithm>
#include <future>
#include <numeric>

#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/OnePassSource.h"
#include "QueryEngine/Storage/BatchSpool.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/SegmentSource.h"
#include "QueryEngine/Storage/SourceScan.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

bool encodesExactly(const ArrowSchema* column) {
  using enum ArrowFormat::Layout;
  const ArrowFormat format = arrowFormat(*column);
  const bool isPlain = format.layout == Bits || format.layout == Signed ||
                       format.layout == Unsigned || format.layout == Floating ||
                       format.layout == Offsets || format.layout == Views;
  return isPlain && !format.entries && format.type.id() != TypeId::Other &&
         format.type != TypeId::Interval && format.unitNanos == unitNanosOf(format.type);
}

Owned<ArrowArray> decodeSegment(const Type& type, const Segment& segment) {
  ArrayParts parts;
  const auto add = [&](size_t bytes) {
    return static_cast<char*>(parts.add(std::make_shared<UInt128[]>(bytes / 16 + 1)));
  };
  const auto forEachValue = [&](const auto& visit) {
    for (uint64_t row = 0; row < segment.rows && segment.validRows() > 0; ++row) {
      if (segment.isValid(row)) visit(row);
    }
  };
  const auto setBit = [](char* bits, uint64_t row, bool value) {
    bits[row / 8] = static_cast<char>(bits[row / 8] | (value ? 1 << row % 8 : 0));
  };
  char* const validity = add(segment.rows / 8);
  forEachValue([&](uint64_t row) { setBit(validity, row, true); });
  if (type.isString()) {
    const auto textAt = [&](uint64_t row) {
      return segment.dictionary ? segment.dictionary->stringAt(segment.storedAt(row))
                                : segment.stringAt(row);
    };
    const std::span ends(reinterpret_cast<int32_t*>(add(4 * segment.rows + 4)), segment.rows + 1);
    forEachValue([&](uint64_t row) { ends[row + 1] = static_cast<int32_t>(textAt(row).size()); });
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    char* const bytes = add(ends.back());
    forEachValue([&](uint64_t row) { std::ranges::copy(textAt(row), bytes + ends[row]); });
  } else if (type == TypeId::Boolean) {
    char* const bits = add(segment.rows / 8);
    forEachValue([&](uint64_t row) { setBit(bits, row, segment.integerAt(row) != 0); });
  } else {
    const size_t width = arrowWidth(type);
    char* const values = add(width * segment.rows);
    forEachValue([&](uint64_t row) {
      const Int128 integer = type.isFloating() ? 0 : segment.integerAt(row);
      const void* const from =
          type.isFloating() ? static_cast<void*>(segment.addressOf(row)) : nullptr;
      std::memcpy(values + row * width, from != nullptr ? from : &integer, width);
    });
  }
  return arrowColumn(type, static_cast<int64_t>(segment.rows),
                     static_cast<int64_t>(segment.statistics.nulls), std::move(parts));
}

/// Each part has a segment for each field.
class EncodedSource final : public SegmentSource {
 public:
  explicit EncodedSource(std::vector<Field> fields) : fields_(std::move(fields)) {}

  void add(std::vector<Segment> part) {
    rows_ += part[0].rows;
    hasSpilled_ |= isForced(Forced::ShortRanges) || std::ranges::any_of(part, isInFile);
    parts_.push_back(std::move(part));
  }

  const std::vector<Field>& schema() const override { return fields_; }
  size_t parts() const override { return parts_.size(); }
  std::optional<uint64_t> rows() const override { return rows_; }
  bool concurrent() const override { return true; }
  Waves waves() const override { return Waves::Always; }
  bool hasSpilled() const override { return hasSpilled_; }

  std::shared_ptr<ColumnSource> wave(uint64_t& part, std::span<const size_t> fields,
                                     uint64_t bytes) override {
    if (part == parts()) return nullptr;
    auto some = std::make_shared<EncodedSource>(fields_);
    for (uint64_t taken = 0; taken < bytes && part < parts(); ++part) {
      some->add(parts_[part]);
      for (const size_t field : fields) {
        const Segment& segment = parts_[part][field];
        taken += 8 * segment.rows + segment.statistics.totalBytes;
      }
    }
    return some;
  }

  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& /*stop*/) override {
    std::vector<Field> chosen;
    Batches columns;
    for (const size_t field : fields) {
      columns.push_back(
          decodeSegment(chosen.emplace_back(fields_[field]).type, parts_[part][field]));
    }
    Batches batches;
    batches.push_back(arrowBatch(static_cast<int64_t>(parts_[part][0].rows), std::move(columns)));
    return batchStream(arrowSchema(chosen), std::move(batches));
  }

  std::vector<ColumnPtr> load(const std::string& /*table*/, std::span<const size_t> fields,
                              const LoadContext& workers,
                              FunctionRef<void(uint64_t)> onRows) override {
    std::vector<ColumnPtr> columns;
    for (const size_t field : fields) {
      std::vector<Segment> segments;
      for (const std::vector<Segment>& part : parts_) segments.push_back(part[field]);
      columns.push_back(buildColumn(fields_[field].type, std::move(segments), workers));
    }
    onRows(rows_);
    return columns;
  }

 private:
  static bool isInFile(const Segment& segment) {
    return !HostArray::hold(segment.values) && segment.values;
  }

  std::vector<Field> fields_;
  std::vector<std::vector<Segment>> parts_;
  uint64_t rows_ = 0;
  bool hasSpilled_ = false;
};

std::shared_ptr<ColumnSource> encodeStream(ArrowArrayStream& stream, const ArrowSchema& schema) {
  const auto encoded = std::make_shared<EncodedSource>(arrowFields(schema));
  std::vector<size_t> fields(encoded->schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  const auto budget = std::make_shared<MemoryBudget>("a stream", BatchSpool::kBytesInMemory);
  SegmentArena arena([&](size_t bytes) { return HostArray::allocate(bytes, budget.get()); });
  const auto encode = [&](Batches batches) {
    ThreadPool alone(1);
    const StopToken never;
    OnePassSource source("", batchStream(borrow(schema, nullptr), std::move(batches)));
    auto segments =
        scanSource("stream", source, fields, {alone, never}, [](uint64_t) {}, &arena).segments;
    for (size_t i = 0; i < segments[0].size(); ++i) {
      std::vector<Segment> part;
      for (std::vector<Segment>& column : segments) part.push_back(std::move(column[i]));
      encoded->add(std::move(part));
    }
  };

  // Some batches are encoded while the producer makes the next.
  const uint64_t bytesAtOnce = isForced(Forced::ShortRanges) ? 1 : uint64_t{8} << 20;
  std::future<void> encoding;
  for (bool ended = false; !ended;) {
    Batches batches;
    for (uint64_t bytes = 0; bytes < bytesAtOnce && !ended;) {
      Owned<ArrowArray> batch = nextBatch(stream, fields.size());
      ended = !batch;
      if (batch) bytes += bytesOf(schema, *batches.emplace_back(std::move(batch)));
    }
    if (encoding.valid()) encoding.get();
    encoding =
        std::async(ended ? std::launch::deferred : std::launch::async, encode, std::move(batches));
  }
  encoding.get();
  return encoded;
}

}  // namespace

std::shared_ptr<ColumnSource> spoolStream(Owned<ArrowArrayStream> stream) {
  Owned<ArrowSchema> schema = schemaOf(*stream.get());
  const size_t columns = arrowFields(*schema).size();
  if (columns > 0 && std::ranges::all_of(std::span(schema->children, columns), encodesExactly)) {
    return encodeStream(*stream.get(), *schema);
  }
  BatchSpool spool;
  Batches batches;
  while (Owned<ArrowArray> batch = nextBatch(*stream.get(), columns)) {
    batches.push_back(spool.keep(*schema, std::move(batch)));
  }
  return std::make_shared<ArrowSource>(std::move(schema), std::move(batches));
}

}  // namespace kiln
