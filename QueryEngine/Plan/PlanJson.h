#pragma once

#include <span>
#include <string>
#include <string_view>

#include "QueryEngine/Plan/PlanDocument.h"

// docs/plan-json.md describes the format.

namespace kiln {

inline constexpr int kPlanJsonVersion = 1;

/// @param tables  By `Scan::table`.
std::string planToJson(const Plan& plan, std::span<const TableSchema> tables);

/// Reads and checks a plan.
/// @throws InputError  It is malformed or too large. The message names the node and the member.
/// @throws UnsupportedError  It has another version.
PlanDocument planFromJson(std::string_view json);

}  // namespace kiln
