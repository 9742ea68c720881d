#include "QueryEngine/Execution/Results/Results.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Execution/Results/NarrowResult.h"
#include "QueryEngine/Storage/SegmentEncoder.h"

namespace kiln {
namespace {

constexpr uint64_t kBatchRows = uint64_t{1} << 16;
/// Fewer values than this are widened sooner than other threads wake.
constexpr uint64_t kParallelValues = uint64_t{1} << 15;

/// Whole batches of one column, which one thread fetches and widens.
struct Piece {
  size_t column;
  uint64_t first;
  uint64_t rows;
};

std::vector<Piece> cutIntoPieces(const NarrowResult& narrow, size_t columns, uint64_t rows) {
  constexpr uint64_t kMostBatches = 4;
  std::vector<Piece> pieces;
  for (size_t column = 0; column < columns; ++column) {
    const uint64_t most =
        std::clamp<uint64_t>(narrow.rowsAtOnce(column) / kBatchRows, 1, kMostBatches) * kBatchRows;
    for (uint64_t first = 0; first < rows; first += most) {
      pieces.push_back({column, first, std::min(most, rows - first)});
    }
  }
  std::ranges::stable_sort(pieces, {}, &Piece::first);
  return pieces;
}

}  // namespace

uint64_t estimateArrowBytes(const Program& program, Frame& frame) {
  const uint64_t rows = frame[program.result.rows];
  uint64_t bytes = program.result.heap ? frame[program.result.heap->used] : 0;
  for (const ResultColumn& column : program.result.columns) {
    const Facts& facts = column.facts;
    const bool plain = facts.type.isString() || facts.type == TypeId::Boolean;
    bytes += rows * (plain ? sizeof(int32_t) : arrowWidth(facts.type));
    if (column.lengths && worksInHostMemory(frame.device())) {
      const auto* const lengths = reinterpret_cast<const uint32_t*>(frame[*column.lengths]);
      bytes = std::accumulate(lengths, lengths + rows, bytes);
    }
    if (facts.isCoded()) {
      bytes += rows * (facts.dictionary->statistics().totalBytes / facts.dictionary->rows());
    }
  }
  return bytes;
}

Owned<ArrowArray> fetchColumn(const Program& program, const ResultColumn& column, Frame& frame) {
  const uint64_t rows = frame[program.result.rows];
  Owned<ArrowArray> array;
  const HostRows one{program.result.rows, {column}, program.result.heap};
  NarrowResult(one, frame).view(0, 0, rows, [&](const NarrowColumn& narrow) {
    array = narrow.widen(0, rows);
  });
  return array;
}

ResultSet fetchResult(const Program& program, Frame& frame, bool inFiles) {
  const uint64_t rows = frame[program.result.rows];
  const NarrowResult narrow(program.result, frame, true);
  const size_t columns = program.result.columns.size();
  const auto rowsOf = [rows](size_t batch) {
    return std::min(kBatchRows, rows - batch * kBatchRows);
  };

  std::optional<SegmentArena> files;
  const uint64_t bytes = estimateArrowBytes(program, frame);
  if (inFiles || bytes > hostBudgetOf(frame.device()).use().limit / 4 || hostLacks(bytes)) {
    files.emplace([](size_t bytes) { return HostArray::allocate(bytes, nullptr); });
  }
  std::vector<std::vector<Owned<ArrowArray>>> arrays((rows + kBatchRows - 1) / kBatchRows);
  for (auto& batch : arrays) batch.resize(columns);
  const std::vector<Piece> pieces = cutIntoPieces(narrow, columns, rows);
  const auto widen = [&](size_t task) {
    frame.stop().check();
    HostArray::dropPagesIfDue();
    const Piece& piece = pieces[task];
    narrow.view(piece.column, piece.first, piece.rows, [&](const NarrowColumn& column) {
      for (uint64_t row = 0; row < piece.rows; row += kBatchRows) {
        const size_t batch = (piece.first + row) / kBatchRows;
        arrays[batch][piece.column] = column.widen(row, rowsOf(batch), files ? &*files : nullptr);
      }
    });
  };
  if (rows * columns >= kParallelValues) {
    frame.device().threadPool().parallelFor(pieces.size(), widen);
  } else {
    for (size_t task = 0; task < pieces.size(); ++task) widen(task);
  }

  ResultSet result;
  for (const ResultColumn& column : program.result.columns) {
    result.fields.push_back({column.name, column.facts.type});
  }
  for (size_t batch = 0; batch < arrays.size(); ++batch) {
    result.batches.push_back(
        arrowBatch(static_cast<int64_t>(rowsOf(batch)), std::move(arrays[batch])));
  }
  return result;
}

}  // namespace kiln
