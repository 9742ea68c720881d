#include <cstdlib>

namespace {

/// Linked into every test program, so that none reads or writes the user's cache of kernels.
[[gnu::constructor]] void turnOffKernelCache() { setenv("KILN_CACHE_DIR", "off", 1); }

}  // namespace
