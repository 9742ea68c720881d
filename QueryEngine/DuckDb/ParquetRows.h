#pragma once

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

namespace kiln {

/// Has DuckDB read what Kiln cannot decode.
ForeignParquetReader duckDbParquetReader(std::shared_ptr<Scratch> scratch);

/// The value of each folder such as year=2024 on the way to a file, by its key.
std::map<std::string, std::string> partitionsOf(const std::string& path);
bool isNullPartition(const std::string& value);

/// SQL that is true where a file's `column`, of its `own` type, holds a value that would be another
/// as the table's `type`. DuckDB would cast it regardless.
std::string castAlters(const std::string& column, const std::string& own, const std::string& type);

/// Says so to the user, of a file that is named elsewhere.
std::string castAltersMessage(const std::string& column, const std::string& type);

}  // namespace kiln
