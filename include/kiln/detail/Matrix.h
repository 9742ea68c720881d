#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kiln/Session.h"
#include "kiln/device/Buffer.h"

// For Kiln's own use: Python's tensors.

namespace kiln::detail {

/// What becomes of a FLOAT.
enum class Narrowing : uint8_t { None, Float16, BFloat16 };

struct MatrixRequest {
  /// Positions in the result. Each holds numbers, or ARRAYs or LISTs of them, all of one type.
  std::vector<size_t> columns;
  Narrowing narrowing = Narrowing::None;
  bool nullIsNan = false;
  /// Shuffles the rows. The order follows from this and their number alone, on any device.
  std::optional<uint64_t> seed;
  bool mayShare = false;  ///< Whether the matrix may be the result's own memory.
};

/// Row after row, with no gaps.
struct Matrix {
  device::Buffer values;
  uint64_t rows = 0;
  uint64_t features = 0;
};

/// Lays a result's columns side by side, on the device where they are. Thread-safe.
class MatrixMaker {
 public:
  /// @param threads  For the CPU; 0 for every core.
  explicit MatrixMaker(unsigned threads);
  ~MatrixMaker();

  /// The values are complete when it returns.
  /// @param result  Of a native query with `QueryOptions::onDevice`.
  /// @throws ExecutionError  A NULL, lists that differ in length, or a number too large to narrow.
  Matrix make(const std::shared_ptr<Result>& result, const MatrixRequest& request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::detail
