#include "QueryEngine/Extension/Repeats.h"

#include "QueryEngine/Extension/Dialect.h"
#include "duckdb/catalog/catalog.hpp"

namespace kiln::extension {
namespace {

/// The host trims a relation's text between describing and running it.
std::string trimmedText(const std::string& text) {
  const size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  return text.substr(first, text.find_last_not_of(" \t\r\n;") + 1 - first);
}

}  // namespace

std::optional<Repeats::World> Repeats::World::now(ClientContext& context, Writes& writes,
                                                  Writes::Time began) {
  World world;
  const Identifier usual = Identifier::InvalidCatalog();
  for (const Identifier& name : {Identifier::SystemCatalog(), Identifier::TempCatalog(), usual}) {
    Catalog& catalog = Catalog::GetCatalog(context, name);
    if (!catalog.IsDuckCatalog()) return std::nullopt;
    world.catalogs.emplace_back(catalog.GetOid(), catalog.GetCatalogVersion(context));
  }
  const std::optional<Writes::Time> version = writes.version(Writes::kAnything, began);
  if (!version) return std::nullopt;
  world.version = *version;
  return world;
}

bool Repeats::isTimeless(CatalogEntry& entry) {
  if (!entry.ParentCatalog().IsDuckCatalog()) return false;
  if (entry.type == CatalogType::TABLE_FUNCTION_ENTRY)
    return isKnownTableFunction(entry.name) || entry.name == "kiln_log";
  if (entry.type != CatalogType::SCALAR_FUNCTION_ENTRY) return true;
  return entry.internal && (isSameScalar(entry.name.GetIdentifierName(), {}) ||
                            entry.name == "list_value" || entry.name == "unnest");
}

const Repeats::Query* Repeats::find(ClientContext& context, const SelectStatement& statement,
                                    const World& world) {
  if (std::exchange(world_, world) != world) queries_.clear();
  const auto found = queries_.find(trimmedText(statement.query));
  if (found == queries_.end()) return nullptr;
  const Query& query = found->second;
  const auto isUnchanged = [&](const ParquetFiles& files) { return files.areUnchanged(context); };
  if (query.syntax == statement.ToString() &&
      std::ranges::all_of(query.whole.translation.files, isUnchanged)) {
    return &query;
  }
  queries_.erase(found);
  return nullptr;
}

void Repeats::add(const std::string& text, Query query) {
  constexpr size_t kMostQueries = 256;
  if (std::ranges::any_of(query.whole.translation.files, &ParquetFiles::areRecent)) return;
  if (queries_.size() == kMostQueries) queries_.erase(queries_.begin());
  queries_[trimmedText(text)] = std::move(query);
}

void Repeats::forget(const std::string& text) { queries_.erase(trimmedText(text)); }

}  // namespace kiln::extension
