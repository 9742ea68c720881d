#include "QueryEngine/Codegen/Structures/RowBuffer.h"

#include <algorithm>

namespace kiln {
namespace {

/// Room costs no time until it is written, so a buffer starts well above its estimate.
uint64_t firstCapacity(const Frame& frame, double estimatedRows, size_t rowBytes) {
  const auto limit = static_cast<double>(frame.device().memoryUse().limit);
  const double bytesPerRow = static_cast<double>(std::max<size_t>(rowBytes, 1));
  const double generous = std::min(256e6, limit / 128) / bytesPerRow;
  const double expected = std::min(2 * estimatedRows, limit / 8 / bytesPerRow);
  return static_cast<uint64_t>(std::max({generous, expected, 1024.0}));
}

}  // namespace

RowBuffer::RowBuffer(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept)
    : flow_(row.flow),
      rows_(kernel.builder().addSlot()),
      layout_(std::make_shared<Layout>(kernel.builder(), Layout::Order::Columns)),
      columns_(*layout_, row, kept) {}

void RowBuffer::append(PipelineBuilder& kernel, double estimatedRows,
                       FunctionRef<std::vector<Cell>()> extra, std::optional<Quota> quota) {
  layout_->seal();
  std::vector<Cell> cells = columns_.encode(kernel);
  for (Cell& cell : extra()) cells.push_back(std::move(cell));
  kernel.countOutput();
  if (flow_.complete) {
    storeInPlace(kernel, cells, quota ? quota->rows : UINT64_MAX);
  } else {
    storeAtEnd(kernel, cells, estimatedRows, quota);
  }
}

void RowBuffer::storeInPlace(PipelineBuilder& kernel, const std::vector<Cell>& cells,
                             uint64_t wanted) {
  const Slot first = kernel.builder().addSlot();
  const Value position = flow_.position->read(kernel).bits;
  storeCells(kernel, cells, position - kernel.argument(first, position.type()));
  const Slot source = kernel.pipeline().rows;
  if (wanted != UINT64_MAX) kernel.pipeline().rows = rows_;
  // First of all, since others size themselves by the pipeline's rows.
  auto& start = kernel.pipeline().start;
  start.emplace(start.begin(),
                [layout = layout_, rows = rows_, source, first, wanted](Frame& frame) {
                  frame[first] = frame.range ? frame.range->begin : 0;
                  frame[rows] = std::min(frame.rowsTaken(source), wanted);
                  layout->allocate(frame, frame[rows]);
                });
}

void RowBuffer::storeAtEnd(PipelineBuilder& kernel, const std::vector<Cell>& cells,
                           double estimatedRows, std::optional<Quota> quota) {
  const size_t counter = kernel.addCounter();
  const Slot capacity = kernel.builder().addSlot();
  // Any rows will do, so whatever comes after the quota can be dropped.
  const uint64_t enough = quota && !quota->theFirst ? quota->rows : UINT64_MAX;

  Append append{.count = kernel.counterAddress(counter), .capacity = kernel.argument(capacity)};
  for (const Cell& cell : cells) {
    append.cells.push_back({kernel.writablePointer(cell.array->address), cell.value});
  }
  if (enough != UINT64_MAX) {
    append.whenFull = [&kernel, capacity, enough] {
      kernel.emitter().ifThen(kernel.argument(capacity) >= kernel.argument(kI64, enough),
                              [&] { kernel.stopWith(ControlBlock::kSinkFull); });
    };
  }
  kernel.worker().append(std::move(append));

  Pipeline& pipeline = kernel.pipeline();
  pipeline.start.emplace_back([layout = layout_, capacity, estimatedRows, enough,
                               source = pipeline.rows, expands = flow_.expands,
                               maxRows = flow_.maxRows](Frame& frame) {
    if (frame[capacity] == 0) {
      frame[capacity] = std::min({firstCapacity(frame, estimatedRows, layout->rowBytes()), enough,
                                  expands ? maxRows : frame.rowsTaken(source),
                                  frame.range ? frame.range->mostRows : UINT64_MAX});
    }
    layout->allocate(frame, frame[capacity]);
  });
  pipeline.finish.emplace_back(
      [rows = rows_, capacity, counter, enough](Frame& frame, Counters counters) {
        frame[rows] = std::min(counters[counter], enough);
        if (frame[rows] <= frame[capacity]) return true;
        if (frame.range && frame[rows] > frame.range->mostRows) frame.range->tooMany = frame[rows];
        frame[capacity] = frame[rows];
        return false;
      });
  if (quota) {
    pipeline.satisfied = [counter, wanted = quota->rows](Counters counters) {
      return counters[counter] >= wanted;
    };
  }
}

RowSet RowBuffer::rowSet(std::string name) const {
  const auto columns = std::make_shared<RowLayout>(columns_);
  return {.name = std::move(name),
          .rows = rows_,
          .maxRows = flow_.maxRows,
          .rowAt = [columns](PipelineBuilder&,
                             const Lazy& position) { return columns->rowAt(position); },
          .stored = [columns](ColumnId column) { return columns->copyOf(column); }};
}

}  // namespace kiln
