#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::sqllogic {

/// One check of a .test file; docs/contributing/testing.md describes the format.
struct Record {
  enum class Kind : uint8_t { Succeeds, Fails, GivesRows, AgreesWithDuckDb };
  enum class Order : uint8_t { Exact, Any, UpToTies };

  Kind kind = Kind::Succeeds;
  Order order = Order::Exact;
  int line = 0;
  std::string sql;
  size_t columnCount = 0;                     ///< Of `GivesRows`.
  std::vector<std::string> expectedLines;     ///< Of `GivesRows`.
  std::string expectedError;                  ///< Of `Fails`: part of the message.
  std::optional<std::string> fallbackReason;  ///< Part of it, if the query must fall back.
  std::optional<std::string> delegated;       ///< Part of one, if it must delegate an expression.
  std::string forced;                         ///< Names from Shared/Forced.h.
};

/// The records of a file, with its loops unrolled and `${TEST_DIR}` replaced by `scratchFolder`.
/// @throws InputError  The file is malformed; the message gives the line.
std::vector<Record> readTestFile(const std::string& path, const std::string& scratchFolder);

}  // namespace kiln::sqllogic
