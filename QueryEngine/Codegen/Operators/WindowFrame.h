#pragma once

#include "QueryEngine/Codegen/Operators/WindowRows.h"

namespace kiln {

/// Finds the rows of each row's frame.
class WindowFrame {
 public:
  /// Adds the kernels that it needs to `rows`, which must outlive it.
  WindowFrame(WindowRows& rows, Window::Extent extent);

  /// Whether each frame is one span that begins with its partition.
  bool isPrefix() const;

  /// Whether each has so few rows that a tree would not fold them sooner.
  bool isShort() const { return hasAtMost(16); }
  bool hasAtMost(uint64_t rows) const;

  /// In order. There are several if the frame excludes rows. None ends before it begins.
  std::vector<RowSpan> spansAt(const WindowCursor& cursor) const;

 private:
  Value edge(const WindowCursor& cursor, const Window::Bound& bound, bool isEnd) const;
  Value countedEdge(const WindowCursor& cursor, const Window::Bound& bound, bool isEnd) const;
  Value searchedEdge(const WindowCursor& cursor, const Window::Bound& bound, bool isEnd) const;

  const Window& window_;
  Window::Extent extent_;
  const RowMarks* peers_ = nullptr;
  StoredPtr orderKey_;
};

bool sameExtent(const Window::Extent& a, const Window::Extent& b);

/// A BIGINT that is not NULL as a kI64, cut to a size that still leaves any partition.
Value boundedDistance(const SqlValue& distance);

}  // namespace kiln
