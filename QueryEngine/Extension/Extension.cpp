#include "QueryEngine/Extension/Extension.h"

#include "QueryEngine/Extension/Client.h"
#include "duckdb/main/connection_manager.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/parallel/task_scheduler.hpp"
#include "duckdb/planner/extension_callback.hpp"
#include "duckdb/planner/planner_extension.hpp"
#include "duckdb_static_extension.h"

namespace kiln::extension {
namespace {

/// Below it, the host takes about as long as Kiln does once it has compiled a query.
constexpr uint64_t kDefaultLeastRows = 32'768;

struct NewConnections : ExtensionCallback {
  explicit NewConnections(shared_ptr<Shared> shared) : shared(std::move(shared)) {}
  void OnConnectionOpened(ClientContext& context) override {
    Client::attach(context, shared, false);
  }

  shared_ptr<Shared> shared;
};

shared_ptr<Client> clientOf(ClientContext& context) {
  return context.registered_state->Get<Client>(Client::kKey);
}

void addSettings(DBConfig& config) {
  const auto checkMode = [](ClientContext&, SetScope, Value& mode) {
    mode = StringUtil::Lower(mode.ToString());
    if (!std::set<std::string>{"auto", "always", "off"}.contains(mode.ToString()))
      throw InvalidInputException("kiln_mode must be 'auto', 'always' or 'off'");
  };
  const auto checkRows = [](ClientContext&, SetScope, Value& rows) {
    if (rows.IsNull()) throw InvalidInputException("kiln_min_rows must be a number");
  };
  config.AddExtensionOption(
      "kiln_mode",
      "What Kiln runs: what it is faster at (auto), all that it can (always), "
      "or nothing (off)",
      LogicalType::VARCHAR, "auto", +checkMode);
  config.AddExtensionOption("kiln_min_rows", "The fewest rows that a subtree reads if Kiln runs it",
                            LogicalType::UBIGINT, Value::UBIGINT(kDefaultLeastRows), +checkRows);
}

void addHooks(DatabaseInstance& database, const shared_ptr<Shared>& shared) {
  // Every connection must report its writes before any copies a table.
  ExtensionCallback::Register(database.config, make_shared_ptr<NewConnections>(shared));
  PlannerExtension planner;
#ifndef KILN_HOST_LACKS_PRE_BIND
  planner.pre_bind_function = [](PlannerExtensionInput& input, SQLStatement& statement) {
    if (const auto client = clientOf(input.context)) client->beforeBinding(input.binder, statement);
  };
#endif
  planner.post_bind_function = [](PlannerExtensionInput& input, BoundStatement& bound) {
    if (const auto client = clientOf(input.context)) client->afterBinding(input.binder, bound);
  };
  shared->writes.announce(Writes::kEveryTable);
  PlannerExtension::Register(database.config, planner);
  for (const auto& context : ConnectionManager::Get(database).GetConnectionList())
    Client::attach(*context, shared, true);
  shared->writes.finish({Writes::kEveryTable});
}

}  // namespace

void loadInto(DuckDB& database, SessionOptions options) {
  static thread_local SessionOptions chosen;  // The host's callback takes no argument of ours.
  chosen = std::move(options);
  static constexpr auto kLoad = [](ExtensionLoader& loader) {
    DatabaseInstance& instance = loader.GetDatabaseInstance();
    loader.SetDescription("Runs joins, groupings and windows in Kiln, on a GPU or the CPU");
    addSettings(instance.config);
    chosen.threads = TaskScheduler::GetScheduler(instance).NumberOfThreads();
    addHooks(instance, make_shared_ptr<Shared>(chosen));
    loader.RegisterFunction(
        Log::function([](ClientContext& context) -> Log& { return clientOf(context)->log(); }));
  };
  database.LoadStaticExtension([](duckdb_extension_descriptor* descriptor) {
    descriptor->version = 1;
    descriptor->name = "kiln";
    descriptor->entry_cpp = reinterpret_cast<void (*)()>(+kLoad);
    return 0;
  });
}

}  // namespace kiln::extension
