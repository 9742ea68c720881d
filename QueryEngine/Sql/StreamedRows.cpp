#include "QueryEngine/Sql/StreamedRows.h"

#include <deque>
#include <future>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Engine/SideThreads.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/OnePassSource.h"
#include "QueryEngine/Storage/BatchSpool.h"
#include "Shared/ForkGuard.h"

namespace kiln {
namespace {

class StreamedRows final : public MoreRows {
 public:
  /// What computes the rows, one step ahead of their reader. It goes as soon as they have ended.
  class Work {
   public:
    Work(MoreBatches more, StreamContext context)
        : more_(std::move(more)), context_(std::move(context)) {}
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work() {
      if (ahead_.valid() && context_.endsWithRows) context_.call->stop.request();
      if (ahead_.valid()) ahead_.wait();
      more_ = nullptr;
      context_.call = nullptr;
      for (auto& owner : context_.owners) owner = nullptr;
    }

    Batches next() {
      context_.call->stop.check();
      if (!ahead_.valid()) start();
      ahead_.get();
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      Batches batches = std::exchange(batches_, {});
      if (!batches.empty()) start();
      return batches;
    }

   private:
    void start() {
      const auto done = std::make_shared<std::promise<void>>();
      std::future<void> future = done->get_future();
      const auto compute = [this] {
        try {
          batches_ = more_();
        } catch (...) {
          failure_ = std::current_exception();
        }
      };
      runOnSideThread(compute, [done] { done->set_value(); });
      ahead_ = std::move(future);
    }

    MoreBatches more_;
    StreamContext context_;
    std::future<void> ahead_;
    Batches batches_;
    std::exception_ptr failure_;
  };

  StreamedRows(std::shared_ptr<const Owned<ArrowSchema>> schema, std::unique_ptr<Work> work,
               uint64_t rowsSoFar, std::optional<uint64_t> totalRows)
      : schema_(std::move(schema)), work_(std::move(work)), rows_(rowsSoFar), total_(totalRows) {}
  ~StreamedRows() override {
    if (isForkedChild()) std::ignore = work_.release();
  }

  Owned<ArrowArray> next() override {
    const std::scoped_lock lock(mutex_);
    if (ready_.empty()) compute(nullptr);
    if (ready_.empty()) return {};
    Owned<ArrowArray> batch = std::move(ready_.front());
    ready_.pop_front();
    return batch;
  }

  void computeAll() override {
    const std::scoped_lock lock(mutex_);
    BatchSpool spool;
    do compute(&spool);
    while (work_);
  }

  uint64_t totalRows() override {
    if (total_) return *total_;
    computeAll();
    return rows_;
  }

 private:
  void compute(BatchSpool* spool) {
    if (failure_) std::rethrow_exception(failure_);
    if (!work_) return;
    checkNotForked();
    try {
      Batches batches = work_->next();
      if (batches.empty()) work_ = nullptr;
      for (Owned<ArrowArray>& batch : batches) {
        rows_ += batch->length;
        ready_.push_back(spool != nullptr ? spool->keep(**schema_, std::move(batch))
                                          : std::move(batch));
      }
      return;
    } catch (const std::bad_alloc&) {
      failure_ = std::make_exception_ptr(OutOfMemoryError("Out of memory on the host"));
    } catch (...) {
      failure_ = std::current_exception();
    }
    work_ = nullptr;
    std::rethrow_exception(failure_);
  }

  const std::shared_ptr<const Owned<ArrowSchema>> schema_;
  std::mutex mutex_;
  std::unique_ptr<Work> work_;
  std::deque<Owned<ArrowArray>> ready_;
  uint64_t rows_;
  const std::optional<uint64_t> total_;
  std::exception_ptr failure_;
};

}  // namespace

void streamRest(Result& result, MoreBatches more, std::optional<uint64_t> totalRows,
                StreamContext context) {
  if (!more) return;
  auto work = std::make_unique<StreamedRows::Work>(std::move(more), std::move(context));
  const auto schema = std::make_shared<const Owned<ArrowSchema>>(std::move(result.schema));
  result.schema = borrow(**schema, schema);
  uint64_t rows = 0;
  for (const Owned<ArrowArray>& batch : result.batches) rows += batch->length;
  result.more = std::make_shared<StreamedRows>(schema, std::move(work), rows, totalRows);
}

std::shared_ptr<ColumnSource> takeRows(Result& result) {
  if (result.gpu >= 0) throw InputError("The rows are on a GPU; run the query without onDevice");
  std::vector<Field> fields = arrowFields(*result.schema);
  for (size_t i = 0; i < std::min(fields.size(), result.typeNames.size()); ++i) {
    // Arrow's schema does not tell these.
    const std::string& name = result.typeNames[i];
    if (name == "TIME_NS") fields[i].type = Type::other(name);
    if (name.starts_with("ENUM(") && name.ends_with(')'))
      fields[i].type = findType(name).value_or(fields[i].type);
  }
  if (!result.more) {
    return std::make_shared<ArrowSource>(std::move(result.schema), std::move(result.batches),
                                         std::move(fields));
  }
  const auto first = std::make_shared<Owned<ArrowArrayStream>>(
      batchStream(std::move(result.schema), std::move(result.batches)));
  const auto next = [first, more = std::move(result.more), columns = fields.size()] {
    Owned<ArrowArray> batch = nextBatch(*first->get(), columns);
    return batch ? std::move(batch) : more->next();
  };
  return std::make_shared<OnePassSource>(
      "result", functionStream([first] { return schemaOf(*first->get()); }, next),
      std::move(fields));
}

}  // namespace kiln
