#include "QueryEngine/Execution/Results/DelegatedRows.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Execution/Results/NarrowResult.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Storage/EncodedColumn.h"

namespace kiln {
namespace {

/// Puts columns of the host into the arrays of a run. Thread-safe.
class ResultWriter {
 public:
  explicit ResultWriter(Frame& frame) : frame_(frame) {}

  void write(const Segment& from, const ResultColumn& to, uint64_t first) {
    fill<uint8_t>(from, to.nulls.value(), first, [&](uint64_t row) { return !from.isValid(row); });
    if (to.lengths) return writeStrings(from, to, first);
    if (to.facts.type.isFloating()) {
      return upload(frame_[to.values] + first * to.width, from.values.get(), from.rows * to.width);
    }
    const auto offset = [&](uint64_t row) {
      return from.isValid(row) ? static_cast<UInt128>(from.integerAt(row)) - to.base : 0;
    };
    if (to.width == sizeof(UInt128)) return fill<UInt128>(from, to.values, first, offset);
    visitWidth(to.width,
               [&]<typename Stored>(Stored) { fill<Stored>(from, to.values, first, offset); });
  }

  /// What the strings lie in.
  DeviceMemory text() const { return {text_, 0}; }

 private:
  void writeStrings(const Segment& from, const ResultColumn& to, uint64_t first) {
    const Segment& entries = from.dictionary ? *from.dictionary : from;
    const uint64_t start = entries.storedAt(0);
    const uint64_t bytes = entries.storedAt(entries.rows) - start;
    std::unique_lock lock(mutex_);
    const uint64_t address = text_->emplace_back(frame_.queue().allocate(bytes + 1)).address();
    lock.unlock();
    upload(address, static_cast<const char*>(entries.bytes.get()) + start, bytes);
    const auto entryOf = [&](uint64_t row) { return from.dictionary ? from.storedAt(row) : row; };
    fill<uint64_t>(from, to.values, first, [&](uint64_t row) {
      return from.isValid(row) ? address + entries.storedAt(entryOf(row)) - start : 0;
    });
    fill<uint32_t>(from, to.lengths.value(), first, [&](uint64_t row) {
      return from.isValid(row) ? entries.stringAt(entryOf(row)).size() : 0;
    });
  }

  template <typename Item, typename Value>
  void fill(const Segment& from, Slot array, uint64_t first, Value value) {
    const DeviceMemory staged = allocateHost(from.rows * sizeof(Item));
    auto* const items = static_cast<Item*>(staged.owner.get());
    for (uint64_t row = 0; row < from.rows; ++row) items[row] = static_cast<Item>(value(row));
    upload(frame_[array] + first * sizeof(Item), items, staged.bytes);
  }

  void upload(uint64_t to, const void* from, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    frame_.queue().upload(to, from, bytes);
  }

  Frame& frame_;
  std::mutex mutex_;
  const std::shared_ptr<std::vector<DeviceMemory>> text_ =
      std::make_shared<std::vector<DeviceMemory>>();
};

/// To the evaluator and back.
class Trip {
 public:
  Trip(const DelegatedRows& work, ForeignEvaluator& evaluator, Frame& frame)
      : work_(work),
        evaluator_(evaluator),
        frame_(frame),
        arguments_(work.arguments, frame),
        writer_(frame) {
    for (const ResultColumn& column : work.arguments.columns) {
      fields_.push_back({column.name, column.facts.type});
    }
  }

  void run() {
    // Each share is a query, which takes about a millisecond to begin.
    constexpr uint64_t kFewestRows = 1 << 12;
    constexpr uint64_t kMostRows = 1 << 18;
    const auto needsAllRows = [](const ExprPtr& expr) {
      return expr->isCall(kWindowFunction) || expr->isCall(kEffectFunction);
    };
    const uint64_t rows = frame_[work_.arguments.rows];
    if (work_.groups || std::ranges::any_of(work_.exprs, needsAllRows)) {
      const std::vector<ColumnPtr> values = evaluate(0, rows);
      allocate(values[0]->rows());
      write(values, 0);
    } else {
      allocate(rows);
      ThreadPool& threads = frame_.device().threadPool();
      const uint64_t share = std::clamp(rows / threads.threads() + 1, kFewestRows, kMostRows);
      threads.parallelFor((rows + share - 1) / share, [&](size_t i) {
        write(evaluate(i * share, std::min(rows, (i + 1) * share)), i * share);
      });
    }
    frame_.hold(work_.results.heap.value().address, writer_.text());
  }

 private:
  void allocate(uint64_t rows) {
    frame_[work_.results.rows] = rows;
    work_.allocate(frame_);
  }

  std::vector<ColumnPtr> evaluate(uint64_t begin, uint64_t end) const {
    constexpr uint64_t kBatchRows = 1 << 14;
    std::vector<Owned<ArrowArray>> batches((end - begin + kBatchRows - 1) / kBatchRows);
    frame_.device().threadPool().parallelFor(batches.size(), [&](size_t batch) {
      frame_.stop().check();
      const uint64_t first = begin + batch * kBatchRows;
      const uint64_t count = std::min(kBatchRows, end - first);
      std::vector<Owned<ArrowArray>> columns;
      for (size_t i = 0; i < fields_.size(); ++i) {
        arguments_.view(i, first, count, [&](const NarrowColumn& column) {
          columns.push_back(column.widen(0, count));
        });
      }
      batches[batch] = arrowBatch(static_cast<int64_t>(count), std::move(columns));
    });
    return evaluator_.evaluate(work_.exprs, fields_, std::move(batches), work_.groups,
                               frame_.stop());
  }

  void write(const std::vector<ColumnPtr>& values, uint64_t first) {
    for (size_t i = 0; i < values.size() && values[i]->rows() > 0; ++i) {
      writer_.write(dynamic_cast<const EncodedColumn&>(*values[i]).whole(),
                    work_.results.columns[i], first);
    }
  }

  const DelegatedRows& work_;
  ForeignEvaluator& evaluator_;
  Frame& frame_;
  const NarrowResult arguments_;
  std::vector<Field> fields_;
  ResultWriter writer_;
};

}  // namespace

void evaluateRows(const DelegatedRows& work, ForeignEvaluator& evaluator, Frame& frame) {
  Trip(work, evaluator, frame).run();
}

}  // namespace kiln
