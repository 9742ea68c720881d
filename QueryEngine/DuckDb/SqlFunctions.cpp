#include "QueryEngine/DuckDb/SqlFunctions.h"

#include <algorithm>

#include "QueryEngine/DuckDb/UserCallbacks.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

/// Whether SQL, or a plan, has another meaning for it.
bool isTakenName(duckdb_connection connection, const std::string& name) {
  if (!overloadsOf(name).empty() || name == kLambdaFunction || name == kRandomBitsFunction ||
      name.find_first_of("@$:") != std::string::npos) {
    return true;
  }
  const std::string sql = concat(
      "FROM system.main.duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', "
      "'macro', 'table', 'table_macro') AND system.main.lower(function_name) = ",
      quoteString(name));
  duckdb_result rows{};
  const bool isTaken =
      DUCK(query)(connection, sql.c_str(), &rows) != DuckDBSuccess || DUCK(row_count)(&rows) > 0;
  DUCK(destroy_result)(&rows);
  return isTaken;
}

/// Returns the call's name, and gives `args` the types that `function` takes.
std::string adoptCall(const UserFunction& function, std::vector<ExprPtr>& args,
                      const Type& result) {
  args.resize(withoutOrder(args).size());
  for (ExprPtr& arg : args) {  // DuckDB passes JSON for VARCHAR without a cast.
    if (arg->type == TypeId::Json) arg = call("retype", TypeId::Varchar, {arg});
  }
  if (typesOf(args) != function.parameters || result != function.result) {
    throw notSupported("the function ", function.name, " with these types");
  }
  return concat(UserFunction::kPrefix, function.name);
}

}  // namespace

void SqlFunctions::declare(const UserFunctionPtr& function) {
  const std::scoped_lock lock(mutex_);
  declareLocked(function);
}

void SqlFunctions::declareLocked(const UserFunctionPtr& function) {
  seen_.insert(function->serial);
  const std::string name = lowerCase(function->name);
  if (const auto known = declared_.find(name); known != declared_.end()) {
    if (known->second->fits(*function)) return known->second->replace(function);
    throw InputError(concat("SQL knows ", function->name,
                            " with other types, and DuckDB cannot forget those. Choose another "
                            "name, or open the database anew"));
  }
  const auto connection = duck::connect(database_);
  const auto declared = std::make_shared<DeclaredFunction>(function);
  if (isTakenName(connection.get(), name) || !registerWithDuckDb(connection.get(), *declared)) {
    throw InputError(
        concat("SQL has a function ", function->name, " already. Choose another name"));
  }
  declared_[name] = declared;
}

bool SqlFunctions::follow(const UserFunctions& functions) {
  const std::scoped_lock lock(mutex_);
  const size_t before = seen_.size();
  for (const UserFunctionPtr& function : functions) {
    try {
      if (!seen_.contains(function->serial)) declareLocked(function);
    } catch (const InputError&) {
      const auto known = declared_.find(lowerCase(function->name));
      if (known != declared_.end()) known->second->replace(function);
    }
  }
  return seen_.size() != before;
}

UserFunctions SqlFunctions::all() const {
  const std::scoped_lock lock(mutex_);
  UserFunctions functions;
  for (const auto& [name, declared] : declared_) functions.push_back(declared->latest());
  return functions;
}

UserFunctionPtr SqlFunctions::find(const std::string& name) const {
  const auto known = declared_.find(lowerCase(name));
  return known != declared_.end() ? known->second->latest() : nullptr;
}

void SqlFunctions::nameCalls(Plan& plan) const {
  const std::scoped_lock lock(mutex_);
  if (declared_.empty()) return;
  const std::function<ExprPtr(const ExprPtr&)> named = [&](const ExprPtr& part) -> ExprPtr {
    const UserFunctionPtr function = find(part->function);
    if (!function) return nullptr;
    std::vector<ExprPtr> args;
    for (const ExprPtr& arg : part->args) args.push_back(rewrite(arg, named));
    const std::string name = adoptCall(*function, args, part->type);
    return call(name, part->type, std::move(args));
  };
  const auto nameAggregate = [&](Aggregate::Function& own) {
    if (const UserFunctionPtr function = find(own.name))
      own.name = adoptCall(*function, own.args, plan.columns[own.column].type);
  };
  forEachNode(plan, [&](Node& node) {
    forEachExpr(node, [&](ExprPtr& expr) { expr = rewrite(expr, named); });
    if (auto* aggregate = node.as<Aggregate>())
      std::ranges::for_each(aggregate->functions, nameAggregate);
    if (auto* window = node.as<Window>())
      std::ranges::for_each(window->functions, nameAggregate, &Window::Function::call);
  });
}

void SqlFunctions::refuseOrderedCalls(const std::set<std::string>& ordered) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, declared] : declared_) {
    if (declared->first->isAggregate() && (ordered.contains(name) || ordered.contains(""))) {
      throw UnsupportedError(
          concat("Only Kiln can run the aggregate ", declared->first->name,
                 " with OVER or ORDER BY", ordered.contains(name) ? "" : ", as query(...) may",
                 ", and this statement needs DuckDB. Without the fallback, Kiln says why"));
    }
  }
}

}  // namespace kiln
