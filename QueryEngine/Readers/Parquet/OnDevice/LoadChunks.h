#pragma once

#include "QueryEngine/Readers/Parquet/Footer.h"
#include "QueryEngine/Storage/OnDevice/SliceList.h"

namespace kiln::parquet {

/// A decodable chunk, and its place in a column.
struct ChunkToLoad {
  const std::string* path;
  const Leaf* leaf;
  const RowGroup* group;
  uint64_t firstRow;

  const Chunk& chunk() const { return group->chunks[leaf->chunk]; }
};

/// Builds a column on `workers.device` from `known` rows and from `chunks`, which the host only
/// reads. Null if the host must decode them: it would be quicker, or one may be damaged.
std::shared_ptr<const DeviceColumn> loadChunks(ColumnStage::Shape shape, const SliceList& known,
                                               std::span<const ChunkToLoad> chunks,
                                               const LoadContext& workers);

}  // namespace kiln::parquet
