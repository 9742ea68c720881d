#include "QueryEngine/Codegen/Structures/BestRows.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

constexpr uint64_t kRoomForEachWanted = 16;

/// What the host keeps of one collection, in slots.
struct BestRows {
  struct BoundPart {
    Slot value;  ///< A word, or the address of a copy of a string.
    Slot length;
  };

  BestRows(ProgramBuilder& builder, uint64_t limit)
      : layout(builder, Layout::Order::Columns),
        limit(limit),
        rows(builder.addSlot()),
        capacity(builder.addSlot()),
        isBounded(builder.addSlot()),
        overflows(builder.addSlot()),
        samples(builder.addSlot()) {}

  void start(Frame& frame, uint64_t mostRows) const {
    if (frame[rows] >= limit) tighten(frame);
    if (frame[capacity] == 0) {
      // A GPU fills a buffer sooner than it runs a pipeline twice.
      const uint64_t bytes =
          std::min<uint64_t>((worksInHostMemory(frame.device()) ? 24 : 256) << 20,
                             frame.device().memoryUse().limit / 16);
      const uint64_t affordable =
          isForced(Forced::LowEstimates) ? 0 : bytes / (layout.rowBytes() + 1);
      frame[capacity] = std::min(std::max(affordable, kRoomForEachWanted * limit), mostRows + 1);
    }
    layout.allocate(frame, frame[capacity]);
  }

  /// Takes the bound from the rows of the attempt before.
  void tighten(Frame& frame) const {
    Queue& queue = frame.queue();
    const DeviceMemory order = sortRows(frame.device(), queue, sortColumnsIn(frame, keys),
                                        frame[rows], limit, frame.stop());
    uint32_t last = 0;
    queue.download(&last, order.address() + (limit - 1) * sizeof(last), sizeof(last));
    frame.stop().check();
    for (size_t i = 0; i < keys.size(); ++i) {
      uint64_t word = 0;
      queue.download(&word, frame[keys[i].values->address] + last * sizeof(word), sizeof(word));
      if (!keys[i].lengths) {
        frame[bound[i].value] = word;
        continue;
      }
      uint32_t length = 0;
      queue.download(&length, frame[keys[i].lengths->address] + last * sizeof(length),
                     sizeof(length));
      frame[bound[i].length] = length;
      frame.allocate(bound[i].value, length + 1);  // A computed string does not last.
      if (length > 0) queue.copy(frame[bound[i].value], word, length);
    }
    frame[isBounded] = 1;
  }

  bool finish(Frame& frame, uint64_t count) const {
    frame[rows] = std::min(count, frame[capacity]);
    if (std::exchange(frame[samples], 0) != 0) return false;
    if (count < frame[capacity]) return true;
    if (++frame[overflows] == 1) {
      frame[samples] = 2 * limit;
    } else {
      frame[capacity] *= 4;  // Many rows tie, or the best lie between the samples.
    }
    return false;
  }

  Layout layout;
  uint64_t limit;
  Slot rows;
  Slot capacity;
  Slot isBounded;
  Slot overflows;
  Slot samples;  ///< See `Pipeline::samples`.
  SortWords::Columns keys;
  std::vector<BoundPart> bound;  ///< For each of those.
};

void skipIfPastBound(PipelineBuilder& kernel, const BestRows& best, std::span<const Cell> words,
                     Label skip) {
  Emitter& emit = kernel.emitter();
  emit.block([&](Label within) {
    emit.jumpIf(kernel.argument(best.isBounded) == 0, within);
    auto word = words.begin();
    for (size_t i = 0; i < best.keys.size(); ++i) {
      const Value own = (word++)->value;
      const Value bound = kernel.argument(best.bound[i].value);
      if (!best.keys[i].lengths) {
        emit.jumpIf(lessUnsigned(bound, own), skip);
        emit.jumpIf(own != bound, within);
        continue;
      }
      const auto text = [&](const Value& address, const Value& length) {
        return SortKey{
            SqlValue::string(kernel.worker().devicePointer(address), length, INT32_MAX, false),
            best.keys[i].descending};
      };
      const SortKey ownText = text(own, (word++)->value);
      const SortKey boundText = text(bound, kernel.argument(best.bound[i].length, kI32));
      emit.jumpIf(sortsBefore(kernel, boundText, ownText.value), skip);
      emit.jumpIf(sortsBefore(kernel, ownText, boundText.value), within);
    }
  });
}

}  // namespace

bool gainsByCollectingBest(const Flow& flow, uint64_t limit) {
  constexpr uint64_t kFewRows = 1 << 18;
  return limit > 0 && limit < flow.maxRows / kRoomForEachWanted / 2 && limit < UINT32_MAX / 256 &&
         (flow.maxRows > kFewRows || isForced(Forced::LowEstimates));
}

RowsToSort collectBest(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept,
                       const std::vector<SortKey>& keys, uint64_t limit, double estimatedRows) {
  constexpr double kRowsWorthSamples = 1 << 22;
  ProgramBuilder& builder = kernel.builder();
  kernel.describe("collect the best rows");
  const auto best = std::make_shared<BestRows>(builder, limit);
  const auto columns = std::make_shared<RowLayout>(best->layout, row, kept);
  SortWords words(kernel, best->layout);
  words.addAll(keys);
  words.add({row.flow.position->read(kernel)});
  best->layout.seal();
  best->keys = words.columns();
  for (size_t i = 0; i < best->keys.size(); ++i) {
    best->bound.push_back({builder.addSlot(), builder.addSlot()});
  }

  const size_t counter = kernel.addCounter();
  kernel.countOutput();
  kernel.emitter().block([&](Label skip) {
    skipIfPastBound(kernel, *best, words.cells(), skip);
    Append append{.count = kernel.counterAddress(counter),
                  .capacity = kernel.argument(best->capacity),
                  .whenFull = [&kernel] { kernel.stopWith(ControlBlock::kSinkFull); }};
    for (const std::vector<Cell>& cells : {columns->encode(kernel), words.cells()}) {
      for (const Cell& cell : cells) {
        append.cells.push_back({kernel.writablePointer(cell.array->address), cell.value});
      }
    }
    kernel.worker().append(std::move(append));
  });

  Pipeline& pipeline = kernel.pipeline();
  pipeline.samples = best->samples;
  if (estimatedRows >= kRowsWorthSamples) builder.program().slots[best->samples.index] = 2 * limit;
  // First of all, while the strings of the attempt before are still there.
  pipeline.start.emplace(
      pipeline.start.begin(),
      [best, source = pipeline.rows, expands = row.flow.expands, maxRows = row.flow.maxRows](
          Frame& frame) { best->start(frame, expands ? maxRows : frame[source]); });
  pipeline.finish.emplace_back([best, counter](Frame& frame, Counters counters) {
    return best->finish(frame, counters[counter]);
  });
  return {{.name = "sorted rows",
           .rows = best->rows,
           .maxRows = row.flow.maxRows,
           .rowAt = [columns](PipelineBuilder&,
                              const Lazy& position) { return columns->rowAt(position); }},
          best->keys};
}

}  // namespace kiln
