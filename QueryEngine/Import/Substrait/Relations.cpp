#include <algorithm>

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Substrait/Translator.h"
#include "QueryEngine/Optimizer/Nodes.h"

namespace kiln::substrait {
namespace {

void restoreOrder(Rows& rows) {
  if (!std::exchange(rows.lostOrder, false) || rows.order.empty()) return;
  rows.node = makeNode(Sort{rows.order}, std::move(rows.node));
}

}  // namespace

SubstraitPlan Translator::run() {
  const std::span<const Message> relations = message_.all("relations");
  const auto roots =
      std::ranges::count_if(relations, [](const Message& each) { return !!each["root"]; });
  if (relations.empty()) malformed("it has no relation");
  if (roots > 1) refuse("plans with several roots");
  const auto found =
      std::ranges::find_if(relations, [](const Message& each) { return !!each["root"]; });
  const Message& top = (found != relations.end() ? *found : relations.back()).choice();
  Rows rows = relation(top.name() == "root" ? top.require("input") : top);

  Declarations::Names names = top.all("names");
  const bool isNamed = !names.empty();
  for (const ExprPtr& value : refsTo(rows.columns, plan_)) {
    const std::string name = isNamed ? takeName(names) : plan_.columns[value->column].name;
    if (value->type.id() == TypeId::Other)
      refuse("type ", value->type.name(), ", which column \"", name, "\" has");
    const Type type = isNamed ? withNames(value->type, &names) : value->type;
    plan_.outputs.push_back({name, columnWith(rows, converted(value, type))});
  }
  if (!names.empty()) malformed("the root has more names than fields");
  plan_.root = std::move(rows.node);
  result_.document.check();
  return std::move(result_);
}

Rows Translator::relation(const Message& rel) {
  using Method = Rows (Translator::*)(const Message&);
  static const std::map<std::string_view, Method> kMethods{{"read", &Translator::read},
                                                           {"filter", &Translator::filter},
                                                           {"project", &Translator::project},
                                                           {"window", &Translator::window},
                                                           {"sort", &Translator::sort},
                                                           {"fetch", &Translator::fetch},
                                                           {"top_n", &Translator::fetch},
                                                           {"set", &Translator::set},
                                                           {"aggregate", &Translator::aggregate},
                                                           {"reference", &Translator::reference},
                                                           {"join", &Translator::join},
                                                           {"cross", &Translator::join},
                                                           {"hash_join", &Translator::join},
                                                           {"merge_join", &Translator::join},
                                                           {"nested_loop_join", &Translator::join}};
  const Nested level(*this);
  if (++relations_ > kMaxPlanOperators) {
    throw InputError(concat("The plan has more than ", kMaxPlanOperators, " operators"));
  }
  const Message& kind = rel.choice();
  const auto method = kMethods.find(kind.name());
  if (method == kMethods.end()) refuse("relation ", kind.name());
  Rows rows = (this->*method->second)(kind);
  if (const Message& emit = kind["common"]["emit"]) {
    Columns chosen;
    for (const Message& each : emit.fields)
      chosen.push_back(rows.columns[each.position(rows.columns.size(), "fields")]);
    rows.columns = std::move(chosen);
  }
  return rows;
}

Rows Translator::read(const Message& rel) {
  const Message& schema = rel.require("base_schema");
  Declarations::Names names = schema.all("names");
  std::vector<Field> fields;
  for (const Message& type : schema["struct"].all("types")) {
    std::string name = takeName(names);
    fields.push_back({std::move(name), declarations_.anyType(type, &names)});
  }
  if (!names.empty()) malformed("a schema has more names than fields");

  const Message& source = rel.choice();
  Rows rows;
  if (source.name() == "virtual_table") {
    rows = virtualTable(source, fields);
  } else if (source.name() == "named_table") {
    source.require("names");
    std::vector<std::string>& path = result_.tablePaths.emplace_back();
    for (const Message& part : source.all("names")) path.push_back(part.text);
    Scan scan{.table = result_.document.tables.size()};
    for (const Field& field : fields) {
      rows.columns.push_back(plan_.addColumn(field.name, field.type));
      scan.columns.push_back({scan.columns.size(), rows.columns.back()});
    }
    rows.node = makeNode(std::move(scan));
    result_.document.tables.push_back({kiln::join(path, ".", std::identity()), std::move(fields)});
  } else {
    refuse(source.name(), ": register the rows, and read them as a named_table");
  }

  keepWhere(rows, rel["filter"]);
  if (const Message& projection = rel["projection"]) {
    Columns chosen;
    for (const Message& item : projection["select"].fields) {
      if (item["child"]) refuse("projection of a part of a column");
      chosen.push_back(rows.columns[item["field"].position(rows.columns.size(), "fields")]);
    }
    rows.columns = std::move(chosen);
  }
  return rows;
}

Rows Translator::virtualTable(const Message& table, const std::vector<Field>& fields) {
  Values values;
  for (const Field& field : fields) {
    if (field.type.id() == TypeId::Other) refuse("type ", field.type.name());
    values.columns.push_back(plan_.addColumn(field.name, field.type));
  }
  Scope none;
  for (const Message& row : table.all(table["expressions"] ? "expressions" : "values")) {
    if (row.fields.size() != fields.size())
      malformed("a row of a virtual table has ", row.fields.size(), " values for ", fields.size(),
                " fields");
    Exprs& cells = values.rows.emplace_back();
    for (const Message& cell : row.fields) {
      const ExprPtr value =
          row.name() == "values" ? declarations_.constant(cell) : expression(cell, none);
      cells.push_back(converted(value, fields[cells.size()].type));
    }
  }
  const Columns columns = values.columns;
  return {{makeNode(std::move(values)), columns}};
}

void Translator::keepWhere(Rows& rows, const Message& test) {
  if (!test) return;
  Scope scope = scopeOf(rows);
  optimizer::Conditions conditions;
  splitConjunction(condition(test, scope), conditions);
  restoreOrder(rows);
  rows.node = optimizer::filtered(std::move(rows.node), conditions);
}

Rows Translator::filter(const Message& rel) {
  Rows rows = relation(rel.require("input"));
  keepWhere(rows, rel.require("condition"));
  return rows;
}

ColumnId Translator::columnWith(Rows& rows, const ExprPtr& value) {
  if (value->isColumn()) return value->column;
  if (rows.node->as<Compute>() == nullptr) rows.node = makeNode(Compute{}, std::move(rows.node));
  return rows.node->as<Compute>()
      ->definitions.emplace_back(plan_.addColumn("expr", value->type), value)
      .column;
}

void Translator::extend(Rows& rows, FunctionRef<Exprs(Scope&)> values) {
  std::vector<Window> windows;
  Scope scope{rows.columns, {&rows}, &windows};
  const Exprs added = values(scope);
  restoreOrder(rows);
  if (!windows.empty()) rows.order.clear();
  for (Window& each : windows)
    std::ranges::copy(refsTo(rows.outer, plan_), std::back_inserter(each.partition));
  rows.node = stackWindows(std::move(rows.node), std::move(windows), plan_);
  for (const ExprPtr& value : added) rows.columns.push_back(columnWith(rows, value));
}

Rows Translator::project(const Message& rel) {
  Rows rows = relation(rel.require("input"));
  extend(rows, [&](Scope& scope) { return expressions(rel.all("expressions"), scope); });
  return rows;
}

Rows Translator::window(const Message& rel) {
  Rows rows = relation(rel.require("input"));
  extend(rows, [&](Scope& scope) {
    Exprs values;
    for (const Message& each : rel.all("window_functions"))
      values.push_back(windowFunction(each, rel, scope));
    return values;
  });
  return rows;
}

Rows Translator::sort(const Message& rel) {
  Rows rows = relation(rel.require("input"));
  Scope scope = scopeOf(rows);
  rel.require("sorts");
  rows.order = sortKeys(rel, scope);
  rows.lostOrder = true;
  restoreOrder(rows);
  return rows;
}

std::optional<uint64_t> Translator::rowCount(const Message& given) {
  if (!given) return std::nullopt;
  Scalar count = Int128{given.integer};
  if (given.field->kind == FieldSchema::Kind::Message) {
    Scope none;
    const ExprPtr value = expression(given, none);
    if (!value->isLiteral() || !value->type.isInteger())
      refuse(given.name(), " of a fetch, unless it is an integer literal");
    count = value->value;
  } else if (given.integer == -1 && given.name() == "count") {
    return std::nullopt;
  }
  if (isNull(count)) return std::nullopt;
  if (std::get<Int128>(count) < 0) malformed("a fetch has a negative ", given.name());
  return std::min<Int128>(std::get<Int128>(count), INT64_MAX);
}

Rows Translator::fetch(const Message& rel) {
  if (rel["mode"].text == "WITH_TIES") refuse("top_n with ties");
  Rows rows = rel.name() == "top_n" ? sort(rel) : relation(rel.require("input"));
  Limit limit{rowCount(rel[rel["offset_expr"] ? "offset_expr" : "offset"]).value_or(0),
              rowCount(rel[rel["count_expr"] ? "count_expr" : "count"])};
  // Before Substrait 0.63, a count that is left out is 0.
  const int64_t release = message_["version"]["minor_number"].integer;
  if (message_["version"]["major_number"].integer == 0 && release > 0 && release < 63 &&
      !rel["count"])
    limit.count = 0;
  if (rows.outer.empty()) {
    rows.node = makeNode(limit, std::move(rows.node));
    return rows;
  }
  const ExprPtr place = addRowNumbers(rows.node, refsTo(rows.outer, plan_), rows.order, plan_);
  Exprs conditions{op(">", {place, number(limit.offset, TypeId::Int64)})};
  if (limit.count) {
    const Int128 last = std::min<Int128>(Int128{limit.offset} + *limit.count, INT64_MAX);
    conditions.push_back(op("<=", {place, number(last, TypeId::Int64)}));
  }
  rows.node = filtered(std::move(rows.node), conditions);
  return rows;
}

Rows Translator::set(const Message& rel) {
  std::vector<Rows> given;
  for (const Message& input : rel.all("inputs")) given.push_back(relation(input));
  if (given.size() < 2) malformed("a set needs two inputs or more");
  const size_t width = given[0].columns.size();
  const bool isCorrelated =
      std::ranges::any_of(given, [](const Rows& rows) { return !rows.outer.empty(); });
  std::vector<Relation> inputs;
  for (Rows& rows : given) {
    if (rows.columns.size() != width)
      malformed("the inputs of a set have different numbers of fields");
    if (isCorrelated) correlate(rows);
    inputs.push_back({std::move(rows.node), concatenated(rows.columns, rows.outer)});
  }
  castToCommonTypes(inputs, plan_);

  const std::string& operation = rel["op"].text;
  const bool keepsCopies = operation.ends_with("_ALL");
  const auto unite = [&](std::vector<Relation> all) {
    return all.size() == 1 ? std::move(all[0]) : unionOf(std::move(all), plan_);
  };
  const auto intersect = [&](std::vector<Relation> all) {
    for (size_t i = 1; i < all.size(); ++i)
      all[0] = intersectionOf(std::move(all[0]), std::move(all[i]), keepsCopies, plan_);
    return std::move(all[0]);
  };
  Relation result;
  if (operation.starts_with("UNION")) {
    result = unite(std::move(inputs));
    if (!keepsCopies) result = deduplicate(std::move(result), plan_);
  } else if (operation.starts_with("INTERSECTION_MULTISET")) {
    result = intersect(std::move(inputs));
  } else {
    if (operation.empty()) malformed("a set lacks its op");
    Relation primary = std::move(inputs[0]);
    inputs.erase(inputs.begin());
    Relation others =
        operation == "MINUS_MULTISET" ? intersect(std::move(inputs)) : unite(std::move(inputs));
    const auto combine = operation.starts_with("MINUS") ? differenceOf : intersectionOf;
    result = combine(std::move(primary), std::move(others), keepsCopies, plan_);
  }
  const auto outer = result.columns.begin() + static_cast<ptrdiff_t>(width);
  return {{std::move(result.node), {result.columns.begin(), outer}}, {outer, result.columns.end()}};
}

Rows Translator::reference(const Message& rel) {
  const std::span<const Message> relations = message_.all("relations");
  const size_t ordinal = rel["subtree_ordinal"].position(relations.size(), "relations");
  const auto [entry, isNew] = references_.try_emplace(ordinal);
  if (isNew) {
    const Message& top = relations[ordinal].choice();
    const Domain* around = std::exchange(domain_, nullptr);
    Rows rows = relation(top.name() == "root" ? top.require("input") : top);
    domain_ = around;
    // Its order, which is to be kept, is by columns that come after its own.
    Referred referred{.width = rows.columns.size(), .order = rows.order};
    for (const Sort::Key& key : rows.order) rows.columns.push_back(columnWith(rows, key.value));
    referred.rows = shareRows(plan_, std::move(rows));
    entry->second = std::move(referred);
  }
  if (!entry->second) malformed("relation ", ordinal, " refers to itself");
  Rows rows{readRows(plan_, entry->second->rows), {}, entry->second->order, true};
  for (size_t i = 0; i < rows.order.size(); ++i)
    rows.order[i].value = plan_.ref(rows.columns[entry->second->width + i]);
  rows.columns.resize(entry->second->width);
  restoreOrder(rows);
  return rows;
}

}  // namespace kiln::substrait

kiln::SubstraitPlan kiln::importSubstrait(std::string_view plan) {
  const substrait::Message message = substrait::readPlan(plan);
  return substrait::Translator(message).run();
}
