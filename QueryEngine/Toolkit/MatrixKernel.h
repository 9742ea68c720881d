#pragma once

#include "QueryEngine/Toolkit/UnitKernel.h"
#include "kiln/detail/Matrix.h"

namespace kiln::detail {

/// Where the kernel finds one column's features. An address is 0 where Arrow has no such buffer.
struct MatrixColumn {
  uint64_t rowValidity = 0;  ///< Of a list or an array as a whole.
  uint64_t offsets = 0;      ///< Of a list, 32 bits each.
  uint64_t validity = 0;
  uint64_t values = 0;
  uint64_t features = 1;
};

enum class MatrixFault : uint8_t { None, Null, Uneven, TooLarge };
inline constexpr int kMatrixFaultBits = 8;

/// The words of a launch, whose units are the matrix's rows.
enum MatrixWord : uint8_t {
  kMatrixValues,
  kMatrixRows,
  kMatrixFeatures,
  kMatrixColumns,
  kMatrixColumnCount,
  kMatrixNullIsNan,
  kMatrixSeed,
  kMatrixHalfBits,  ///< Half the bits of a row's number, rounded up; 0 not to shuffle.
  kMatrixFault,     ///< Where a fault goes, below the position of its column.
  kMatrixWords
};

/// @param bytes  Of a value in the columns.
device::UnitKernel generateMatrixKernel(const device::Device& device, int bytes,
                                        Narrowing narrowing);

}  // namespace kiln::detail
