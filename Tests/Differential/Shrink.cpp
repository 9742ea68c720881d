#include "Tests/Differential/Shrink.h"

#include <algorithm>
#include <cctype>

#include "Shared/Text.h"
#include "Tools/Results/Strings.h"

namespace kiln::differential {
namespace {

/// For each `Sort` that has one, in order.
constexpr const char* kSimplest[] = {"true",
                                     "1",
                                     "1",
                                     "1",
                                     "0.5",
                                     "0.5",
                                     "1::DOUBLE",
                                     "1::DOUBLE",
                                     "'a'",
                                     "DATE '2000-01-01'",
                                     "TIMESTAMP '2000-01-01'"};

bool mentions(const std::string& sql, const std::string& name) {
  for (size_t at = sql.find(name); at != std::string::npos; at = sql.find(name, at + 1)) {
    if (std::isalnum(static_cast<unsigned char>(sql[at + name.size()])) == 0) return true;
  }
  return false;
}

void collect(const Sql& sql, Sort sort, std::vector<Sql>& found) {
  for (const Sql& part : sql.parts) {
    if (part.sort && isA(*part.sort, sort)) found.push_back(part);
    collect(part, sort, found);
  }
}

class Shrinker {
 public:
  Shrinker(Case failing, const std::function<bool(const Case&)>& fails)
      : case_(std::move(failing)), fails_(fails) {}

  Case run() {
    for (size_t size = SIZE_MAX; case_.toTestFile().size() < size;) {
      size = case_.toTestFile().size();
      shrinkSql(case_.query);
      dropUnusedData();
      shrinkForced();
      for (TableRecipe& table : case_.tables) shrinkRows(table);
    }
    return case_;
  }

 private:
  /// Keeps `value` in `place`, which is part of the case, if that still fails.
  template <typename Value>
  bool tryWith(Value& place, Value value) {
    std::swap(place, value);
    if (fails_(case_)) return true;
    std::swap(place, value);
    return false;
  }

  void shrinkSql(Sql& sql) {
    if (sql.isOptional && !sql.str().empty() && tryWith(sql, Sql())) return;
    if (sql.sort) {
      std::vector<Sql> candidates;
      const auto sort = static_cast<size_t>(*sql.sort);
      if (sort < std::size(kSimplest) && !sql.parts.empty())
        candidates.emplace_back(kSimplest[sort]);
      collect(sql, *sql.sort, candidates);
      for (const Sql& candidate : candidates) {
        if (tryWith(sql, candidate)) return shrinkSql(sql);
      }
    }
    for (size_t i = sql.parts.size(); i-- > 0;) {
      if (!sql.separator.empty() && sql.parts.size() > 1) {
        Sql shorter = sql;
        shorter.parts.erase(shorter.parts.begin() + i);
        if (tryWith(sql, shorter)) continue;
      }
      shrinkSql(sql.parts[i]);
    }
  }

  void dropUnusedData() {
    const std::string query = case_.query.str();
    std::vector<TableRecipe> tables = case_.tables;
    std::erase_if(tables, [&](const TableRecipe& table) { return !mentions(query, table.name); });
    for (TableRecipe& table : tables) {
      for (size_t i = table.columns.size(); i-- > 0 && table.columns.size() > 1;) {
        if (mentions(query, '.' + table.columns[i].name)) continue;
        table.columns.erase(table.columns.begin() + i);
        table.formulas.erase(table.formulas.begin() + i);
      }
    }
    case_.tables = tables;
  }

  void shrinkForced() {
    for (const std::string& name : tools::split(case_.forced, ' ')) {
      std::vector<std::string> others = tools::split(case_.forced, ' ');
      std::erase(others, name);
      if (!name.empty()) tryWith(case_.forced, join(others, " ", std::identity()));
    }
  }

  void shrinkRows(TableRecipe& table) {
    const auto rows = [&] { return table.endRow - table.firstRow; };
    if (rows() > 8) tryWith(table.endRow, table.firstRow + 8);
    for (uint64_t parts = 2; parts <= 8 && rows() > 1;) {
      const uint64_t cut = std::max<uint64_t>(1, rows() / parts);
      if (!tryWith(table.endRow, table.endRow - cut) &&
          !tryWith(table.firstRow, table.firstRow + cut)) {
        parts *= 2;
      }
    }
  }

  Case case_;
  const std::function<bool(const Case&)>& fails_;
};

}  // namespace

Case shrink(Case failing, const std::function<bool(const Case&)>& fails) {
  return Shrinker(std::move(failing), fails).run();
}

}  // namespace kiln::differential
