#include "QueryEngine/Storage/TableBuilder.h"

#include <numeric>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/SourceScan.h"

namespace kiln {
namespace {

/// Batches that are read once, with all their columns.
class HeldBatches final : public ColumnSource {
 public:
  HeldBatches(const std::vector<Field>& fields, std::vector<Owned<ArrowArray>> batches)
      : fields_(fields) {
    for (const Owned<ArrowArray>& batch : batches) rows_ += batch->length;
    stream_ = batchStream(arrowSchema(fields), std::move(batches));
  }

  const std::vector<Field>& schema() const override { return fields_; }
  size_t parts() const override { return 1; }
  std::optional<uint64_t> rows() const override { return rows_; }
  bool concurrent() const override { return false; }
  bool keepsBatches() const override { return true; }
  Owned<ArrowArrayStream> read(size_t, std::span<const size_t>, const StopToken&) override {
    return std::move(stream_);
  }

 private:
  const std::vector<Field>& fields_;
  uint64_t rows_ = 0;
  Owned<ArrowArrayStream> stream_;
};

}  // namespace

TableBuilder::TableBuilder(std::vector<Field> fields, ComputeDevice& device, const StopToken& stop)
    : fields_(std::move(fields)), device_(device), stop_(stop), segments_(fields_.size()) {}

void TableBuilder::add(std::vector<Owned<ArrowArray>> batches) {
  if (batches.empty()) return;
  // Segments cannot be evicted, so where kernels need the same memory they go straight to files.
  MemoryBudget none("", 0);
  const LoadContext workers{device_.threadPool(), stop_,
                            worksInHostMemory(device_) ? &none : &hostBudgetOf(device_)};
  HeldBatches source(fields_, std::move(batches));
  std::vector<size_t> all(fields_.size());
  std::iota(all.begin(), all.end(), 0);
  ScannedColumns scanned =
      scanSource("an intermediate result", source, all, workers, [](uint64_t) {});
  rows_ += scanned.rows;
  for (size_t i = 0; i < all.size(); ++i) {
    std::ranges::move(scanned.segments[i], std::back_inserter(segments_[i]));
  }
}

TablePtr TableBuilder::finish(std::string name) {
  MemoryBudget& budget = hostBudgetOf(device_);
  const Admission::Turn turn(budget.admission(), 0, stop_);
  std::vector<ColumnPtr> columns;
  for (size_t i = 0; i < fields_.size(); ++i) {
    columns.push_back(buildColumn(fields_[i].type, std::move(segments_[i]),
                                  {device_.threadPool(), stop_, &budget}));
  }
  return std::make_shared<Table>(std::move(name), fields_, rows_, std::move(columns));
}

}  // namespace kiln
