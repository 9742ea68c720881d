#pragma once

#include <array>

#include "QueryEngine/Readers/Csv/CsvRecords.h"
#include "QueryEngine/Readers/Csv/CsvValue.h"

namespace kiln {

/// How one file writes its cells.
struct CsvDialect {
  char separator = ',';
  bool isSpaced = false;     ///< Spaces follow each separator.
  bool quotesNulls = false;  ///< So "" is not the empty string.
  uint32_t quotedTypes = 0;  ///< What, besides text, it puts in quotes without need.

  CsvValue parse(const CsvCell& cell, Spelling spelling) const;
};

/// How one column is read.
struct CsvReading {
  Spelling spelling = Spelling::Text;
  CsvFit fit;
  Type type() const;
};

/// What some values of one column allow.
struct CsvEvidence {
  std::array<CsvFit, static_cast<size_t>(Spelling::Text)> fits;
  struct Example {
    int weight = 0;  ///< 0 while there is no value.
    std::string text;
    const CsvText* file = nullptr;
    uint64_t offset = 0;
    char separator = 0;
  } example;

  const CsvFit& operator[](Spelling spelling) const { return fits[static_cast<size_t>(spelling)]; }
  void add(const CsvCell& cell, const CsvDialect& dialect, const CsvText* file = nullptr,
           uint64_t offset = 0);
  void add(const CsvEvidence& other);
  /// The first spelling that is proved. There may be a second.
  CsvReading reading() const;
  bool isText() const { return reading().spelling == Spelling::Text; }
  [[noreturn]] void refuse(const std::string& cause, const std::string& options) const;
};

/// @throws InputError  Two readings of a column give different values.
std::vector<CsvReading> chooseReadings(std::span<const CsvEvidence> columns);

}  // namespace kiln
