#pragma once

#include <string>

#include "QueryEngine/DuckDb/Scratch.h"
#include "kiln/Session.h"

namespace kiln {

/// Writes the format that the extension names, replacing an older file only on success.
/// @param connect  For a URL: gives a connection with the user's secrets, and with this lender.
void writeResult(Result result, const std::string& path, bool safeCsv, Scratch& scratch,
                 FunctionRef<std::shared_ptr<Connection>(Lender)> connect, const StopToken& stop);

}  // namespace kiln
