#include "QueryEngine/Sql/SubstraitQuery.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Engine/TableBinding.h"
#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Substrait/Substrait.h"
#include "QueryEngine/Optimizer/Nodes.h"
#include "QueryEngine/Plan/HostValues.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

void setParameters(PlanDocument& document, std::span<const SqlParameter> values) {
  const size_t count = document.parameters().size();
  if (count != values.size())
    throw InputError(concat("The plan has ", count, " parameters, but got ", values.size()));
  if (!std::ranges::all_of(values, &std::string::empty, &SqlParameter::name))
    throw InputError("The parameters of a Substrait plan go by position, not by name");
  const auto valueOf = [&](const ExprPtr& part) -> ExprPtr {
    const std::optional<size_t> index = parameterIndex(*part);
    if (!index) return nullptr;
    const std::optional<std::string>& text = values[*index].text;
    return castTo(literal(text ? Scalar(*text) : Scalar(), TypeId::Varchar), part->type);
  };
  forEachNode(document.plan, [&](Node& node) {
    forEachExpr(node, [&](ExprPtr& expr) { expr = rewrite(expr, valueOf); });
  });
}

/// Whether a table's column may be read as the type that a plan takes it for.
bool canStandFor(const ExprPtr& column, const Type& type) {
  // Parquet's milliseconds are read as microseconds.
  if (column->type == TypeId::Timestamp && type == TypeId::TimestampMs) return true;
  return castsImplicitly({column}, type) && column->type.isFloating() == type.isFloating() &&
         (column->type == TypeId::TimestampTz) == (type == TypeId::TimestampTz);
}

/// The SQL has a materialized CTE for each table, and yields all their columns. Each CTE is a
/// shared node of its plan, which then takes the place of the foreign plan's scans.
class NamedTables {
 public:
  explicit NamedTables(SubstraitPlan foreign) : document_(withoutUnusedColumns(foreign.document)) {
    for (const auto& path : foreign.tablePaths) names_.push_back(join(path, ".", quoteName));
    forEachNode(document_.plan, [&](Node& node) {
      node.output.clear();  // Its columns get other ids.
      const auto* scan = node.as<Scan>();
      if (scan == nullptr) return;
      auto& columns = outputs_[names_[scan->table]];
      for (const Scan::Binding& binding : scan->columns)
        columns[quoteName(fieldOf(*scan, binding).name)];
    });
    size_t position = 0;
    for (auto& [table, columns] : outputs_) {
      if (columns.empty()) columns["true"];
      for (auto& column : columns) column.second = position++;
    }
  }

  std::string sql() const {
    if (outputs_.empty()) return "SELECT 1";
    std::string prefix = "kiln_table_";  // Which no table's name may start with.
    while (std::ranges::any_of(names_, [&](const std::string& name) {
      return lowerCase(name).find(prefix) != std::string::npos;
    }))
      prefix += '_';
    std::vector<std::string> definitions;
    std::vector<std::string> aliases;
    for (const auto& [table, columns] : outputs_) {
      aliases.push_back(concat(prefix, aliases.size()));
      const std::string list = join(columns, ", ", [](const auto& column) {
        return concat(column.first, " AS c", column.second);
      });
      definitions.push_back(concat(aliases.back(), " AS MATERIALIZED (SELECT ", list, " FROM ",
                                   table, " AS ", aliases.back(), ')'));
    }
    return concat("WITH ", join(definitions, ", ", std::identity()), " SELECT * FROM ",
                  join(aliases, ", ", std::identity()));
  }

  void replace(Plan& plan) const {
    std::vector<Source> sources;
    for (const Plan::Output& output : plan.outputs) {
      if (!outputs_.empty()) sources.push_back(sourceOf(plan, output.column));
    }
    const size_t known = plan.shared.size();
    PlanDocument both{std::move(plan)};
    std::tie(both.plan.root, both.plan.outputs) = both.absorb(document_.clone());
    plan = std::move(both.plan);
    const auto replaceScan = [&](Node& node) {
      if (const auto* scan = node.as<Scan>()) node = std::move(*read(plan, *scan, sources));
    };
    for (size_t i = known; i < plan.shared.size(); ++i) forEachNode(*plan.shared[i], replaceScan);
    forEachNode(*plan.root, replaceScan);
  }

 private:
  struct Source {
    size_t shared;
    ColumnId column;
  };

  const Field& fieldOf(const Scan& scan, const Scan::Binding& binding) const {
    return document_.tables[scan.table].fields[binding.field];
  }

  static Source sourceOf(const Plan& plan, ColumnId output) {
    std::optional<Source> found;
    forEachNode(std::as_const(*plan.root), [&](const Node& node) {
      const auto* scan = node.as<SharedScan>();
      if (scan == nullptr) return;
      for (const auto& [source, column] : scan->columns) {
        if (column == output) found = {scan->index, source};
      }
    });
    if (!found) throw notSupported("this table in a Substrait plan");
    return *found;
  }

  /// A plain table is scanned directly, so that the filters above it choose row groups.
  NodePtr read(Plan& plan, const Scan& wanted, const std::vector<Source>& sources) const {
    const auto& outputs = outputs_.at(names_[wanted.table]);
    SharedScan shared{.index = sources.at(outputs.begin()->second).shared};
    const auto* table = plan.shared[shared.index]->as<Scan>();
    Scan direct{.table = table != nullptr ? table->table : 0};
    std::vector<Compute::Definition> casts;
    std::map<ColumnId, ColumnId> readAs;
    for (const Scan::Binding& binding : wanted.columns) {
      const Field& field = fieldOf(wanted, binding);
      const ColumnId source = sources.at(outputs.at(quoteName(field.name))).column;
      const Type type = plan.columns[source].type;
      const std::string column =
          concat("Column ", quoteName(field.name), " of table ", names_[wanted.table]);
      if (field.type.id() == TypeId::Other)
        throw notSupported("Substrait's type ", field.type.name());
      if (!canStandFor(plan.ref(source), field.type)) {
        throw InputError(
            concat(column, " is ", type.name(), ", but the plan takes it for ", field.type.name()));
      }
      const auto [entry, isNew] =
          readAs.emplace(source, type == field.type ? binding.column : copyColumn(plan, source));
      if (entry->second != binding.column)
        casts.push_back({binding.column, castTo(plan.ref(entry->second), field.type)});
      if (!isNew) continue;
      shared.columns.push_back({source, entry->second});
      if (table != nullptr)
        direct.columns.push_back(
            {std::ranges::find(table->columns, source, &Scan::Binding::column)->field,
             entry->second});
    }
    return optimizer::computed(
        table != nullptr ? makeNode(std::move(direct)) : makeNode(std::move(shared)),
        std::move(casts));
  }

  PlanDocument document_;
  std::vector<std::string> names_;  ///< As SQL, by `Scan::table`.
  /// By the names of a table and of its column, where that is among the query's columns.
  std::map<std::string, std::map<std::string, size_t>> outputs_;
};

}  // namespace

Statement substraitQuery(std::string_view plan, std::span<const SqlParameter> parameters) {
  SubstraitPlan foreign = importSubstrait(plan);
  setParameters(foreign.document, parameters);
  const auto tables = std::make_shared<const NamedTables>(std::move(foreign));
  Statement query(tables->sql());
  query.replacePlan = [tables](Plan& own) { tables->replace(own); };
  return query;
}

}  // namespace kiln
