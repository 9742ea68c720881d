#pragma once

#include <string_view>

#include "Tools/Cli/LineEditor.h"
#include "kiln/Session.h"

namespace kiln::tools {

/// The tables, columns, keywords, functions, dot commands or files that may stand where the user is
/// typing. It changes nothing in the session, and gives what it can if a query of the catalog
/// fails.
Completions complete(Session& session, std::string_view beforeCursor, std::string_view afterCursor);

}  // namespace kiln::tools
