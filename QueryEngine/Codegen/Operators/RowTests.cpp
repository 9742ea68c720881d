#include "QueryEngine/Codegen/Operators/RowTests.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "QueryEngine/Plan/Functions.h"

namespace kiln {
namespace {

/// More comparisons than this are cheaper row by row, where a row can fail early.
constexpr int kMaxComparisons = 32;
constexpr size_t kMaxInList = 8;

/// The outcomes for which a comparison holds.
struct Comparison {
  bool less;
  bool equal;
  bool greater;

  Comparison negated() const { return {!less, !equal, !greater}; }
  Comparison mirrored() const { return {greater, equal, less}; }
};

std::optional<Comparison> comparisonOf(const Expr& expr) {
  if (!isComparison(expr)) return std::nullopt;
  const auto has = [&](char c) { return expr.function.find(c) != std::string::npos; };
  return Comparison{has('<'), has('='), has('>')};
}

Bool compare(Comparison comparison, const Value& a, const Value& b) {
  if (comparison.less == comparison.greater) return comparison.equal ? a == b : a != b;
  // Written through < and <=, so that a NaN `a` is the greater.
  const bool strict = comparison.less != comparison.equal;
  if (comparison.less) return strict ? a < b : a <= b;
  return comparison.equal ? !(a < b) : !(a <= b);
}

/// A condition on stored values. Where a column is NULL its outcome is arbitrary, which can only
/// add rows: no NOT stands above an atom.
struct Predicate {
  enum class Kind : uint8_t { All, Any, Within, Outside, FloatCompare, ColumnCompare };
  Kind kind;
  std::vector<Predicate> parts;
  StoredPtr column;
  StoredPtr other;
  Range range;  ///< Of stored values; empty if min > max.
  Comparison comparison{};
  double number = 0;
  bool exact = true;

  int comparisons() const {
    int count = column ? 1 : 0;
    for (const Predicate& part : parts) count += part.comparisons();
    return count;
  }
};

/// The first stored value that is not below `value`, or with `after`, that is above it.
Int128 storedBound(const StoredColumn& column, const Scalar& value, bool after) {
  const Range& range = column.facts.range;
  Int128 low = (range.min - column.base) / column.step;
  Int128 high = (range.max - column.base) / column.step + 1;
  while (low < high) {
    const Int128 middle = low + (high - low) / 2;
    const Int128 number = column.base + column.step * middle;
    const Scalar decoded = column.facts.isCoded()
                               ? column.facts.dictionary->at(static_cast<uint64_t>(number))
                               : Scalar(number);
    if (after ? decoded <= value : decoded < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

class Analysis {
 public:
  explicit Analysis(const RowSet& set) : set_(set) {}

  std::optional<Predicate> of(const Expr& expr, bool negated) const {
    if (expr.isCall("not")) return of(*expr.args[0], !negated);
    if (expr.isCall("and") || expr.isCall("or")) {
      return connect(expr.isCall("and") != negated, expr.args,
                     [&](const Expr& arg) { return of(arg, negated); });
    }
    if (expr.isCall("is_null") && !negated) return ofNull(*expr.args[0]);
    const auto wanted = [negated](Comparison c) { return negated ? c.negated() : c; };
    const Comparison equals = wanted({false, true, false});
    if (expr.isColumn()) return ofComparison(equals, expr, *literal(Int128{1}, expr.type));
    if (expr.isCall("in") && expr.args.size() <= kMaxInList + 1) {
      return connect(negated, std::span(expr.args).subspan(1),
                     [&](const Expr& arg) { return ofComparison(equals, *expr.args[0], arg); });
    }
    const std::optional<Comparison> comparison = comparisonOf(expr);
    if (!comparison) return std::nullopt;
    return ofComparison(wanted(*comparison), *expr.args[0], *expr.args[1]);
  }

  /// Adds to a conjunction, in which two ranges of one column become one.
  static void conjoin(Predicate& all, Predicate part) {
    all.exact = all.exact && part.exact;
    for (Predicate& earlier : all.parts) {
      if (earlier.kind == Predicate::Kind::Within && part.kind == earlier.kind &&
          earlier.column == part.column) {
        earlier.range = {std::max(earlier.range.min, part.range.min),
                         std::min(earlier.range.max, part.range.max)};
        return;
      }
    }
    all.parts.push_back(std::move(part));
  }

 private:
  static std::optional<Predicate> connect(
      bool all, std::span<const ExprPtr> args,
      FunctionRef<std::optional<Predicate>(const Expr&)> analyze) {
    Predicate result{.kind = all ? Predicate::Kind::All : Predicate::Kind::Any};
    for (const ExprPtr& arg : args) {
      std::optional<Predicate> part = analyze(*arg);
      if (!part && !all) return std::nullopt;
      result.exact = result.exact && part && part->exact;
      if (part && all) {
        conjoin(result, std::move(*part));
      } else if (part) {
        result.parts.push_back(std::move(*part));
      }
    }
    return result.parts.empty() ? std::nullopt : std::optional(std::move(result));
  }

  StoredPtr storedOf(const Expr& expr) const {
    if (!expr.isColumn() || expr.type == TypeId::Interval) return nullptr;
    const StoredPtr column = set_.stored(expr.column);
    const bool suits = column && !column->facts.isPlainString() &&
                       column->values->type.bits <= 64 && column->facts.irType() != kI128;
    return suits ? column : nullptr;
  }

  /// Beneath a NULL lies 0.
  std::optional<Predicate> ofNull(const Expr& expr) const {
    const StoredPtr column = storedOf(expr);
    if (!column || !column->holdsIntegers()) return std::nullopt;
    return Predicate{
        .kind = Predicate::Kind::Within, .column = column, .range = {0, 0}, .exact = false};
  }

  std::optional<Predicate> ofComparison(Comparison comparison, const Expr& a, const Expr& b) const {
    if (a.isLiteral() && b.isColumn()) return ofComparison(comparison.mirrored(), b, a);
    const StoredPtr column = storedOf(a);
    if (!column) return std::nullopt;
    Predicate atom{.column = column, .comparison = comparison, .exact = !column->facts.nullable};

    if (const StoredPtr other = storedOf(b)) {
      if (!column->holdsIntegers() || column->facts.dictionary != other->facts.dictionary) {
        return std::nullopt;
      }
      atom.kind = Predicate::Kind::ColumnCompare;
      atom.other = other;
      atom.exact = atom.exact && !other->facts.nullable;
      return atom;
    }
    if (!b.isLiteral() || isNull(b.value)) return std::nullopt;
    if (const auto* number = std::get_if<double>(&b.value)) {
      atom.kind = Predicate::Kind::FloatCompare;
      atom.number = *number;
      return std::isnan(*number) ? std::nullopt : std::optional(atom);
    }

    const Int128 firstEqual = storedBound(*column, b.value, false);
    const Int128 firstGreater = storedBound(*column, b.value, true);
    const bool outside = comparison.less && comparison.greater;
    const Comparison within = outside ? comparison.negated() : comparison;
    atom.kind = outside ? Predicate::Kind::Outside : Predicate::Kind::Within;
    atom.range = {0, (column->facts.range.max - column->base) / column->step};
    if (!within.less) atom.range.min = within.equal ? firstEqual : firstGreater;
    if (!within.greater) atom.range.max = (within.equal ? firstGreater : firstEqual) - 1;
    return atom;
  }

  const RowSet& set_;
};

using Lanes = std::function<Bool(std::span<const Value>)>;

/// Turns a predicate into code, and collects the columns that it reads.
class Lowering {
 public:
  explicit Lowering(PipelineBuilder& kernel) : kernel_(kernel) {}

  RowTest test(const Predicate& predicate) {
    Lanes passes = lower(predicate);
    return {.inputs = std::move(inputs_),
            .lanewise = true,
            .passes = [passes = std::move(passes)](std::span<const Value> stored, const Bool&) {
              return passes(stored);
            }};
  }

 private:
  size_t input(const StoredPtr& column) {
    const auto [entry, isNew] = positions_.emplace(column.get(), inputs_.size());
    if (isNew) inputs_.push_back(column->values->testInput(kernel_));
    return entry->second;
  }

  Lanes lower(const Predicate& predicate) {
    switch (predicate.kind) {
      case Predicate::Kind::All:
      case Predicate::Kind::Any:
        return lowerConnective(predicate);
      case Predicate::Kind::Within:
      case Predicate::Kind::Outside:
        return lowerRange(predicate);
      case Predicate::Kind::FloatCompare:
        return lowerFloat(predicate);
      default:
        return lowerColumns(predicate);
    }
  }

  Lanes lowerConnective(const Predicate& predicate) {
    std::vector<Lanes> parts;
    parts.reserve(predicate.parts.size());
    for (const Predicate& part : predicate.parts) parts.push_back(lower(part));
    return [parts = std::move(parts),
            all = predicate.kind == Predicate::Kind::All](std::span<const Value> stored) {
      Bool result = parts[0](stored);
      for (size_t i = 1; i < parts.size(); ++i) {
        result = all ? result & parts[i](stored) : result | parts[i](stored);
      }
      return result;
    };
  }

  Lanes lowerRange(const Predicate& predicate) {
    const bool outside = predicate.kind == Predicate::Kind::Outside;
    if (predicate.range.min > predicate.range.max) {
      return [outside, &emit = kernel_.emitter()](auto) { return emit.boolean(outside); };
    }
    // A vector does best at the stored width, a single value at 32 bits or more.
    const IrType narrow = predicate.column->values->type;
    const IrType wide = narrow.bits < 32 ? kI32 : narrow;
    return [i = input(predicate.column), outside, narrow, wide,
            min = kernel_.argument(wide, predicate.range.min),
            span = kernel_.argument(wide, predicate.range.max - predicate.range.min)](
               std::span<const Value> stored) {
      const IrType type = stored[i].type().lanes > 1 ? narrow : wide;
      const Bool inside =
          lessEqualUnsigned(stored[i].toUnsigned(type) - min.to(type), span.to(type));
      return outside ? !inside : inside;
    };
  }

  Lanes lowerFloat(const Predicate& predicate) {
    const Value number = kernel_.argument(kF64, std::bit_cast<uint64_t>(predicate.number))
                             .to(predicate.column->values->type);
    return [i = input(predicate.column), comparison = predicate.comparison, number](
               std::span<const Value> stored) { return compare(comparison, stored[i], number); };
  }

  Lanes lowerColumns(const Predicate& predicate) {
    const IrType type =
        narrowestInteger(predicate.column->facts.range.unite(predicate.other->facts.range));
    return [&kernel = kernel_, i = input(predicate.column), j = input(predicate.other), predicate,
            type](std::span<const Value> stored) {
      return compare(predicate.comparison, predicate.column->widen(kernel, stored[i], type),
                     predicate.other->widen(kernel, stored[j], type));
    };
  }

  PipelineBuilder& kernel_;
  std::map<const StoredColumn*, size_t> positions_;
  std::vector<RowArray> inputs_;
};

}  // namespace

Prefilter makePrefilter(PipelineBuilder& kernel, const RowSet& set,
                        std::span<const ExprPtr> conditions) {
  std::vector<ExprPtr> conjuncts;
  for (const ExprPtr& condition : conditions) splitConjunction(condition, conjuncts);
  if (!set.stored) return {.remaining = std::move(conjuncts)};

  Prefilter prefilter;
  // All parts are tested at once. The conditions' own order follows their literals, so keeping it
  // would make another kernel of the same query with other constants.
  std::multimap<std::pair<std::vector<ColumnId>, std::string>, Predicate> parts;
  int comparisons = 0;
  for (const ExprPtr& condition : conjuncts) {
    std::optional<Predicate> part = Analysis(set).of(*condition, false);
    if (part && comparisons + part->comparisons() > kMaxComparisons) part.reset();
    (part && part->exact ? prefilter.absorbed : prefilter.remaining).push_back(condition);
    if (!part) continue;
    comparisons += part->comparisons();
    std::vector<ColumnId> columns;
    forEachColumn(*condition, [&](ColumnId column) { columns.push_back(column); });
    parts.emplace(std::pair(std::move(columns), condition->function), std::move(*part));
  }
  Predicate all{.kind = Predicate::Kind::All};
  for (auto& [order, part] : parts) Analysis::conjoin(all, std::move(part));
  if (!all.parts.empty()) prefilter.test = Lowering(kernel).test(all);
  return prefilter;
}

}  // namespace kiln
