#pragma once

namespace kiln::detail {

/// For Kiln's own use: libkiln calls the inner functions of libkiln_device through this table, so
/// that neither exports them. `kChecksum` is of their names, so libraries that differ do not load.
template <unsigned kChecksum>
extern void (*const deviceInternals[])();

}  // namespace kiln::detail
