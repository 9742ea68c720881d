#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/Options.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"
#include "kiln/KernelCache.h"

namespace kiln::tools {

ExitStatus runCache(Arguments arguments) {
  Options options(
      "kiln cache [clear]\n\n"
      "Shows or empties the disk cache of compiled kernels. KILN_CACHE_DIR moves it, or turns it\n"
      "`off`; KILN_CACHE_MB sets its size.");
  std::vector<std::string> action;
  options.positional(action, 1);
  if (!options.parse(arguments)) return kDone;
  const bool clear = !action.empty();
  if (clear && action[0] != "clear") throw UsageError("Unknown action '" + action[0] + "'");

  const KernelCacheInfo info = kernelCacheInfo();
  if (!info.whyOff.empty()) {
    if (clear) throw Error("The kernel cache is off: " + info.whyOff);
    print("The kernel cache is off: " + info.whyOff + "\n");
  } else if (clear) {
    print("Deleted " + std::to_string(clearKernelCache()) + " kernels from " + info.folder + "\n");
  } else {
    const auto mebibytes = [](uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
    print("Folder   " + info.folder + "\nKernels  " + std::to_string(info.kernels) + "\n" +
          formatted("Size     %.1f of %.0f MiB\n", mebibytes(info.bytes),
                    mebibytes(info.limitBytes)));
  }
  return kDone;
}

}  // namespace kiln::tools
