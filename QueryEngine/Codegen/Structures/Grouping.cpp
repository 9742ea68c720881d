#include "QueryEngine/Codegen/Structures/Grouping.h"

#include <algorithm>

#include "QueryEngine/Codegen/Structures/Bitmap.h"
#include "QueryEngine/Codegen/Structures/GroupPartitions.h"
#include "QueryEngine/Codegen/Structures/GroupingCosts.h"
#include "QueryEngine/Codegen/Structures/ScaledSum.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::vector<IrType> workerTypes(PipelineBuilder& kernel, const GroupedRow& input) {
  const Flow& flow = input.row.flow;
  const uint64_t rows = flow.expands
                            ? flow.maxRows
                            : std::min(flow.maxRows, kernel.builder().traits().maxRowsPerWorker);
  return typesFor(input.accumulators, rows);
}

/// One accumulator's state. Words that may be doubles stay apart: as one wide integer, they would
/// move between two kinds of register for every row.
class LocalPart {
 public:
  LocalPart(PipelineBuilder& kernel, const Accumulator& accumulator, IrType type) : type_(type) {
    const bool isVector = accumulator.kind == Accumulator::Kind::SlicedSum;
    if (isVector || (!accumulator.holdsDoubles() && !accumulator.user)) {
      word_ = isVector ? ScaledSum::kSlices : type;
      words_.push_back(kernel.workerVariable(word_));
      return;
    }
    word_ = accumulator.user ? kI64 : kF64;
    for (int bit = 0; bit < type.bits; bit += 64) words_.push_back(kernel.workerVariable(word_));
  }

  Value get() const {
    if (words_.size() == 1) return words_[0].get().bitcast(type_);
    Value state = words_[0].get().bitcast(kI64).toUnsigned(type_);
    for (size_t i = 1; i < words_.size(); ++i) {
      state = state | (words_[i].get().bitcast(kI64).toUnsigned(type_) << (64 * i));
    }
    return state;
  }

  void set(const Value& state) const {
    if (words_.size() == 1) return words_[0].set(state.bitcast(word_));
    for (size_t i = 0; i < words_.size(); ++i) {
      words_[i].set(shiftRightUnsigned(state, 64 * i).to(kI64).bitcast(word_));
    }
  }

  void clear() const {
    for (const Variable& word : words_) word.set(0);
  }

 private:
  IrType type_;
  IrType word_;
  std::vector<Variable> words_;
};

/// A group's state in one worker's registers.
class LocalState {
 public:
  LocalState(PipelineBuilder& kernel, const GroupedRow& input) {
    const std::vector<IrType> types = workerTypes(kernel, input);
    for (size_t i = 0; i < types.size(); ++i) {
      parts_.emplace_back(kernel, input.accumulators[i], types[i]);
    }
  }

  void add(PipelineBuilder& kernel, const GroupedRow& input) const {
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Accumulator& accumulator = input.accumulators[i];
      const Value state = parts_[i].get();
      parts_[i].set(accumulator.combine(kernel, state,
                                        accumulator.convert(input.contributions[i], state.type())));
    }
  }

  /// Returns the state and clears it.
  std::vector<Value> take() const {
    std::vector<Value> values;
    for (const LocalPart& part : parts_) {
      values.push_back(part.get());
      part.clear();
    }
    return values;
  }

 private:
  std::vector<LocalPart> parts_;
};

/// After the loop: folds all workers' states of one group into the table.
void reduceInto(PipelineBuilder& kernel, const GroupTable& table, const Value& slot,
                std::vector<Value> states) {
  const std::vector<Accumulator>& accumulators = table.shape().accumulators;
  for (size_t i = 0; i < states.size(); ++i) {
    states[i] = accumulators[i].convert(states[i], accumulators[i].type);
  }
  kernel.worker().reduce(
      states,
      [&](size_t i, const Value& a, const Value& b) {
        return accumulators[i].combine(kernel, a, b);
      },
      [&](const std::vector<Value>& totals) { table.accumulate(kernel, slot, totals); });
}

void aggregateInRegisters(PipelineBuilder& kernel, const GroupTablePtr& table,
                          const GroupedRow& input) {
  const LocalState state(kernel, input);
  table->find(kernel, input.key);  // Stores the payload.
  state.add(kernel, input);
  kernel.afterLoop([&kernel, table, state] {
    reduceInto(kernel, *table, kernel.emitter().constant(kI64, 0), state.take());
  });
}

void aggregatePrivately(PipelineBuilder& kernel, const GroupTablePtr& table,
                        const GroupedRow& input, uint64_t slots) {
  Emitter& emit = kernel.emitter();
  const std::vector<IrType> types = workerTypes(kernel, input);
  const Value slot = table->find(kernel, input.key).slot.to(kI32);
  std::vector<std::function<Value(const Value&)>> arrays;
  for (size_t i = 0; i < types.size(); ++i) {
    const Accumulator& accumulator = input.accumulators[i];
    const Value address = arrays.emplace_back(kernel.worker().privateArray(types[i], slots))(slot);
    emit.store(address, accumulator.combine(kernel, emit.load(types[i], address),
                                            accumulator.convert(input.contributions[i], types[i])));
  }
  kernel.afterLoop([&kernel, &emit, table, types, arrays, slots] {
    emit.forRange(
        emit.constant(kI32, 0), slots, 1,
        [&](const Value& each) {
          std::vector<Value> states(types.size());
          for (size_t i = 0; i < types.size(); ++i)
            states[i] = emit.load(types[i], arrays[i](each));
          reduceInto(kernel, *table, each.toUnsigned(kI64), std::move(states));
        },
        Unroll::Never);
  });
}

/// Touches the table once for each run of equal keys.
void aggregateRuns(PipelineBuilder& kernel, const GroupTablePtr& table, const GroupedRow& input) {
  constexpr int kNoRun = -1;
  Emitter& emit = kernel.emitter();
  const LocalState state(kernel, input);
  const Value packed = table->shape().keys.pack(kernel, input.key);
  const Variable runKey = kernel.workerVariable(packed.type(), -1);  // No key packs to all ones.
  const Variable slot = kernel.workerVariable(kI64, kNoRun);
  const auto endRun = [&kernel, &emit, table, state, slot] {
    emit.ifThen(slot.get() != kNoRun, [&] { table->accumulate(kernel, slot.get(), state.take()); });
  };
  emit.ifThen(packed != runKey.get(), [&] {
    endRun();
    slot.set(table->find(kernel, input.key).slot);
    runKey.set(packed);
  });
  state.add(kernel, input);
  kernel.afterLoop(endRun);
}

/// Calls `fold` with a row's contributions, or once for the rows of one group that neighbouring
/// workers have, which would otherwise wait for each other.
void mergeNeighbours(PipelineBuilder& kernel, const GroupedRow& input, Worker::Deliver fold) {
  constexpr double kRowsThatRepayCompiling = 1 << 21;
  const KeyWords keys{KeyLayout(input.key)};
  const auto isPlain = [](const Accumulator& each) {
    return !each.needsLock() && !each.staysInTable() && !each.user;
  };
  const int most = kernel.worker().mostMerged();
  if (most == 1 || keys.hasAddresses() || !std::ranges::all_of(input.accumulators, isPlain) ||
      (input.estimatedRows < kRowsThatRepayCompiling && !isForced(Forced::MergedRows))) {
    return fold(input.contributions);
  }
  std::vector<Value> values;
  for (const Accumulator& each : input.accumulators)
    values.push_back(each.convert(input.contributions[values.size()], each.typeFor(most)));
  kernel.worker().mergeEqual(
      keys.encode(kernel, input.key), values,
      [&](size_t i, const Value& a, const Value& b) {
        return input.accumulators[i].combine(kernel, a, b);
      },
      fold);
}

/// An array tells its groups from empty slots by an accumulator that is not zero.
void markPresence(PipelineBuilder& kernel, GroupedRow& input) {
  if (std::ranges::any_of(input.accumulators, &Accumulator::marksGroups)) return;
  if (input.key.empty() && !input.accumulators.empty()) return;
  // A count takes no access of its own, if it is added with other sums.
  const bool counts =
      kernel.builder().traits().addsWordsAtOnce &&
      std::ranges::count(input.accumulators, Accumulator::Kind::Sum, &Accumulator::kind) > 0;
  input.accumulators.push_back(counts ? Accumulator::sum({1, 1}, input.row.flow.maxRows)
                                      : Accumulator{.kind = Accumulator::Kind::Max,
                                                    .type = kI32,
                                                    .neverZero = true,
                                                    .onlyMarks = true});
  input.contributions.push_back(kernel.emitter().constant(kI32, 1));
}

}  // namespace

PendingGroups aggregateRow(PipelineBuilder& kernel, GroupedRow input) {
  ProgramBuilder& builder = kernel.builder();
  const Target::Traits& traits = builder.traits();
  GroupTable::Shape shape{.keys = KeyLayout(input.key), .estimatedGroups = input.estimatedGroups};
  const uint64_t domain = shape.keys.domain().value_or(UINT64_MAX);
  shape.maxGroups = std::min(domain, input.row.flow.maxRows);
  shape.direct = suitsArray(shape.keys, input.estimatedGroups, input.estimatedRows);
  if (shape.direct) markPresence(kernel, input);
  shape.accumulators = input.accumulators;
  shape.expands = input.row.flow.expands;

  size_t stateBytes = 0;
  for (const IrType type : workerTypes(kernel, input)) stateBytes += type.bytes();
  const bool canLeaveTable = std::ranges::none_of(input.accumulators, &Accumulator::staysInTable);
  const bool inRegisters = canLeaveTable && domain == 1;
  const bool privately =
      canLeaveTable && shape.direct && suitsPrivateArrays(kernel, input, domain * stateBytes);
  const bool inRuns =
      canLeaveTable && input.sortedKey && shape.keys.domain() && kernel.worker().visitsNeighbours();
  std::optional<TeamTable::Size> team;
  if (!inRegisters && !privately && !inRuns) {
    shape.replicas =
        chooseReplicas(kernel.builder(), input,
                       shape.direct ? static_cast<double>(domain) : input.estimatedGroups);
    if (!input.key.empty()) team = chooseTeamTable(kernel, input, shape);
    if (team) shape.replicas = 1;
    if (!team && shape.replicas == 1 && !shape.direct && suitsPartitions(kernel.builder(), input)) {
      kernel.describe("partition by the groups' keys");
      kernel.countOutput();
      return [&builder, partitions = GroupPartitions(kernel, input, shape)] {
        return partitions.group(builder);
      };
    }
    shape.mostlyFound = !shape.direct && !team && shape.keys.domain() && traits.addsWordsAtOnce &&
                        input.estimatedRows >= 32 * input.estimatedGroups;
  }

  auto table = std::make_shared<const GroupTable>(kernel, shape, input.row, input.payload);
  std::string method;
  if (inRegisters) {
    method = "in registers, then ";
    aggregateInRegisters(kernel, table, input);
  } else if (privately) {
    method = "in private accumulators, then ";
    aggregatePrivately(kernel, table, input, domain);
  } else if (inRuns) {
    method = "runs of equal keys, then ";
    aggregateRuns(kernel, table, input);
  } else if (team) {
    method =
        team->isCache ? "common keys in each team's memory, then " : "in each team's memory, then ";
    mergeNeighbours(kernel, input, [&](const std::vector<Value>& values) {
      const Value slot = table->find(kernel, input.key).slot;
      TeamTable::accumulate(kernel, input.row.flow, table, *team, slot, values);
    });
  } else {
    mergeNeighbours(kernel, input, [&](const std::vector<Value>& values) {
      table->add(kernel, input.key, values, input.estimatedRows);
    });
  }
  kernel.describe(concat("aggregate ", method, "into ", table->kind()));
  kernel.countOutput();
  return [&builder, table] { return mergeReplicas(builder, table); };
}

GroupTablePtr aggregateAside(PipelineBuilder& kernel, const GroupedRow& input, bool asArray) {
  GroupTable::Shape shape{.keys = KeyLayout(input.key),
                          .accumulators = input.accumulators,
                          .estimatedGroups = input.estimatedGroups};
  const uint64_t domain = shape.keys.domain().value_or(UINT64_MAX);
  shape.maxGroups = std::min(domain, input.row.flow.maxRows);
  shape.direct = asArray || suitsArray(shape.keys, input.estimatedGroups, input.estimatedRows);
  shape.replicas = chooseReplicas(
      kernel.builder(), input, shape.direct ? static_cast<double>(domain) : input.estimatedGroups);
  auto table = std::make_shared<const GroupTable>(kernel, shape, input.row, input.payload);
  table->accumulate(kernel, table->find(kernel, input.key).slot, input.contributions);
  return table;
}

GroupTablePtr mergeReplicas(ProgramBuilder& builder, const GroupTablePtr& table) {
  if (table->shape().replicas == 1) return table;
  RowSet partial = table->slots();
  partial.name = "the replicas";
  partial.rowAt = [](PipelineBuilder&, const Lazy&) { return Row(); };
  GroupTable::Shape shape = table->shape();
  shape.replicas = 1;
  shape.mostlyFound = false;

  GroupTablePtr merged;
  scanRowSet(builder, partial, [&](PipelineBuilder& kernel, const Row& row) {
    const GroupTable::Group group = table->groupAt(kernel, row.flow.position);
    merged = std::make_shared<GroupTable>(kernel, shape, group.payload, table->payloadColumns());
    merged->add(kernel, group.key, group.states, shape.estimatedGroups);
    kernel.describe(concat("merge into ", merged->kind()));
    kernel.countOutput();
  });
  return merged;
}

Bool isFirstWithKey(PipelineBuilder& kernel, const Flow& flow, const Key& key, double estimatedKeys,
                    const std::optional<Key>& upcoming) {
  KeyLayout keys(key);
  const uint64_t domain = keys.domain().value_or(UINT64_MAX);
  // A hash table takes some 200 bits for each key.
  if (static_cast<double>(domain) <= std::max(1e6, 200 * estimatedKeys) && keys.domain() &&
      !isForced(Forced::HashGroups)) {
    kernel.describe("drop repeats with a bitmap");
    return Bitmap(kernel, domain).claim(kernel, keys.pack(kernel, key));
  }
  kernel.describe("drop repeats with a hash table");
  const GroupTable seen(kernel,
                        {.keys = std::move(keys),
                         .estimatedGroups = estimatedKeys,
                         .maxGroups = std::min(domain, flow.maxRows),
                         .expands = flow.expands},
                        Row(), {});
  if (upcoming) seen.prefetch(kernel, *upcoming);
  return seen.find(kernel, key).isNew;
}

}  // namespace kiln
