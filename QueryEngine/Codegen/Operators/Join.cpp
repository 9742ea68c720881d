#include <algorithm>

#include "QueryEngine/Codegen/Operators/JoinBuild.h"
#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

// What each kind of join does with the matches of a probe row.

namespace kiln {
namespace {

constexpr int kNoMatch = -1;

/// The flow of `probe` once each of its rows is paired with its matches.
Flow joinedFlow(const Row& probe, const JoinTable& table, bool keepsEveryRow) {
  Flow flow = probe.flow;
  flow.complete = flow.complete && keepsEveryRow && table.unique();
  if (!table.unique() && table.maxEntries() > 1) {
    flow.expands = true;
    flow.maxRows = static_cast<uint64_t>(
        std::min<UInt128>(UInt128{flow.maxRows} * table.maxEntries(), INT64_MAX));
  }
  return flow;
}

/// `probe` with the build row of `entry`, or with NULLs for kNoMatch.
Row padded(const Row& probe, const JoinTable& table, const Value& entry, PipelineBuilder& kernel) {
  const SqlValue number = LazyValue::rowNumber(entry, table.maxEntries())->read(kernel);
  Row row = probe;
  row.extend(table.rowAt(LazyValue::of(number.nullIf(entry == kNoMatch))));
  return row;
}

void probeInner(PipelineBuilder& kernel, const BuiltJoin& join, const Row& probe, bool marks,
                Consumer consume) {
  join.forEachMatch(kernel, probe, [&](const Row& match, const Value& entry) {
    if (marks) join.markableTable().mark(kernel, entry);
    Row row = match;
    row.flow = joinedFlow(probe, join.table(), false);
    join.consumeJoined(kernel, row, consume);
  });
}

/// Matched and padded rows meet before `consume`, so that its code is emitted once.
void probeLeft(PipelineBuilder& kernel, const BuiltJoin& join, const Row& probe, bool marks,
               Consumer consume) {
  Emitter& emit = kernel.emitter();
  const Variable progress = emit.variable(emit.constant(kI64, JoinTable::kNotStarted));
  const Variable yielded = emit.variable(emit.boolean(false));
  emit.loop([&](Label done) {
    const Variable match = emit.variable(emit.constant(kI64, kNoMatch));
    emit.block([&](Label found) {
      const auto take = [&](const Row&, const Value& entry) {
        if (marks) join.markableTable().mark(kernel, entry);
        match.set(entry);
        emit.jump(found);
      };
      join.forEachMatch(kernel, probe, take, &progress);
      emit.jumpIf(yielded.test(), done);
    });
    yielded.set(emit.boolean(true));
    Row row = padded(probe, join.table(), match.get(), kernel);
    row.flow = joinedFlow(probe, join.table(), true);
    join.consumeJoined(kernel, row, consume);
    emit.jumpIf(emit.boolean(join.table().unique()) | (match.get() == kNoMatch), done);
  });
}

void probeSingle(PipelineBuilder& kernel, const BuiltJoin& join, const Row& probe,
                 Consumer consume) {
  Emitter& emit = kernel.emitter();
  const Variable match = emit.variable(emit.constant(kI64, kNoMatch));
  join.forEachMatch(kernel, probe, [&](const Row&, const Value& entry) {
    if (!join.table().unique()) {
      kernel.raiseIf(match.get() != kNoMatch,
                     "More than one row returned by a subquery used as an expression");
    }
    match.set(entry);
  });
  consume(kernel, padded(probe, join.table(), match.get(), kernel));
}

void probeExistence(PipelineBuilder& kernel, const BuiltJoin& join, const Row& probe, bool wanted,
                    Consumer consume) {
  const SqlValue exists = join.mark(kernel, probe);
  Row row = probe;
  row.flow.complete = false;
  kernel.emitter().ifThen(wanted ? exists.isTrue() : exists.isFalse(),
                          [&] { consume(kernel, row); });
}

void markMatches(PipelineBuilder& kernel, const BuiltJoin& join, const Row& probe) {
  Emitter& emit = kernel.emitter();
  emit.block([&](Label done) {
    join.forEachMatch(kernel, probe, [&](const Row&, const Value& entry) {
      const Bool again = join.markableTable().mark(kernel, entry);
      // Whoever marked it goes on to mark all the other entries with this key.
      if (join.hasNoConditions()) emit.jumpIf(again, done);
    });
  });
  kernel.countOutput();
}

/// The pairs of a Right or Full join, followed by the build rows that are in none.
RowSet translateOuter(Query& query, const Node& node, const BuiltJoin& join, bool full) {
  const auto collect = [&](PipelineBuilder& kernel, const Row& row,
                           const std::vector<ColumnId>& columns) {
    kernel.describe("collect rows");
    RowBuffer buffer(kernel, row, {.deferred = columns});
    buffer.append(kernel, node.estimatedRows, [] { return std::vector<Cell>(); });
    return buffer.rowSet("joined rows");
  };
  std::vector<RowSet> parts;
  join.produceProbes(query, *node.inputs[0], [&](PipelineBuilder& kernel, const Row& probe) {
    (full ? probeLeft : probeInner)(kernel, join, probe, true,
                                    [&](PipelineBuilder&, const Row& row) {
                                      parts.push_back(collect(kernel, row, node.output));
                                    });
  });
  scanRowSet(query.builder(), join.markableTable().rowsMarked(false),
             [&](PipelineBuilder& kernel, const Row& row) {
               parts.push_back(collect(kernel, row, join.buildOutput()));
             });

  return concatenate(query, std::move(parts), node.output,
                     [&node, &plan = query.plan(), built = join.buildOutput()](
                         PipelineBuilder& kernel, size_t part, const Row& row, size_t position) {
                       const ColumnId id = node.output[position];
                       if (part == 0 || std::find(built.begin(), built.end(), id) != built.end()) {
                         return row[id]->read(kernel);
                       }
                       return SqlValue::null(kernel.emitter(), plan.columns[id].type);
                     });
}

}  // namespace

void produceJoin(Query& query, const Node& node, const Join& plan, Consumer consume) {
  const size_t firstStep = query.builder().program().steps.size();
  const BuiltJoin join(query, node, plan);
  query.builder().claimSteps(firstStep, node);
  join.produceProbes(query, *node.inputs[0], [&](PipelineBuilder& kernel, const Row& probe) {
    if (plan.kind == JoinKind::Inner) {
      probeInner(kernel, join, probe, false, consume);
    } else if (plan.kind == JoinKind::Left) {
      probeLeft(kernel, join, probe, false, consume);
    } else if (plan.kind == JoinKind::Single) {
      probeSingle(kernel, join, probe, consume);
    } else if (plan.kind == JoinKind::Mark) {
      Row row = probe;
      row.bind(plan.mark, LazyValue::of(join.mark(kernel, probe)));
      consume(kernel, row);
    } else {
      probeExistence(kernel, join, probe, plan.kind == JoinKind::Semi, consume);
    }
  });
}

RowSet translate(Query& query, const Node& node, const Join& plan) {
  const BuiltJoin join(query, node, plan);
  if (plan.kind == JoinKind::Right || plan.kind == JoinKind::Full) {
    return translateOuter(query, node, join, plan.kind == JoinKind::Full);
  }
  join.produceProbes(query, *node.inputs[0], [&](PipelineBuilder& kernel, const Row& probe) {
    markMatches(kernel, join, probe);
  });
  return join.markableTable().rowsMarked(plan.kind == JoinKind::RightSemi);
}

}  // namespace kiln
