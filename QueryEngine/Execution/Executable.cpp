#include "QueryEngine/Execution/Executable.h"

#include <algorithm>
#include <map>
#include <set>

#include "QueryEngine/Codegen/Generate.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Execution/ExprText.h"
#include "QueryEngine/Execution/Memory/Residency.h"
#include "QueryEngine/Execution/Profile/Traffic.h"
#include "QueryEngine/Execution/Results/DelegatedRows.h"
#include "QueryEngine/Optimizer/Delegate.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Causes.h"
#include "Shared/Forced.h"
#include "Shared/Stopwatch.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using ColumnFlags = std::map<const Column*, bool>;

/// Notes for each scanned column whether a filter right above its scans is all that reads it.
void findOnlyFiltered(const Node& node, const Node* parent, const QueryInput& query,
                      ColumnFlags& onlyFiltered) {
  for (const NodePtr& input : node.inputs) findOnlyFiltered(*input, &node, query, onlyFiltered);
  const auto* scan = node.as<Scan>();
  if (scan == nullptr) return;
  for (const auto& [field, id] : scan->columns) {
    const bool ends = parent != nullptr && parent->as<Filter>() != nullptr &&
                      !std::ranges::binary_search(parent->output, id);
    const ColumnPtr column = query.tables[scan->table]->column(field);
    onlyFiltered.try_emplace(column.get(), true).first->second &= ends;
  }
}

/// The most rows that any operator is expected to see, or pairs of them that it compares.
double mostRows(const QueryInput& query) {
  double most = 0;
  forEachNode(query.plan, [&](const Node& node) {
    most = std::max(most, node.estimatedRows);
    if (const auto* scan = node.as<Scan>()) {
      most = std::max(most, static_cast<double>(query.tables[scan->table]->rows()));
    } else if (const auto* join = node.as<Join>(); join != nullptr && join->keys.empty()) {
      most = std::max(most, node.inputs[0]->estimatedRows * node.inputs[1]->estimatedRows);
    }
  });
  return most;
}

bool makesText(const Plan& plan) {
  const auto isText = [](const Expr& part) { return !part.args.empty() && part.type.isString(); };
  bool any = false;
  forEachNode(plan, [&](const Node& node) {
    forEachExpr(node, [&](const ExprPtr& expr) { any |= contains(*expr, isText); });
  });
  return any;
}

Backend::Tier firstTier(const QueryInput& query, unsigned threads) {
  using enum Backend::Tier;
  // Quick code takes some milliseconds more for this many, which is a small part of what it saves.
  constexpr double kMostQuickRows = 1 << 19;
  // For this many, it takes about half as much more as it saves, and so pays only once.
  constexpr double kMostQuickRowsOfThread = 1 << 22;
  constexpr double kCostOfText = 16;
  if (isForced(Forced::TunedCode) || isForced(Forced::HugeCode)) return Tuned;
  if (isForced(Forced::QuickCode)) return Quick;
  if (!query.mayRunOnce) return Tuned;
  const double rows = mostRows(query);
  if (rows * (makesText(query.plan) ? kCostOfText : 1) <= kMostQuickRows) return Quick;
  return rows <= kMostQuickRowsOfThread * threads ? QuickOnce : Tuned;
}

/// Of a plan with delegated parts.
bool isWorthIt(const QueryInput& query, const ComputeDevice& device) {
  return query.delegation == Delegation::Anything ||
         paysToDelegate(query.plan, query.tables, device.memoryUse().limit);
}

/// If not, the generator refuses them by name.
void delegateAggregatesIfWorthIt(QueryInput& query, const ComputeDevice& device) {
  if (!delegateAggregates(query.plan) || isWorthIt(query, device)) return;
  forEachNode(query.plan, [](Node& node) {
    if (auto* aggregate = node.as<Aggregate>()) aggregate->delegated = false;
  });
}

/// `first`, and every other function of the plan that Kiln has no code for.
UnsupportedError withOtherLacks(const UnsupportedError& first, const Plan& plan) {
  Causes causes;
  causes.add(first);
  const auto add = [&](std::string_view kind, const std::string& name,
                       std::span<const ExprPtr> args) {
    const std::string types =
        join(typesOf(args), ", ", [](const Type& type) { return type.name(); });
    causes.add(notSupported("the ", kind, ' ', name, '(', types, ')'));
  };
  const auto addIfForeign = [&](const Expr& part) {
    const bool isOwn = part.isCall(kDelegatedFunction) || part.isCall(kWindowFunction) ||
                       part.isCall(kSortKeyFunction) || part.isCall(kOrderKeyFunction) ||
                       part.isCall(kEffectFunction);
    if (part.kind != Expr::Kind::Call || isOwn || !isForeignCall(part)) return false;
    if (part.isCall("cast") || part.isCall("try_cast")) {
      causes.add(notSupported("a cast from ", part.args[0]->type.name(), " to ", part.type.name()));
    } else {
      add("function", part.function, part.args);
    }
    return false;
  };
  forEachNode(plan, [&](const Node& node) {
    forEachExpr(node, [&](const ExprPtr& expr) { contains(*expr, addIfForeign); });
    const auto* aggregate = node.as<Aggregate>();
    if (aggregate == nullptr) return;
    for (const Aggregate::Function& function : aggregate->functions) {
      const auto args = withoutOrder(function.args);
      if (findOverload(FunctionKind::Aggregate, function.name, typesOf(args),
                       plan.columns[function.column].type) == nullptr) {
        add("aggregate", function.name, args);
      }
    }
  });
  return causes.error();
}

}  // namespace

bool delegateIfAllowed(QueryInput& query, const Expr& call, const ComputeDevice& device) {
  return query.delegation >= Delegation::IfCheaper && delegate(query.plan, call) &&
         isWorthIt(query, device);
}

Program generateFor(QueryInput& query, const Target& target, const ComputeDevice& device,
                    const StopToken& stop) {
  constexpr int kMostDelegated = 64;  // Each takes another try.
  const CodegenOptions options{
      .target = target,
      .evaluator = query.evaluator,
      .timeZone = query.timeZone,
      .stop = stop,
      .functions = query.functions,
      .memoryLimitBytes = device.memoryUse().limit,
      .floatSums = isForced(Forced::WideSums) ? FloatSums::Wide : query.floatSums,
      .mayFallBack = query.mayFallBack,
      .delegation = query.delegation,
      .evaluateRows = [evaluator = query.evaluator](const DelegatedRows& work, Frame& frame) {
        evaluateRows(work, *evaluator, frame);
      }};
  if (const auto effect = delegateEffects(query.plan);
      effect && (query.delegation < Delegation::IfCheaper || !isWorthIt(query, device))) {
    throw withOtherLacks(notSupported(query.plan.columns[*effect].name), query.plan);
  }
  if (isForced(Forced::Delegation) && query.delegation == Delegation::Anything)
    delegateSome(query.plan);
  if (query.delegation >= Delegation::IfCheaper) delegateAggregatesIfWorthIt(query, device);
  for (int tries = 0;; ++tries) {
    stop.check();
    try {
      Program program = generateProgram(query.plan, query.tables, options);
      if (query.traffic) countTraffic(program, query.traffic);
      return program;
    } catch (const LackingCall& lacking) {
      if (tries == kMostDelegated || !delegateIfAllowed(query, *lacking.call, device))
        throw LackingCall(withOtherLacks(lacking, query.plan), *lacking.call);
    } catch (const UnsupportedError& error) {
      throw withOtherLacks(error, query.plan);
    }
  }
}

Executable::Executable(QueryInput query, const Toolchain& toolchain, const StopToken& stop)
    : query_(std::move(query)),
      device_(toolchain.device),
      program_(generateFor(query_, *toolchain.target, *device_, stop)),
      kernels_(program_.steps.size()),
      expiring_(program_.steps.size()),
      tier_(firstTier(query_, device_->threadPool().threads())) {
  query_.onLoad = nullptr;
  listInputs();
  packConstants();
  device_->threadPool().parallelFor(program_.steps.size() + 1, [&](size_t task) {
    stop.check();
    if (task == 0) {
      preload(stop);
      return;
    }
    auto* pipeline = std::get_if<Pipeline>(&program_.steps[task - 1].work);
    if (pipeline == nullptr || !pipeline->ir) return;
    kernels_[task - 1] = toolchain.backend->compileTiered(std::move(*pipeline->ir), tier_, stop);
    pipeline->ir.reset();
  });
  planLifetimes();
}

std::string Executable::textOf(const Expr& expr) const { return textForUser(expr, query_.plan); }

void Executable::noteRun(const StopToken& stop) const {
  const bool repeats = hasRun_ || hasRun_.exchange(true);
  const auto isQuick = [](const auto& kernel) { return kernel && kernel->isQuick(); };
  if (repeats && tier_ == Backend::Tier::QuickOnce && std::ranges::any_of(kernels_, isQuick)) {
    device_->threadPool().parallelFor(kernels_.size(), [&](size_t step) {
      if (kernels_[step]) kernels_[step]->tune(stop);
    });
  }
  for (const auto& kernel : kernels_) {
    if (!isQuick(kernel)) continue;
    if (repeats) kernel->tuneSoon();
    kernel->noteRun();
  }
}

void Executable::listInputs() {
  std::map<Slot, bool> atRandom;
  for (const Step& step : program_.steps) {
    const auto* pipeline = std::get_if<Pipeline>(&step.work);
    for (const Slot slot :
         pipeline != nullptr ? pipeline->arguments : std::get<HostWork>(step.work).uses) {
      atRandom[slot] |= pipeline == nullptr || !std::ranges::binary_search(pipeline->scanned, slot);
    }
  }
  ColumnFlags onlyFiltered;
  for (const NodePtr& node : query_.plan.shared) {
    if (node) findOnlyFiltered(*node, nullptr, query_, onlyFiltered);
  }
  findOnlyFiltered(*query_.plan.root, nullptr, query_, onlyFiltered);
  const bool quotesStrings = std::ranges::any_of(program_.failures, [](const Failure& failure) {
    return failure.culprit && failure.culprit->isPlainString();
  });

  for (const ColumnUse& use : program_.columns) {
    if (!atRandom.contains(use.values) && !atRandom.contains(use.validity)) continue;
    const ColumnSizes sizes(*use.column);
    Inputs::Stored stored{
        .use = use,
        .atRandom = atRandom[use.values] || atRandom[use.validity] || atRandom[use.bytes],
        .keepsStrings = sizes.bytes && (quotesStrings || !onlyFiltered[use.column.get()])};
    for (const std::optional<size_t>& bytes : {sizes.values, sizes.validity, sizes.bytes}) {
      if (bytes) stored.bytes += chargeFor(*bytes);
    }
    inputs_.columns.push_back(std::move(stored));
  }
  for (const RankIndexUse& use : program_.rankIndexes) {
    if (!atRandom.contains(use.words)) continue;
    inputs_.rankIndexes.push_back(use);
    inputs_.otherBytes +=
        chargeFor(static_cast<uint64_t>(use.column->statistics().range.span()) / 4 + 8);
  }
}

void Executable::packConstants() {
  // All constants share one allocation, each aligned as a table of wide integers needs.
  constexpr size_t kAlignment = 64;
  std::string packed;
  for (const ConstantBytes& constant : program_.constants) {
    program_.slots[constant.address.index] = packed.size();
    packed += constant.bytes;
    packed.resize((packed.size() / kAlignment + 1) * kAlignment);
  }
  if (packed.empty()) return;
  inputs_.constants = allocateHost(packed.size());
  std::ranges::copy(packed, static_cast<char*>(inputs_.constants.owner.get()));
  inputs_.otherBytes += chargeFor(packed.size());
}

DeviceMemory Executable::constantsOnDevice(const StopToken& stop) const {
  if (!inputs_.constants.owner) return {};
  const auto copy = [&] {
    return ColumnArrays{.values = device_->makeResident(inputs_.constants, stop)};
  };
  return constants_.get(*device_, stop, copy).values;
}

void Executable::preload(const StopToken& stop) {
  const Stopwatch watch;
  Residency residency(*this, 0);
  if (!residency.holdsAll()) return;
  const Admission::Turn turn(budgetOf(*device_).admission(), residency.bytes(), stop);
  try {
    residency.bind(stop);
  } catch (const OutOfMemoryError&) {
    return;  // A run makes do with less.
  }
  uploadMs_ = watch.elapsedMs();
}

void Executable::planLifetimes() {
  std::map<Slot, size_t> lastUse;
  for (size_t i = 0; i < program_.steps.size(); ++i) {
    const auto& work = program_.steps[i].work;
    const auto* pipeline = std::get_if<Pipeline>(&work);
    for (const Slot slot :
         pipeline != nullptr ? pipeline->arguments : std::get<HostWork>(work).uses) {
      lastUse[slot] = i;
    }
    if (const auto& loop = program_.steps[i].loop) {
      for (auto& [slot, step] : lastUse) step = step >= loop->first ? i : step;
    }
  }
  for (const Heap& heap : program_.heaps) lastUse.erase(heap.address);
  for (const ParameterUse& use : program_.parameters) lastUse.erase(use.slot);  // Rows point there.
  for (const auto& [slot, step] : lastUse) {
    // What the last step uses includes the result.
    if (step + 1 < program_.steps.size()) expiring_[step].push_back(slot);
  }
}

}  // namespace kiln
