#pragma once

#include "QueryEngine/Readers/Parquet/Nest.h"
#include "QueryEngine/Storage/OnDevice/SliceList.h"

namespace kiln::parquet {

/// A row group's decodable chunks of one column, and their place in it.
struct GroupToLoad {
  const Location* file;
  const Leaf* leaf;  ///< One of these two.
  const Nest* nest;
  const RowGroup* group;
  uint64_t firstRow;
};

/// Builds a column on `workers.device` from `known` rows and from `groups`, which the host only
/// reads. Null if the host must decode them: it would be quicker, or one may be damaged.
std::shared_ptr<const DeviceColumn> loadChunks(ColumnStage::Shape shape, const SliceList& known,
                                               std::span<const GroupToLoad> groups,
                                               const LoadContext& workers);

}  // namespace kiln::parquet
