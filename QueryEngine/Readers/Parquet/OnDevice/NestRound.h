#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/PageRound.h"

namespace kiln::parquet {

/// Row groups of a nested column whose leaves are decoded in one `PageRound`, and then packed.
class NestRound {
 public:
  explicit NestRound(uint32_t firstEntry) : nextEntry_(firstEntry) {}

  /// @param chunks  One for each of the nest's leaves. Their rows become the round's slots.
  void add(const GroupToLoad& group, std::span<ListedChunk> chunks);
  /// Of the device's memory.
  uint64_t bytes() const;
  uint64_t pages() const { return leaves_.pages(); }

  /// False if some kernel has failed.
  bool run(ColumnStage& stage);
  /// After that.
  uint32_t nextEntry() const { return nextEntry_; }

 private:
  kernels::Slots decodeLeaves(ColumnStage& stage);

  PageRound leaves_{0};
  std::vector<GroupToLoad> groups_;
  uint64_t slots_ = 0;
  uint64_t entries_ = 0;
  uint64_t starts_ = 0;
  bool hasWideLeaf_ = false;
  uint32_t nextEntry_;
};

}  // namespace kiln::parquet
