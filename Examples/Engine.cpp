// A small engine of pull-based operators that hands one part of its plan to Kiln:
//
//     KilnJoinAggregate <- DropFraud <- SalesLog
//
// Kiln reads the engine's batches as a one-pass stream, joins them with a resident table and
// aggregates them. The engine's own operator for that checks the answer.

#include <kiln/Runtime.h>

#include <cerrno>
#include <iostream>
#include <map>
#include <optional>

#include "ArrowColumns.h"

namespace {

struct Sales {
  std::vector<int32_t> store;
  std::vector<int64_t> cents;

  example::Batch toArrow() const {
    return example::Batch().add("store", store).add("cents", cents);
  }
};

struct Stores {
  std::vector<int32_t> id{0, 1, 2, 3, 4};
  std::vector<std::string> region{"north", "south", "north", "west", "south"};
};

using Revenue = std::map<std::string, int64_t>;

class Operator {
 public:
  virtual ~Operator() = default;
  virtual std::optional<Sales> next() = 0;
};

class SalesLog final : public Operator {
 public:
  std::optional<Sales> next() override {
    if (row_ >= 1'000'000) return std::nullopt;
    Sales sales;
    for (const int64_t end = row_ + 10'000; row_ < end; ++row_) {
      sales.store.push_back(static_cast<int32_t>(row_ % 6));  // Store 5 does not exist.
      sales.cents.push_back(row_ * 7919 % 20'000);
    }
    return sales;
  }

 private:
  int64_t row_ = 0;
};

/// Stands for logic that only this engine has.
class DropFraud final : public Operator {
 public:
  explicit DropFraud(std::unique_ptr<Operator> input) : input_(std::move(input)) {}

  std::optional<Sales> next() override {
    const std::optional<Sales> all = input_->next();
    if (!all) return std::nullopt;
    Sales kept;
    for (size_t row = 0; row < all->cents.size(); ++row) {
      if (all->cents[row] % 1000 == 999) continue;
      kept.store.push_back(all->store[row]);
      kept.cents.push_back(all->cents[row]);
    }
    return kept;
  }

 private:
  std::unique_ptr<Operator> input_;
};

Revenue ownJoinAggregate(Operator& input, const Stores& stores, int64_t leastCents) {
  std::map<int32_t, std::string> regions;
  for (size_t i = 0; i < stores.id.size(); ++i) regions[stores.id[i]] = stores.region[i];
  Revenue revenue;
  while (const std::optional<Sales> sales = input.next()) {
    for (size_t row = 0; row < sales->cents.size(); ++row) {
      const auto region = regions.find(sales->store[row]);
      if (region == regions.end() || sales->cents[row] < leastCents) continue;
      revenue[region->second] += sales->cents[row];
    }
  }
  return revenue;
}

/// An operator's batches as an Arrow stream. No exception may cross its C interface.
kiln::Owned<ArrowArrayStream> streamOf(Operator& input) {
  ArrowArrayStream stream{.get_schema =
                              [](ArrowArrayStream*, ArrowSchema* out) {
                                *out = Sales().toArrow().schema().release();
                                return 0;
                              },
                          .get_next =
                              [](ArrowArrayStream* self, ArrowArray* out) {
                                try {
                                  const std::optional<Sales> sales =
                                      static_cast<Operator*>(self->private_data)->next();
                                  *out = sales ? sales->toArrow().array().release() : ArrowArray{};
                                  return 0;
                                } catch (const std::exception&) {
                                  return EIO;
                                }
                              },
                          .get_last_error = [](ArrowArrayStream*) { return "An operator failed"; },
                          .release = [](ArrowArrayStream* self) { self->release = nullptr; },
                          .private_data = &input};
  return kiln::Owned<ArrowArrayStream>(&stream);
}

class KilnJoinAggregate {
 public:
  static kiln::QueryPlan plan(const kiln::Runtime& runtime) {
    using namespace kiln::dsl;
    return kiln::QueryPlan::scan("sales", {{"store", "INTEGER"}, {"cents", "BIGINT"}})
        .filter(col("cents") >= param(0, "BIGINT"))
        .join(runtime.scan("stores"), col("store") == col("stores.id"))
        .groupBy({col("region")}, {sum(col("cents")).cast("BIGINT").as("revenue")});
  }

  explicit KilnJoinAggregate(const kiln::Runtime& runtime)
      : prepared_(runtime.prepare(plan(runtime))) {}

  Revenue run(Operator& input, int64_t leastCents) const {
    kiln::RunOptions options{.parameters = {leastCents}};
    options.streams.emplace("sales", streamOf(input));
    const kiln::RunResult result = prepared_.run(std::move(options));

    const auto regions = example::column<std::string>(result, 0);
    const auto totals = example::column<int64_t>(result, 1);
    Revenue revenue;
    for (size_t row = 0; row < regions.size(); ++row) revenue[regions[row]] = totals[row];
    return revenue;
  }

 private:
  kiln::PreparedPlan prepared_;
};

}  // namespace

int main() try {
  const Stores stores;
  const kiln::Runtime runtime;
  runtime.registerTable("stores",
                        example::Batch().add("id", stores.id).add("region", stores.region));
  if (const auto why = runtime.whyUnsupported(KilnJoinAggregate::plan(runtime))) {
    std::cerr << "Kiln cannot take this plan: " << *why << '\n';
    return 1;
  }
  const KilnJoinAggregate offloaded(runtime);

  for (const int64_t leastCents : {0, 15'000}) {
    DropFraud forKiln(std::make_unique<SalesLog>());
    const Revenue revenue = offloaded.run(forKiln, leastCents);
    std::cout << "Sales from " << leastCents << " cents, on " << runtime.device().label() << ":\n";
    for (const auto& [region, cents] : revenue)
      std::cout << "  " << region << '\t' << cents << '\n';

    DropFraud forCheck(std::make_unique<SalesLog>());
    if (revenue != ownJoinAggregate(forCheck, stores, leastCents)) {
      std::cerr << "The engine's own operator disagrees\n";
      return 1;
    }
  }
  return 0;
} catch (const kiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
