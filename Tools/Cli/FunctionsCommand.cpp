#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/Options.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"
#include "kiln/Functions.h"

namespace kiln::tools {

ExitStatus runFunctions(Arguments arguments) {
  Options options(
      "kiln functions [NAME]\n\n"
      "Lists the scalar functions, aggregates and window functions that run natively, with the\n"
      "types that each takes and gives.");
  std::vector<std::string> wanted;
  options.positional(wanted, 1);
  if (!options.parse(arguments)) return kDone;

  std::string text;
  for (const auto& [name, kind, signature] : listFunctions()) {
    if (!wanted.empty() && wanted[0] != name) continue;
    text += formatted("%-9s  %-19s  %s\n", std::string(kind).c_str(), std::string(name).c_str(),
                      std::string(signature).c_str());
  }
  if (text.empty()) {
    throw UnsupportedError("Kiln has no code for '" + wanted[0] + "'; `kiln functions` lists all");
  }
  print(text);
  return kDone;
}

}  // namespace kiln::tools
