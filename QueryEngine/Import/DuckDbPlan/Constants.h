#pragma once

#include "QueryEngine/Import/DuckDbPlan/Json.h"
#include "QueryEngine/Plan/Expr.h"

namespace kiln {

Type translateType(const Json& type);
ExprPtr translateConstant(const Json& value);

}  // namespace kiln
