#include <algorithm>

#include "QueryEngine/Api/ForkSafe.h"
#include "QueryEngine/Api/States.h"
#include "QueryEngine/Api/UserCode.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Engine/TableBinding.h"
#include "QueryEngine/Import/Builder/Syntax.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/ChainedSource.h"
#include "QueryEngine/Readers/DeviceArrays.h"
#include "QueryEngine/Target/Backend.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::shared_ptr<ArrowSource> sourceOf(ArrowInput& rows) {
  if (auto onGpu = rows.takeFromGpu()) return sourceOfDeviceStream(std::move(onGpu));
  return ArrowSource::fromStream(rows.takeFromHost());
}

/// A malformed column would otherwise fail every later load, of the older rows too.
void checkAppendable(const Table& table, const std::shared_ptr<ArrowSource>& rows,
                     ThreadPool& pool) {
  const auto names = [](const std::vector<Field>& fields) {
    return join(fields, ", ", [](const Field& field) { return field.name; });
  };
  if (!std::ranges::equal(table.schema(), rows->schema(), {}, &Field::name, &Field::name)) {
    throw InputError(concat("Cannot append the columns (", names(rows->schema()), ") to table \"",
                            table.name(), "\" of (", names(table.schema()), ')'));
  }
  for (size_t field = 0; field < table.schema().size(); ++field) {
    try {
      Table(table.name(), rows).load(std::span(&field, 1), pool, StopToken());
    } catch (const UnsupportedError&) {
      continue;  // An error only for a plan that uses the column.
    }
  }
}

}  // namespace

Runtime::Runtime(const RuntimeOptions& options) : state_(makeForkSafe<State>(options)) {
  if (!isKnownTimeZone(options.timeZone))
    throw InputError(concat("There is no time zone \"", options.timeZone, '"'));
  state_->settledDevices(StopToken());  // The host may ask for the device at any time.
}

Runtime::State& Runtime::state() const {
  checkNotForked();
  if (!state_) throw InputError("The runtime was moved from");
  return *state_;
}

device::Device Runtime::device() const { return deviceOf(state().devices()->first()); }

void Runtime::registerTable(std::string_view name, ArrowInput rows) const {
  Registry& registry = state().registry();
  const auto source = sourceOf(rows);
  const auto table = std::make_shared<Table>(std::string(name), source);
  registry.setTable(table->name(), {table, source});
}

void Runtime::append(std::string_view table, ArrowInput rows) const {
  Registry& registry = state().registry();
  NamedTable before = registry.require(table);
  const auto source = sourceOf(rows);
  for (;;) {
    const NamedTable after{before.table->appended(source), chained(before.rows, source)};
    checkAppendable(*before.table, source, state().threads());
    if (registry.setTable(std::string(table), after, before.table.get())) return;
    before = registry.require(table);
  }
}

bool Runtime::dropTable(std::string_view name) const {
  return state().registry().setTable(std::string(name), {});
}

QueryPlan Runtime::scan(std::string_view table) const {
  return scanOf({std::string(table), state().registry().require(table).table->schema()});
}

void Runtime::registerFunction(const BitcodeFunction& function) const {
  state().registry().setFunction(checkUserCode(state(), function));
}

void Runtime::registerAggregate(const BitcodeAggregate& aggregate) const {
  state().registry().setFunction(checkUserCode(state(), aggregate));
}

std::optional<std::string> Runtime::whyUnsupported(const QueryPlan& plan) const {
  const std::set<std::string> noTables;
  const Definitions functions = state().registry().find(&noTables);
  try {
    rehearse(state(), ExplainStage::Plan,
             [&] { return bindOrStandIn(withoutUnusedColumns(plan.draft().document), functions); });
    return std::nullopt;
  } catch (const UnsupportedError& reason) {
    if (mayBeForParameters(reason)) return std::nullopt;
    return reason.what();
  } catch (const InputError& reason) {  // A function that is not registered.
    return reason.what();
  }
}

PreparedPlan Runtime::prepare(const QueryPlan& plan) const {
  state();
  return PreparedPlan(makeForkSafe<PreparedPlan::State>(state_, plan.draft().document));
}

std::shared_ptr<device::DeviceKernel> Runtime::kernelFromIr(std::string_view code,
                                                            const std::string& entry) const {
  return state().devices()->toolchains[0]->backend->compileForeign(Backend::Language::Ir, code,
                                                                   entry);
}

std::shared_ptr<device::DeviceKernel> Runtime::kernelFromPtx(std::string_view ptx,
                                                             const std::string& entry) const {
  return state().devices()->toolchains[0]->backend->compileForeign(Backend::Language::Ptx, ptx,
                                                                   entry);
}

}  // namespace kiln
