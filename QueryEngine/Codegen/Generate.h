#pragma once

#include "QueryEngine/Codegen/ProgramBuilder.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Generates the kernels, and the steps around them, of an optimised plan over loaded tables.
/// @throws UnsupportedError  Kiln has no code for part of it.
Program generateProgram(const Plan& plan, std::span<const TablePtr> tables,
                        const CodegenOptions& options);

}  // namespace kiln
