#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "QueryEngine/Plan/Plan.h"

namespace kiln::optimizer {

/// A set of columns, as bits.
class ColumnSet {
 public:
  ColumnSet() = default;
  ColumnSet(std::initializer_list<ColumnId> columns) {
    for (const ColumnId column : columns) add(column);
  }
  explicit ColumnSet(const std::vector<ColumnId>& columns) {
    for (const ColumnId column : columns) add(column);
  }

  void add(ColumnId column) {
    if (column / 64 >= words_.size()) words_.resize(column / 64 + 1);
    words_[column / 64] |= uint64_t{1} << (column % 64);
  }
  void add(const ColumnSet& other) {
    if (other.words_.size() > words_.size()) words_.resize(other.words_.size());
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }
  /// Adds the columns that `expr` refers to.
  void add(const Expr& expr) {
    forEachColumn(expr, [&](ColumnId column) { add(column); });
  }
  void remove(ColumnId column) {
    if (column / 64 < words_.size()) words_[column / 64] &= ~(uint64_t{1} << (column % 64));
  }
  void keepOnly(const ColumnSet& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] &= other.word(i);
  }

  bool contains(ColumnId column) const { return ((word(column / 64) >> (column % 64)) & 1) != 0; }
  bool contains(const ColumnSet& other) const {
    for (size_t i = 0; i < other.words_.size(); ++i) {
      if ((other.words_[i] & ~word(i)) != 0) return false;
    }
    return true;
  }
  /// Whether it has every column that `expr` refers to.
  bool covers(const Expr& expr) const {
    if (expr.isColumn()) return contains(expr.column);
    return std::ranges::all_of(expr.args, [&](const ExprPtr& arg) { return covers(*arg); });
  }
  bool intersects(const ColumnSet& other) const {
    for (size_t i = 0; i < other.words_.size(); ++i) {
      if ((other.words_[i] & word(i)) != 0) return true;
    }
    return false;
  }
  bool empty() const { return !intersects(*this); }

  /// Ascending.
  std::vector<ColumnId> list() const {
    std::vector<ColumnId> columns;
    for (size_t i = 0; i < words_.size(); ++i) {
      for (uint64_t bits = words_[i]; bits != 0; bits &= bits - 1) {
        columns.push_back(static_cast<ColumnId>(64 * i + std::countr_zero(bits)));
      }
    }
    return columns;
  }

 private:
  uint64_t word(size_t i) const { return i < words_.size() ? words_[i] : 0; }

  std::vector<uint64_t> words_;
};

inline ColumnSet columnsOf(const Expr& expr) {
  ColumnSet columns;
  columns.add(expr);
  return columns;
}

/// Every column that the node can yield.
inline ColumnSet columnsOf(const Node& node) { return ColumnSet(availableColumns(node)); }

}  // namespace kiln::optimizer
