#pragma once

#include <vector>

#include "QueryEngine/Storage/Segment.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Encodes batches as they come, and makes a table of them all. It leaves the device's memory to
/// the work that produces them.
class TableBuilder {
 public:
  TableBuilder(std::vector<Field> fields, ComputeDevice& device, const StopToken& stop);

  /// @param batches  Of `arrowSchema(fields)`.
  void add(std::vector<Owned<ArrowArray>> batches);
  uint64_t rows() const { return rows_; }

  TablePtr finish(std::string name);

 private:
  std::vector<Field> fields_;
  ComputeDevice& device_;
  const StopToken& stop_;
  uint64_t rows_ = 0;
  std::vector<std::vector<Segment>> segments_;  ///< By field.
};

}  // namespace kiln
