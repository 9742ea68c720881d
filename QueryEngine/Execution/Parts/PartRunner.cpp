#include "QueryEngine/Execution/Parts/PartRunner.h"

#include <algorithm>
#include <bit>
#include <set>

#include "QueryEngine/Execution/Memory/BudgetedRun.h"
#include "QueryEngine/Execution/Parts/SortRuns.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Storage/TableBuilder.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

/// Each level takes at least one operator off the plan, or divides one further.
constexpr int kMostLevels = 48;
/// Of a whole query, counting those within others. More would take longer than anyone waits.
constexpr uint64_t kMostParts = 4096;
/// How many divisions within each other may fail to make their smallest part fit.
constexpr int kMostExhausted = 2;

/// Where the rows of a query go.
struct Destination {
  FunctionRef<void(ResultSet)> take;
  bool onDevice = false;  ///< Then all at once.
  bool inFiles = false;
};

/// The argument of all the node's DISTINCT aggregates, if they have the same.
ExprPtr distinctArgument(const Node& node) {
  const auto* aggregate = node.as<Aggregate>();
  if (aggregate == nullptr || !canSplit(*aggregate)) return nullptr;
  ExprPtr common;
  for (const Aggregate::Function& function : aggregate->functions) {
    if (!function.distinct) continue;
    if (common && !sameExpr(*common, *function.args.at(0))) return nullptr;
    common = function.args.at(0);
  }
  return common;
}

/// Long ranges of rows begin where a table is sliced without a copy.
uint64_t lengthOfShare(uint64_t size, uint64_t shares) {
  const uint64_t length = (size + shares - 1) / shares;
  const uint64_t step = length >= 4 * Grain::kAlignment ? Grain::kAlignment : 1;
  return (length + step - 1) / step * step;
}

/// Tells a divided node, and those above it, what share of the rows to expect.
/// @return  The owners of state that shrinks with the share.
std::set<const Node*> scaleEstimates(const std::vector<Node*>& path, double share) {
  std::set<const Node*> shrinking{nullptr, path[0]};
  path[0]->estimatedRows *= share;
  for (size_t i = 1; i < path.size(); ++i) {
    Node& node = *path[i];
    const size_t input = node.inputs[0].get() == path[i - 1] ? 0 : 1;
    const bool streams = distributesOver(node, input);
    node.estimatedRows = streams ? node.estimatedRows * share
                                 : std::min(node.estimatedRows, path[i - 1]->estimatedRows);
    if (!streams || input == 1 || isDelegating(node)) shrinking.insert(&node);
  }
  return shrinking;
}

bool holdsState(const Node& node) {
  const bool passesRows = node.as<Filter>() != nullptr || node.as<Compute>() != nullptr;
  return passesRows ? holdsState(*node.inputs[0]) : !node.inputs.empty();
}

/// What to compute on its own, so that `owner` and the parts at `divided` are not needed at once.
/// Dividing within each part instead would multiply their number.
std::optional<PlanPlace> obstacleFor(const Plan& plan, const PlanPlace& divided,
                                     const Node& owner) {
  PlanPlace place = PlanPlace::of(plan, owner);
  if (place.isAbove(divided)) {
    const PlanPlace below = place.input(divided.inputs[place.inputs.size()]);
    if (holdsState(*below.in(plan))) place = below;
  }
  return !place.isRoot() && holdsState(*place.in(plan)) ? std::optional(place) : std::nullopt;
}

class PartRunner {
 public:
  PartRunner(const Toolchain& toolchain, const StopToken& stop, const RunRequest& request,
             std::string& log)
      : toolchain_(toolchain),
        limit_(toolchain.device->memoryUse().limit),
        stop_(stop),
        request_(request),
        log_(log) {}

  void start(const QueryInput& query, const ShortageError* shortage, const Destination& to) {
    if (hasRecursion(query.plan)) throw notSupported("a recursive CTE that does not fit in memory");
    // Every reader of a shared node must see the same rows, in whichever run it ends up.
    QueryInput settled = copyOf(query);
    for (size_t i = 0; i < settled.plan.shared.size(); ++i) {
      if (settled.plan.shared[i]) spillUnrepeatable(settled, {.shared = i}, {});
    }
    if (shortage != nullptr && settled.tables.size() == query.tables.size()) {
      relieve({query, *shortage, to});
    } else {
      run(std::move(settled), to);
    }
  }

 private:
  void run(QueryInput query, const Destination& to) {
    attempt(std::move(query), to, 0, [&](const QueryInput& failed, const ShortageError& shortage) {
      relieve({failed, shortage, to});
    });
  }

  /// A query that did not fit.
  struct Problem {
    const QueryInput& query;
    const ShortageError& shortage;
    const Destination& to;
    const Node* indivisible = nullptr;  ///< It is the smallest part of a division already.
  };

  void relieve(const Problem& problem) {
    if (problem.shortage.workingBytes == 0 || level_ == kMostLevels) giveUp(problem);
    ++level_;
    const Plan& plan = problem.query.plan;
    const Node* owner = problem.shortage.owner;
    PlanPlace place = owner != nullptr ? PlanPlace::of(plan, *owner) : PlanPlace();
    if (owner == nullptr || isDelegating(*owner)) place = place.source(plan);
    divide(problem, place, place);
    --level_;
  }

  using OnShortage = FunctionRef<void(const QueryInput&, const ShortageError&)>;

  /// A division under way.
  struct Parts {
    const QueryInput& query;
    const Division& division;
    PlanPlace top;  ///< Of what runs for each part.
    const Destination& to;
    uint64_t longest;  ///< The longest range that is worth trying.
    uint64_t workingBytes = 0;
    uint64_t done = 0;
    /// What must be computed beforehand, since not even the first part fits beside it.
    std::optional<PlanPlace> obstacle;
  };

  [[noreturn]] static void giveUp(const Problem& problem) {
    const ShortageError& shortage = problem.shortage;
    if (shortage.workingBytes == 0) throw ShortageError(shortage);
    throw ShortageError(concat(shortage.what(), ". The query's ",
                               shortage.owner != nullptr ? operatorName(*shortage.owner) : "result",
                               " cannot be divided further, and needs at least ",
                               formatBytes(shortage.workingBytes), " of working memory."),
                        shortage.workingBytes, nullptr);
  }

  /// Returns the working memory that the run took; 0 if it did not fit.
  uint64_t attempt(QueryInput query, const Destination& to, uint64_t workingBytes,
                   OnShortage onShortage) {
    pruneColumns(query.plan);
    const Executable executable(std::move(query), toolchain_, stop_);
    executable.setWorkingBytes(workingBytes);
    RunRequest request = request_;
    request.onDevice = to.onDevice;
    request.inFiles = to.inFiles;
    request.streams = request.byRanges = false;
    ResultSet rows;
    try {
      rows = runWithinBudget(executable, stop_, request, nullptr);
    } catch (const ShortageError& shortage) {
      onShortage(executable.query(), shortage);
      return 0;
    }
    to.take(std::move(rows));
    return executable.workingBytes();
  }

  /// The table of all that `produce` delivers, or of at least its first `wanted` rows.
  TablePtr collect(const Plan& plan, FunctionRef<void(const Destination&)> produce,
                   uint64_t wanted = UINT64_MAX) {
    std::vector<Field> fields;
    for (const Plan::Output& output : plan.outputs) {
      fields.push_back({output.name, plan.columns[output.column].type});
    }
    TableBuilder table(std::move(fields), *toolchain_.device, stop_);
    const auto take = [&](ResultSet rows) {
      if (table.rows() < wanted) table.add(std::move(rows.batches));
    };
    produce({take});
    return table.finish("an intermediate result");
  }

  TablePtr collect(const QueryInput& query, uint64_t wanted = UINT64_MAX) {
    return collect(query.plan, [&](const Destination& to) { run(copyOf(query), to); }, wanted);
  }

  static QueryInput queryFor(const QueryInput& query, const PlanPlace& place) {
    QueryInput narrowed = copyOf(query);
    narrowTo(narrowed, place);
    return narrowed;
  }

  /// Computes a node now, and has the query read its rows from the host.
  void spill(QueryInput& query, const PlanPlace& place) {
    NodePtr& node = place.in(query.plan);
    if (node->as<Scan>() == nullptr) replaceWithTable(query, node, collect(queryFor(query, place)));
  }

  /// Runs the query with the node at `place` in parts.
  /// @param through  That node or one above it, which each part must pass through.
  void divide(const Problem& problem, const PlanPlace& place, const PlanPlace& through) {
    QueryInput query = copyOf(problem.query);
    const Node& node = *place.in(problem.query.plan);
    if (const auto* scan = node.as<SharedScan>()) {
      unshare(query, scan->index, *place.in(query.plan));
    } else if (node.as<Limit>() != nullptr) {
      spillLimit(query, place);
    } else if (node.as<Sort>() != nullptr) {
      return divideSort(problem, std::move(query), place);
    } else if (auto byRows = divideByRows(query, place); byRows && &node != problem.indivisible) {
      return runDivided(problem, std::move(query), *byRows, through);
    } else {
      return divideKeyed(problem, std::move(query), place, through);
    }
    run(std::move(query), problem.to);
  }

  /// Makes `reader` a Scan of the shared rows on the host.
  void unshare(QueryInput& query, size_t index, Node& reader) {
    spill(query, {.shared = index});
    const Scan& stored = *query.plan.shared[index]->as<Scan>();
    const SharedScan& shared = *reader.as<SharedScan>();
    Scan scan{.table = stored.table, .keyFilters = shared.keyFilters};
    for (const auto& [source, column] : shared.columns) {
      const auto binding = std::ranges::find(stored.columns, source, &Scan::Binding::column);
      scan.columns.push_back({binding->field, column});
    }
    reader.op = std::move(scan);
  }

  void spillLimit(QueryInput& query, const PlanPlace& place) {
    NodePtr& node = place.in(query.plan);
    const Limit limit = *node->as<Limit>();
    const uint64_t end =
        limit.offset + std::min(limit.count.value_or(UINT64_MAX), UINT64_MAX - limit.offset);
    node->inputs[0]->output = node->output;
    const TablePtr all = collect(queryFor(query, place.input(0)), end);
    replaceWithTable(query, node,
                     all->slice(std::min(limit.offset, all->rows()), std::min(end, all->rows())));
  }

  void divideSort(const Problem& problem, QueryInput query, const PlanPlace& place) {
    NodePtr& node = place.in(query.plan);
    const std::optional<uint64_t> limit = node->as<Sort>()->limit;
    const bool sortFailed = problem.shortage.owner == place.in(problem.query.plan).get();
    if (limit && !sortFailed) {
      if (place.isRoot()) return sortAll(problem, std::move(query), place);
      spill(query, place);
      return run(std::move(query), problem.to);
    }
    if (limit) {
      // The first rows of each part are merged by the same Sort.
      const PlanPlace source = place.input(0).source(query.plan);
      if (keepsFew(*node->as<Sort>())) return divide(problem, source, source);
      return sortAll(problem, std::move(query), place);
    }
    computeSortKeys(query.plan, *node);
    spill(query, place.input(0));
    const auto runs =
        divideIntoRuns(query, place, limit_, [&](QueryInput sample) { return collect(sample); });
    if (!runs) giveUp(problem);
    runDivided(problem, std::move(query), *runs, place);
  }

  /// Of a Sort with a limit too large to help.
  void sortAll(const Problem& problem, QueryInput query, const PlanPlace& place) {
    NodePtr& node = place.in(query.plan);
    const Limit limit{.count = std::exchange(node->as<Sort>()->limit, std::nullopt)};
    node = makeNode(limit, std::move(node));
    node->output = node->inputs[0]->output;
    node->inputs[0]->estimatedRows = node->inputs[0]->inputs[0]->estimatedRows;
    spillLimit(query, place);
    run(std::move(query), problem.to);
  }

  void divideKeyed(const Problem& problem, QueryInput query, const PlanPlace& place,
                   const PlanPlace& through) {
    const Node& node = *place.in(problem.query.plan);
    std::optional<Division> byKeys;
    if (&node != problem.indivisible) byKeys = divideByKeys(query.plan, place, level_);

    // With few groups it is the values of a DISTINCT that take the room.
    const ExprPtr distinct = distinctArgument(node);
    if (distinct && &node == problem.shortage.owner &&
        (!byKeys || node.estimatedRows * 64 < node.inputs[0]->estimatedRows)) {
      const PlanPlace partial = splitAt(query.plan, place, true);
      return runDivided(problem, std::move(query), divideByValue(partial, distinct, level_),
                        std::nullopt);
    }
    if (byKeys) return runDivided(problem, std::move(query), *byKeys, through);

    // One key has too many rows, or there is no key.
    if (node.as<Join>() != nullptr && distributesOver(node, 1) && &node == problem.shortage.owner) {
      return divide(problem, place.input(1).source(query.plan), place);
    }
    if (const auto* aggregate = node.as<Aggregate>();
        aggregate != nullptr && &node == problem.shortage.owner && canSplit(*aggregate) &&
        std::ranges::none_of(aggregate->functions, &Aggregate::Function::distinct)) {
      // What grows with the rows of a group is the strings that are computed for them.
      const PlanPlace source = place.input(0).source(query.plan);
      return divide(problem, source, source);
    }
    const bool fits = &node != problem.shortage.owner && !node.inputs.empty();
    if (!fits || place.isRoot()) giveUp(problem);
    spill(query, place);
    run(std::move(query), problem.to);
  }

  /// Each part must see the same rows from what all parts compute again.
  void spillUnrepeatable(QueryInput& query, const PlanPlace& place,
                         const std::set<const Node*>& except) {
    const Node& node = *place.in(query.plan);
    if (!except.contains(&node) && !isRepeatable(node)) return spill(query, place);
    for (size_t i = 0; i < node.inputs.size(); ++i)
      spillUnrepeatable(query, place.input(i), except);
  }

  /// Moves into the parts what can shrink the rows of `top` there. Returns the new top.
  /// @param sinkFailed  It is what did not fit.
  PlanPlace addPartialSink(Plan& plan, const PlanPlace& top, bool sinkFailed) const {
    if (top.isTop()) return top;
    const Node& sink = *top.parent().in(plan);
    NodePtr& rows = top.in(plan);
    if (const auto* aggregate = sink.as<Aggregate>()) {
      const bool shrinks = aggregate->keys.empty() || 2 * sink.estimatedRows < rows->estimatedRows;
      if ((shrinks || sinkFailed) && canSplit(*aggregate))
        return splitAt(plan, top.parent(), false);
    } else if (const auto* sort = sink.as<Sort>(); sort != nullptr && keepsFew(*sort)) {
      rows = makeNode(*sort, std::move(rows));
      rows->output = rows->inputs[0]->output;
      rows->estimatedRows = sink.estimatedRows;
    }
    return top;
  }

  bool keepsFew(const Sort& sort) const { return sort.limit && *sort.limit <= limit_ / 4096; }

  /// @param through  See `divide`; nothing if the node's own rows are to be collected.
  void runDivided(const Problem& problem, QueryInput query, Division division,
                  const std::optional<PlanPlace>& through) {
    const Node& node = *division.place.in(query.plan);
    PlanPlace top = through ? through->sink(query.plan) : division.place;
    const std::vector<Node*> path = division.place.upTo(top, query.plan);
    spillUnrepeatable(query, top, {path.begin(), path.end()});
    const bool sinkFailed = through && !top.isTop() &&
                            top.parent().in(problem.query.plan).get() == problem.shortage.owner;
    if (through) top = addPartialSink(query.plan, top, sinkFailed);
    division.place = PlanPlace::of(query.plan, node);

    const uint64_t count = std::bit_ceil(
        std::clamp<uint64_t>(problem.shortage.workingBytes / (limit_ / 2 + 1) + 1, 2, 64));
    if (outerParts_ * count > kMostParts) giveUp(problem);
    std::optional<PlanPlace> obstacle;
    const auto produce = [&](const Destination& to) {
      Parts parts{query, division, top, to, lengthOfShare(division.size, count)};
      runRange(parts, 0, division.size, parts.longest);
      obstacle = parts.obstacle;
      if (obstacle) return;
      if (division.restrictToRest) tryPart(parts, 0, 0);
      log_ += concat("  ", operatorName(node), " in ", parts.done, ' ', division.name, '\n');
    };
    if (top.isRoot()) {
      if (problem.to.onDevice) giveUp(problem);
      produce(problem.to);
      if (!obstacle) return;
    } else if (TablePtr rows = collect(queryFor(query, top).plan, produce); !obstacle) {
      replaceWithTable(query, top.in(query.plan), std::move(rows));
    }
    if (obstacle) spill(query, *obstacle);
    run(std::move(query), problem.to);
  }

  /// Runs [begin, end) in parts of up to `length`, and halves those that do not fit.
  void runRange(Parts& parts, uint64_t begin, uint64_t end, uint64_t length) {
    while (begin < end && !parts.obstacle) {
      const uint64_t next = begin + std::min({end - begin, length, parts.longest});
      if (!tryPart(parts, begin, next)) {
        const uint64_t half = lengthOfShare(next - begin, 2);
        if (begin == 0) parts.longest = half;  // The others are probably no smaller.
        runRange(parts, begin, next, half);
      }
      begin = next;
    }
  }

  /// False if a shorter range should be tried. An empty one stands for the rows that are in none.
  bool tryPart(Parts& parts, uint64_t begin, uint64_t end) {
    const Division& division = parts.division;
    QueryInput part = copyOf(parts.query);
    const std::vector<const Node*> copies = allNodes(part.plan);
    const std::vector<Node*> path = division.place.upTo(parts.top, part.plan);
    if (begin == end) {
      division.restrictToRest(*path[0]);
    } else {
      division.restrict(part, *path[0], begin, end);
    }
    const std::set<const Node*> shrinking =
        scaleEstimates(path, static_cast<double>(end - begin) / static_cast<double>(division.size));
    if (!parts.top.isRoot()) narrowTo(part, parts.top);

    bool done = true;
    const auto onShortage = [&](const QueryInput& failed, const ShortageError& shortage) {
      const bool shrinks = shortage.workingBytes > 0 && shrinking.contains(shortage.owner);
      done = !shrinks || end - begin <= division.size / (kMostParts / outerParts_) + 1;
      if (!done) return;
      const auto copy = std::ranges::find(copies, shortage.owner);
      if (!shrinks && parts.done == 0 && copy != copies.end()) {
        const Node& owner = *allNodes(parts.query.plan)[copy - copies.begin()];
        parts.obstacle = obstacleFor(parts.query.plan, division.place, owner);
        if (parts.obstacle) return;
      }
      const Problem problem{failed, shortage, parts.to, shrinks ? path[0] : nullptr};
      if (shrinks && ++exhausted_ > kMostExhausted) giveUp(problem);
      const uint64_t outer = outerParts_;
      outerParts_ = std::min(kMostParts, outer * ((division.size - 1) / parts.longest + 1));
      relieve(problem);
      outerParts_ = outer;
      if (shrinks) --exhausted_;
    };
    parts.workingBytes = std::max(
        parts.workingBytes, attempt(std::move(part), parts.to, parts.workingBytes, onShortage));
    if (done) ++parts.done;
    return done;
  }

  const Toolchain& toolchain_;
  uint64_t limit_;
  const StopToken& stop_;
  const RunRequest& request_;
  std::string& log_;
  int level_ = 0;
  int exhausted_ = 0;
  uint64_t outerParts_ = 1;  ///< Of the divisions that the present one is within.
};

}  // namespace

ResultSet runInParts(const QueryInput& query, const ShortageError* shortage,
                     const Toolchain& toolchain, const StopToken& stop, const RunRequest& request,
                     std::string& log) {
  ResultSet all;
  const auto take = [&all](ResultSet rows) {
    all.fields = std::move(rows.fields);
    all.gpu = rows.gpu;
    std::ranges::move(rows.batches, std::back_inserter(all.batches));
  };
  // On the CPU, parts that gathered in memory would defeat the limit.
  const Destination caller{take, request.onDevice, worksInHostMemory(*toolchain.device)};
  PartRunner(toolchain, stop, request, log).start(query, shortage, caller);
  return all;
}

}  // namespace kiln
