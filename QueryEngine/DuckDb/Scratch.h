#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Storage/ForeignEvaluator.h"

namespace kiln {

/// A database of Kiln's own, in memory, out of reach of the user's names, settings and
/// transactions. It reads files and converts values. It is opened when first used. Thread-safe.
class Scratch final : public ForeignEvaluator {
 public:
  /// Gives a connection on which `selectLent`, with `kKey`, gives the rows.
  using Lender = std::function<std::shared_ptr<Connection>(std::shared_ptr<ColumnSource>)>;
  static constexpr const char* kKey = "inner";

  /// @param forEffects  The user's connection, which one expression at a time may then use.
  explicit Scratch(unsigned threads, Lender forEffects = nullptr)
      : threads_(threads), forEffects_(std::move(forEffects)) {}

  /// With cores to spare, opens it now on one of them, so that its first use need not wait.
  void openEarly();
  std::shared_ptr<Database> database();
  void setCalendar(const std::string& timeZone, const std::string& calendar);
  /// The host's, which delegated expressions may call.
  void setFunctions(UserFunctions functions);

  /// @param size  As DuckDB spells one; empty for its default.
  void limitMemory(const std::string& size);

  ColumnPtr evaluate(const Expr& expr, const Column& entries, const StopToken& stop) override;
  std::vector<ColumnPtr> evaluate(std::span<const ExprPtr> exprs, std::span<const Field> fields,
                                  std::vector<Owned<ArrowArray>> rows, bool groups,
                                  const StopToken& stop) override;

  /// Casts each column to VARCHAR, but spells as JSON those that `asJson` has a true for.
  ArrowRows toText(std::shared_ptr<ColumnSource> rows, const std::vector<bool>& asJson,
                   const StopToken& stop);

  /// A connection on which `selectLent`, with any key, gives `rows`.
  std::shared_ptr<Connection> lending(std::shared_ptr<ColumnSource> rows);

 private:
  unsigned threads_;
  Lender forEffects_;
  std::mutex effectsMutex_;
  std::mutex mutex_;
  std::shared_ptr<Database> database_;
  std::string wantedCalendar_;  ///< As a list of SET statements.
  std::string wantedLimit_;
  std::string applied_;
  UserFunctions functions_;
  std::future<void> opening_;  ///< Last, since its destructor waits. A failure recurs at first use.
};

}  // namespace kiln
