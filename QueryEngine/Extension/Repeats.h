#pragma once

#include "QueryEngine/Extension/Subtrees.h"
#include "duckdb/parser/statement/select_statement.hpp"

namespace kiln::extension {

/// A connection's queries that Kiln ran whole, which the host need not bind again while nothing
/// that binding depends on has changed. Binding takes it many times as long as a GPU takes to run
/// them, above all over Parquet files. No rows are kept.
class Repeats {
 public:
  /// All that binding depends on, but for files.
  struct World {
    Writes::Time version = 0;
    std::vector<std::pair<idx_t, optional_idx>> catalogs;  ///< A client changes some without SQL.

    /// Nothing while it is changing.
    static std::optional<World> now(ClientContext& context, Writes& writes, Writes::Time began);
    bool operator==(const World&) const = default;
  };

  struct Query {
    std::string syntax;  ///< A client may have changed the statement since it had its text.
    vector<Identifier> names;
    Subtrees::Whole whole;
  };

  /// Whether a query that names the entry binds alike at any time, and changes nothing.
  static bool isTimeless(CatalogEntry& entry);

  /// Null unless the statement would bind as it did.
  const Query* find(ClientContext& context, const SelectStatement& statement, const World& world);
  /// Adds to those of the world that `find` was last given.
  void add(const std::string& text, Query query);
  void forget(const std::string& text);

 private:
  World world_;
  std::unordered_map<std::string, Query> queries_;
};

}  // namespace kiln::extension
