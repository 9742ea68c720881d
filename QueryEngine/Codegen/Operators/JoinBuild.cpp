#include "QueryEngine/Codegen/Operators/JoinBuild.h"

#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Bits of `markFacts_`.
constexpr int kHasRows = 0;
constexpr int kHasNull = 1;

bool contains(const std::vector<ColumnId>& columns, ColumnId column) {
  return std::find(columns.begin(), columns.end(), column) != columns.end();
}

bool yieldsBuildRows(JoinKind kind) {
  return kind == JoinKind::Right || kind == JoinKind::Full || kind == JoinKind::RightSemi ||
         kind == JoinKind::RightAnti;
}

std::string_view kindName(JoinKind kind) {
  static constexpr std::array kNames{"inner", "left", "right",      "full",       "single",
                                     "semi",  "anti", "right semi", "right anti", "mark"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace

BuiltJoin::BuiltJoin(Query& query, const Node& node, const Join& join)
    : join_(join), estimatedRows_(node.estimatedRows) {
  const Node& build = *node.inputs[1];
  if (join.kind == JoinKind::Mark) takeMarkAsKey(build.output);

  for (const ColumnId column : node.output) {
    if (contains(build.output, column)) buildOutput_.push_back(column);
  }
  const auto noteTested = [&](ColumnId column) {
    if (contains(build.output, column)) buildTested_.push_back(column);
  };
  for (const ExprPtr& condition : join_.conditions) forEachColumn(*condition, noteTested);
  if (join_.markCondition) forEachColumn(*join_.markCondition, noteTested);

  if (!tryPositional(query, build)) {
    produce(query, build, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& row) {
      constexpr uint64_t kRowsToTryInTurn = 16;
      const bool areFew = row.flow.maxRows <= kRowsToTryInTurn && !isForced(Forced::HashJoins);
      if (join_.keys.empty() && !join_.uniqueBuild && !areFew) {
        bounds_ = findRangeBounds(join_.conditions, build.output);
      }
      insert(query, kernel, row, node);
    });
    table_->finish(query.builder());
  }
  query.publish(join, table_);

  const std::string keys = kiln::join(join_.keys, " AND ", [&](const Join::Key& key) {
    return concat(query.text(*key.probe), " = ", query.text(*key.build));
  });
  description_ = concat("probe ", kindName(join.kind), " join ", join.id,
                        keys.empty() ? "" : " on ", keys, " (", table_->kind(), ')');
}

void BuiltJoin::takeMarkAsKey(const std::vector<ColumnId>& buildColumns) {
  const ExprPtr condition = join_.markCondition;
  if (!condition || !condition->isCall("=") || !join_.keys.empty() || !hasNoConditions()) return;
  const auto usesOnly = [&](const Expr& expr, bool buildSide) {
    bool only = true;
    forEachColumn(expr,
                  [&](ColumnId id) { only = only && contains(buildColumns, id) == buildSide; });
    return only;
  };
  for (const size_t probe : {0, 1}) {
    if (!usesOnly(*condition->args[probe], false) || !usesOnly(*condition->args[1 - probe], true)) {
      continue;
    }
    join_.keys = {{condition->args[probe], condition->args[1 - probe]}};
    join_.markCondition = nullptr;
    join_.uniqueBuild = false;
    markIsKey_ = true;
    return;
  }
}

bool BuiltJoin::tryPositional(Query& query, const Node& build) {
  const auto* scan = build.as<Scan>();
  if (scan == nullptr || !scan->keyFilters.empty() || markIsKey_ || yieldsBuildRows(join_.kind) ||
      join_.keys.size() != 1 || !join_.keys[0].build->isColumn()) {
    return false;
  }
  ColumnPtr key;
  std::map<ColumnId, StoredPtr> columns;
  for (const auto& [field, id] : scan->columns) {
    const ColumnPtr column = query.table(*scan).column(field);
    columns[id] = query.builder().stored(column);
    if (id == join_.keys[0].build->column) key = column;
  }
  if (!locatesRows(*key)) return false;
  table_ = makePositionalTable(query.builder(), key, std::move(columns));
  return true;
}

void BuiltJoin::insert(Query& query, PipelineBuilder& kernel, const Row& input, const Node& node) {
  Emitter& emit = kernel.emitter();
  const bool markable = yieldsBuildRows(join_.kind);
  const bool testsExistence = buildOutput_.empty() && hasNoConditions() && !join_.markCondition &&
                              (join_.kind == JoinKind::Semi || join_.kind == JoinKind::Anti ||
                               join_.kind == JoinKind::Mark);
  Row row = input;
  BuildRow build{.row = row,
                 .payload = {.copied = buildTested_, .deferred = buildOutput_},
                 .estimatedRows = node.inputs[1]->estimatedRows,
                 .estimatedProbes = node.inputs[0]->estimatedRows,
                 .estimatedMatches = node.estimatedRows,
                 .unique = join_.uniqueBuild || testsExistence,
                 .mayRepeat = !join_.uniqueBuild,
                 .markable = markable,
                 .wantedKeySets = query.filteredKeys(join_),
                 .maxBitmapBits = query.maxBitmapBits()};
  if (markIsKey_) {
    markFacts_ = Bitmap(kernel, kHasNull + 1);
    markFacts_.set(kernel, emit.constant(kI32, kHasRows), false);
  }

  emit.block([&](Label skip) {
    for (const Join::Key& key : join_.keys) {
      const Lazy source = row.evaluateLazily(kernel, *key.build);
      SqlValue part = keyPart(source->read(kernel));
      // NULL equals nothing, so no probe could ever find such a row.
      if (part.facts.nullable && !key.nullSafe && !markable) {
        emit.ifThen(part.isNull, [&] {
          if (markIsKey_) markFacts_.set(kernel, emit.constant(kI32, kHasNull), false);
          emit.jump(skip);
        });
        part = part.assumeNotNull();
        row.flow.complete = false;
      }
      build.key.push_back(std::move(part));
      if (join_.keys.size() == 1) build.keyColumn = source;
    }
    if (bounds_.empty()) table_ = tryBuildDirectTable(kernel, build);
    if (!table_) {
      std::unique_ptr<MarkableJoinTable> built = bounds_.empty()
                                                     ? buildChainedTable(kernel, build)
                                                     : buildRangeTable(kernel, build, bounds_);
      markable_ = built.get();
      table_ = std::move(built);
    }
  });
  kernel.describe(concat("build join ", join_.id, " (", table_->kind(), ')'));
}

Key BuiltJoin::keyOf(PipelineBuilder& kernel, const Row& probe, Label none) const {
  Key key;
  for (const Join::Key& each : join_.keys) {
    const SqlValue part = keyPart(probe.evaluate(kernel, *each.probe));
    if (!each.nullSafe) kernel.emitter().jumpIf(part.isNull, none);
    key.push_back(each.nullSafe ? part : part.assumeNotNull());
  }
  return key;
}

void BuiltJoin::produceProbes(Query& query, const Node& probes, Consumer consume) const {
  std::vector<ExprPtr> keys;
  for (const Join::Key& key : join_.keys) keys.push_back(key.probe);
  produce(query, probes, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& probe) {
    // Prefetching works the keys out once more.
    if (addCost(RowCost::Light, keys) == RowCost::Heavy) return consume(kernel, probe);
    table_->afterPrefetch(
        kernel, [&](Label none) { return keyOf(kernel, probe, none); },
        [&] { consume(kernel, probe); });
  });
}

void BuiltJoin::forEachMatch(PipelineBuilder& kernel, const Row& probe,
                             FunctionRef<void(const Row&, const Value&)> body,
                             const Variable* progress) const {
  Emitter& emit = kernel.emitter();
  kernel.describe(description_);
  emit.block([&](Label none) {
    Key key = keyOf(kernel, probe, none);
    for (const RangeBound& bound : bounds_) {
      emit.jumpIf(kernel.argument(markable_->entryCount()) == 0, none);  // A limit may fail.
      const SqlValue limit = probe.evaluate(kernel, *bound.limit);
      emit.jumpIf(limit.isNull, none);
      key.push_back(limit.assumeNotNull());
    }
    const auto tryEntry = [&](const Value& entry) {
      Row joined = probe;
      joined.extend(table_->rowAt(LazyValue::rowNumber(entry, table_->maxEntries())));
      emit.block([&](Label mismatch) {
        joined.require(kernel, join_.conditions, mismatch);
        body(joined, entry);
      });
    };
    table_->forEachEntry(kernel, key, tryEntry, progress);
  });
}

void BuiltJoin::consumeJoined(PipelineBuilder& kernel, const Row& row, Consumer consume) const {
  Lazy index;
  std::vector<ArrayPtr> arrays;
  double bytes = 0;
  for (const ColumnId id : buildOutput_) {
    const ColumnPtr column = row[id]->origin();
    if (!column || column->statistics().sequential || (index && row[id]->index() != index))
      continue;
    index = row[id]->index();
    arrays.push_back(row[id]->column()->values);
    bytes += static_cast<double>(column->rows() * arrays.back()->stride);
  }
  const bool inOrder = std::ranges::any_of(join_.keys, [&](const Join::Key& key) {
    return key.probe->isColumn() && row[key.probe->column]->isSorted();
  });
  if (!index || inOrder || !kernel.gainsByPrefetching(bytes, estimatedRows_, kLastCacheBytes / 2))
    return consume(kernel, row);
  kernel.later(
      index->read(kernel).bits.toUnsigned(kI64),
      [&](const Value& place) {
        for (const ArrayPtr& array : arrays) array->prefetchRecord(kernel, place);
      },
      [&] { consume(kernel, row); });
}

SqlValue BuiltJoin::mark(PipelineBuilder& kernel, const Row& probe) const {
  Emitter& emit = kernel.emitter();
  const Variable found = emit.variable(emit.boolean(false));
  const Variable unknown = emit.variable(emit.boolean(false));
  emit.block([&](Label decided) {
    forEachMatch(kernel, probe, [&](const Row& joined, const Value&) {
      Bool matches = emit.boolean(true);
      if (join_.markCondition) {
        const SqlValue outcome = joined.evaluate(kernel, *join_.markCondition);
        unknown.set(unknown.test() | outcome.isNull);
        matches = outcome.isTrue();
      }
      found.set(matches);
      emit.jumpIf(matches, decided);
    });
  });
  if (markIsKey_) {
    const auto fact = [&](int bit) { return markFacts_.test(kernel, emit.constant(kI32, bit)); };
    const Bool isNull = probe.evaluate(kernel, *join_.keys[0].probe).isNull;
    unknown.set(fact(kHasNull) | (isNull & fact(kHasRows)));
  }
  const SqlValue mark = SqlValue::boolean(found.test());
  return markIsKey_ || join_.markCondition ? mark.nullIf(unknown.test() & !found.test()) : mark;
}

}  // namespace kiln
