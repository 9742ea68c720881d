#pragma once

#include <string>
#include <vector>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// For CSV files that come with no options: looks for what DuckDB's sniffer would refuse or read
/// wrongly without a word, such as a title, a decimal comma or Latin-1. Returns a FROM item that
/// reads them rightly, or nothing if `read_csv(pattern)` does.
///
/// @param pattern  SQL for the path or paths, which expand to `files`.
/// @throws InputError  A file is ambiguous; the message names the line and the option to give.
std::string inspectCsv(const std::string& pattern, const std::vector<std::string>& files,
                       Connection& connection, const StopToken& stop);

}  // namespace kiln
