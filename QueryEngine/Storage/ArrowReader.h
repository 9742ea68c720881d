#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "QueryEngine/Arrow/ArrowImport.h"

namespace kiln {

/// Some rows of an array that passed `checkArray`. `first` does not include the array's own offset.
struct ArrowSlice {
  const ArrowArray* array;
  uint64_t first;
  size_t rows;
};

/// A segment's rows in plain form, between Arrow's many layouts and Kiln's encodings. It is used
/// over and over, so its vectors only grow and may be longer than `rows`.
struct StagedRows {
  size_t rows = 0;
  size_t nulls = 0;
  std::vector<uint64_t> validity;

  /// Integers as int64_t, unless `isWide`; floating values as they are, one after the other; or
  /// rows + 1 offsets into `bytes`. A NULL's number is arbitrary, and its string is empty.
  std::vector<uint64_t> words;
  bool isWide = false;
  std::vector<Int128> wide;
  std::vector<char> bytes;  ///< With eight more after the last string.

  void putBytes(std::string_view text, uint64_t at);
};

/// Staged rows as the items of nested values.
class StagedItems {
 public:
  StagedItems(const Type& type, const StagedRows& rows);
  /// @throws InputError  It is no value of the type.
  void append(size_t row, std::string& packed) const;

 private:
  const StagedRows& rows_;
  int width_;
  bool isText_;
  bool isIntegral_;
  Range range_;
};

/// Reads Arrow arrays of one format as one type. Thread-safe. Its errors leave out the column's
/// name, which the caller adds.
class ArrowReader {
 public:
  /// @throws InputError  Arrays of this format cannot hold the type.
  ArrowReader(Type type, ArrowFormat format);

  const Type& type() const { return type_; }

  /// @throws InputError  A value is malformed, or finer than the type.
  void read(std::span<const ArrowSlice> slices, StagedRows& staged) const;

  /// Where the rows lie, if they are one aligned run of plain numbers of the type, with no NULL.
  /// Integers are signed, and of 4 or 8 bytes.
  std::span<const std::byte> plainValues(std::span<const ArrowSlice> slices) const;

 private:
  /// The format of the values: of the entries, for a dictionary array.
  const ArrowFormat& valueFormat() const { return format_.entries ? *format_.entries : format_; }

  void readValidity(std::span<const ArrowSlice> slices, StagedRows& staged) const;
  bool readNarrow(const ArrowSlice& slice, size_t row, StagedRows& staged) const;
  void readWide(const ArrowSlice& slice, size_t row, StagedRows& staged) const;
  void readFloating(const ArrowSlice& slice, size_t row, StagedRows& staged) const;
  void readStrings(const ArrowSlice& slice, size_t row, StagedRows& staged) const;

  void readNested(const ArrowSlice& slice, size_t row, StagedRows& staged) const;
  static void requireKey(const StagedRows& entries, size_t row);
  template <typename Visit>
  void forEachValue(const ArrowSlice& slice, size_t row, const StagedRows& staged,
                    const Visit& visit) const;
  Int128 integerAt(const ArrowArray& values, uint64_t position) const;
  Int128 convertUnit(int64_t ticks, int64_t tickNanos) const;

  Type type_;
  ArrowFormat format_;
  std::vector<ArrowReader> children_;
  int64_t unitNanos_;                                         ///< Of the type; 0 if it has none.
  std::unordered_map<std::string_view, uint32_t> positions_;  ///< Of an ENUM's labels.
};

}  // namespace kiln
