#pragma once

#include <unordered_map>
#include <unordered_set>

#include "QueryEngine/Extension/Log.h"
#include "QueryEngine/Extension/Shared.h"
#include "QueryEngine/Extension/SqlWriter.h"

namespace kiln::extension {

/// Finds the largest subtrees of one bound plan that Kiln runs faster, runs them, and puts their
/// rows in their place. So whatever Kiln fails at is still there for the host, and its errors are
/// the only ones that a user sees.
class Subtrees {
 public:
  Subtrees(Binder& binder, Shared& shared, Log& log, Writes::Time began, bool onlyExplains);

  /// A statement that Kiln ran whole.
  struct Whole {
    Translation translation;
    std::string work;
  };
  std::optional<Whole> take(unique_ptr<LogicalOperator>& plan);

 private:
  /// What a subtree does, as far as its shape tells.
  struct Shape {
    idx_t rows = 0;  ///< That its scans read.
    size_t joins = 0;
    size_t groupings = 0;
    size_t windows = 0;
    size_t sorts = 0;
    bool readsAll = false;   ///< It cannot give its first row early, or nothing stops it there.
    bool isReduced = false;  ///< Its rows come out of a grouping or a LIMIT.
    bool usesIndex = false;

    std::string describe() const;
  };

  const Shape& survey(LogicalOperator& op);
  bool looksUpByIndex(const LogicalOperator& filter) const;
  /// Why the host is quicker, if it is.
  std::string whyNotWorth(const Shape& shape, bool isWhole) const;
  void visit(unique_ptr<LogicalOperator>& op, bool isWhole);
  /// Whether no part of `op` is worth another try.
  bool tryToTake(unique_ptr<LogicalOperator>& op);
  void replace(unique_ptr<LogicalOperator>& op, Answer answer);

  Binder& binder_;
  ClientContext& context_;
  Shared& shared_;
  Log& log_;
  Writes::Time began_;
  bool onlyExplains_;
  bool takesAll_;
  idx_t leastRows_;

  unique_ptr<LogicalOperator>* plan_ = nullptr;
  std::optional<Whole> whole_;
  std::unordered_map<const LogicalOperator*, Shape> shapes_;
  std::unordered_set<const LogicalOperator*> declined_;
  std::map<idx_t, Shape> cteShapes_;
  CteDefinitions ctes_;
  std::vector<unique_ptr<LogicalOperator>> replaced_;
  column_binding_set_t indexedColumns_;
};

}  // namespace kiln::extension
