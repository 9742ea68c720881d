#include "QueryEngine/Storage/TableBuilder.h"

#include <numeric>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Storage/ColumnBuilder.h"
#include "QueryEngine/Storage/SourceScan.h"

namespace kiln {

TableBuilder::TableBuilder(std::vector<Field> fields, ComputeDevice& device, const StopToken& stop)
    : fields_(std::move(fields)), device_(device), stop_(stop), segments_(fields_.size()) {}

void TableBuilder::add(std::vector<Owned<ArrowArray>> batches) {
  if (batches.empty()) return;
  // Segments cannot be evicted, so where kernels need the same memory they go straight to files.
  MemoryBudget none("", 0);
  const LoadContext workers{device_.threadPool(), stop_,
                            worksInHostMemory(device_) ? &none : &hostBudgetOf(device_)};
  ArrowSource source(arrowSchema(fields_), std::move(batches), fields_);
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
