#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Adbc/DriverConnection.h"

// ADBC's questions about the driver and the catalog, answered in the schemas that it prescribes.

namespace kiln::adbc {

/// @param codes  Nothing for all that are known.
Owned<ArrowArrayStream> driverInfo(DriverConnection& connection,
                                   std::optional<std::span<const uint32_t>> codes);

Owned<ArrowArrayStream> tableTypes(DriverConnection& connection);

/// Each name is a pattern for LIKE; nothing matches all.
struct ObjectFilter {
  int depth = ADBC_OBJECT_DEPTH_ALL;
  std::optional<std::string> catalog;
  std::optional<std::string> schema;
  std::optional<std::string> table;
  std::optional<std::string> column;
  std::optional<std::vector<std::string>> tableTypes;
};

Owned<ArrowArrayStream> catalogObjects(DriverConnection& connection, const ObjectFilter& filter);

Owned<ArrowSchema> tableSchema(DriverConnection& connection, const std::string& qualifiedTable);

}  // namespace kiln::adbc
