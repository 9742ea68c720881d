#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// The name that ends each item of a plain SELECT, if every item is a column or has an AS; else
/// empty. DuckDB's may differ: it takes a column's case from its table, and expands some items.
std::vector<std::string> spelledNames(std::string_view query);

}  // namespace kiln
