#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/Structures/DoubleSum.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

using States = std::vector<Value>;

/// The argument of some aggregates, after their FILTER and DISTINCT, and its accumulators.
class AggregateFunctions::Input {
 public:
  Input(Kernel& kernel, GroupedRow& grouped, const Aggregate::Function& function,
        std::optional<size_t>& rowCount)
      : kernel_(kernel), grouped_(grouped), function_(function), rowCount_(rowCount) {
    Emitter& emit = kernel.emitter();
    counts_ = emit.boolean(true);
    if (function.filter) counts_ = grouped.row.evaluate(kernel, *function.filter).isTrue();
    if (function.args.empty()) return;
    const Lazy source = grouped.row.evaluateLazily(kernel, *function.args[0]);
    value_ = source->read(kernel);
    counts_ = counts_ & !value_.isNull;
    value_ = value_.assumeNotNull();
    if (function.distinct) dropRepeats(source->origin());
  }

  bool serves(const Aggregate::Function& other) const {
    const auto same = [](const ExprPtr& a, const ExprPtr& b) {
      return a && b ? sameExpr(*a, *b) : a == b;
    };
    return other.distinct == function_.distinct && same(other.filter, function_.filter) &&
           std::equal(other.args.begin(), other.args.end(), function_.args.begin(),
                      function_.args.end(), same);
  }

  Kernel& kernel() const { return kernel_; }
  /// Arbitrary in a row that does not count.
  const SqlValue& value() const { return value_; }
  uint64_t maxRows() const { return grouped_.row.flow.maxRows; }
  /// Whether a group may have no row that counts.
  bool mayBeEmpty() const { return grouped_.key.empty() || !counts_.isAlways(true); }

  /// The position of the accumulator that `name` stands for, which is added if it is new.
  size_t accumulate(std::string_view name, Accumulator accumulator,
                    FunctionRef<Value()> contribution) {
    const auto [entry, isNew] = named_.emplace(name, grouped_.accumulators.size());
    if (isNew) {
      accumulator.neverZero = accumulator.neverZero && counts_.isAlways(true);
      grouped_.accumulators.push_back(accumulator);
      grouped_.contributions.push_back(select(counts_, contribution(), 0));
    }
    return entry->second;
  }

  size_t count() {
    if (counts_.isAlways(true) && rowCount_) return *rowCount_;
    const size_t position = accumulate("count", Accumulator::sum({1, 1}, maxRows()),
                                       [&] { return kernel_.emitter().constant(kI32, 1); });
    if (counts_.isAlways(true)) rowCount_ = position;
    return position;
  }

  size_t sum() {
    if (value_.type().isFloating()) {
      return accumulate("sum", {Accumulator::Kind::FloatSum, kI128},
                        [&] { return DoubleSum::of(value_.bits.to(kF64)).pack(); });
    }
    return accumulate("sum", Accumulator::sum(value_.facts.range, maxRows()),
                      [&] { return value_.bits; });
  }

  /// Makes the result NULL for a group with no row that counts, without running `finalize`.
  Finalizer nullIfEmpty(Finalizer finalize) {
    if (!mayBeEmpty()) return finalize;
    return [count = count(), finalize = std::move(finalize)](Kernel& kernel, const States& states) {
      return finalize(kernel, states).nullIf(states[count] == 0);
    };
  }

 private:
  void dropRepeats(const ColumnPtr& origin) {
    Emitter& emit = kernel_.emitter();
    Key key = grouped_.key;
    double keys = grouped_.estimatedRows;
    if (origin) keys = std::min(keys, grouped_.estimatedGroups * origin->statistics().distinct);
    const Variable first = emit.variable(emit.boolean(false));
    emit.ifThen(counts_, [&] {
      key.push_back(keyPart(value_));
      first.set(isFirstWithKey(kernel_, grouped_.row.flow, key, keys));
    });
    counts_ = first.test();
  }

  Kernel& kernel_;
  GroupedRow& grouped_;
  const Aggregate::Function& function_;
  std::optional<size_t>& rowCount_;
  SqlValue value_;
  Bool counts_;
  std::map<std::string_view, size_t> named_;
};

namespace {

using Input = AggregateFunctions::Input;

Finalizer count(Input& input, const Type& type) {
  return [count = input.count(), type, most = input.maxRows()](Kernel&, const States& states) {
    return SqlValue::integer(type, states[count], {0, most});
  };
}

/// An integer sum in at most 128 bits.
Value checkedTotal(Kernel& kernel, const Value& total) {
  if (total.type().bits <= 128) return total;
  const Value narrow = total.to(kI128);
  kernel.raiseIf(narrow.to(total.type()) != total, "Overflow in a sum: it does not fit a HUGEINT");
  return narrow;
}

Finalizer sum(Input& input, const Type& type) {
  if (type.isFloating()) {
    return input.nullIfEmpty([sum = input.sum(), type](Kernel&, const States& states) {
      return SqlValue::floating(type, DoubleSum::unpack(states[sum]).rounded());
    });
  }
  const Range range = rangeOfSum(input.value().facts.range, input.maxRows())
                          .value_or(Range{kInt128Min, kInt128Max});
  return input.nullIfEmpty([sum = input.sum(), type, range](Kernel& kernel, const States& states) {
    return SqlValue::integer(type, checkedTotal(kernel, states[sum]), range);
  });
}

Finalizer average(Input& input, const Type& type) {
  const Type& argument = input.value().type();
  return input.nullIfEmpty([sum = input.sum(), count = input.count(), type,
                            floating = argument.isFloating(),
                            unit = static_cast<double>(powerOfTen(argument.scale()))](
                               Kernel& kernel, const States& states) {
    const Value total = floating ? DoubleSum::unpack(states[sum]).rounded()
                                 : integerToDouble(checkedTotal(kernel, states[sum]));
    return SqlValue::floating(
        type, total / (states[count].to(kF64) * kernel.emitter().floating(kF64, unit)));
  });
}

/// Flips a float's bits so that they order as unsigned numbers, -0.0 below 0.0 and NaN on top.
Value orderedBits(const Value& number) {
  const IrType type = IrType::integer(number.type().bits);
  const Int128 sign = Int128{1} << (type.bits - 1);
  const Value bits = select(number == number, number.bitcast(type), sign - 1);
  return bits ^ ((bits >> (type.bits - 1)) | sign);
}

Value floatOfOrderedBits(const Value& ordered, IrType floatType) {
  const int top = ordered.type().bits - 1;
  return (ordered ^ ((~ordered >> top) | (Int128{1} << top))).bitcast(floatType);
}

/// The least is found as the greatest of values that are turned upside down.
template <bool kLeast>
Finalizer extreme(Input& input, const Type& /*type*/) {
  const SqlValue& value = input.value();
  const Facts facts = value.facts;
  const std::string_view name = kLeast ? "min" : "max";
  if (facts.isPlainString()) {
    const auto kind = kLeast ? Accumulator::Kind::LeastString : Accumulator::Kind::GreatestString;
    const size_t state = input.accumulate(name, {.kind = kind, .type = kI128, .neverZero = true},
                                          [&] { return packString(value); });
    return input.nullIfEmpty([state, facts](Kernel&, const States& states) {
      return unpackString(states[state], facts.range.max, facts.ascii);
    });
  }
  if (facts.type.isFloating()) {
    const size_t state = input.accumulate(
        name, {Accumulator::Kind::Max, IrType::integer(facts.irType().bits)},
        [&] { return kLeast ? ~orderedBits(value.bits) : orderedBits(value.bits); });
    return input.nullIfEmpty([state, facts](Kernel&, const States& states) {
      const Value ordered = kLeast ? ~states[state] : states[state];
      return SqlValue::floating(facts.type, floatOfOrderedBits(ordered, facts.irType()));
    });
  }
  const IrType type = facts.irType();
  const IrType stateType = narrowestInteger({0, static_cast<Int128>(facts.range.span() / 2)});
  const Int128 origin = kLeast ? facts.range.max : facts.range.min;
  const size_t state = input.accumulate(name, {Accumulator::Kind::Max, stateType}, [&] {
    const Value from = input.kernel().argument(type, origin);
    return (kLeast ? from - value.bits : value.bits - from).toUnsigned(stateType);
  });
  return input.nullIfEmpty([state, facts, type, origin](Kernel& kernel, const States& states) {
    const Value from = kernel.argument(type, origin);
    const Value distance = states[state].toUnsigned(type);
    return SqlValue{.facts = facts,
                    .bits = kLeast ? from - distance : from + distance,
                    .isNull = kernel.emitter().boolean(false)};
  });
}

/// From sums of values and of squares, which are precise enough to survive their subtraction.
template <bool kSample, bool kRoot>
Finalizer variance(Input& input, const Type& type) {
  const Value x = input.value().bits;
  const size_t squares = input.accumulate("squares", {Accumulator::Kind::FloatSum, kI128},
                                          [&] { return DoubleSum::product(x, x).pack(); });
  return [sum = input.sum(), squares, count = input.count(), type](Kernel& kernel,
                                                                   const States& states) {
    Emitter& emit = kernel.emitter();
    const Value n = states[count].to(kF64);
    const DoubleSum total = DoubleSum::unpack(states[sum]);
    const DoubleSum scaled = DoubleSum::unpack(states[squares]) * DoubleSum::of(n);
    const Value spread = (scaled - total * total).rounded();
    // What is left below the precision of the sums is noise, and equal values must give 0.
    const Bool none = (spread <= scaled.high * emit.floating(kF64, 0x1p-96)) | (states[count] == 1);
    const Value result = select(!none, spread / n / (kSample ? n - 1 : n), 0);
    const Bool undefined = states[count] <= (kSample ? 1 : 0);
    kernel.raiseIf(!undefined & (result - result != 0),
                   kRoot ? "A standard deviation is out of range" : "A variance is out of range");
    return SqlValue::floating(type,
                              kRoot ? emit.callIntrinsic("llvm.sqrt", kF64, {result}) : result)
        .nullIf(undefined);
  };
}

bool anyType(const Type& type) { return type != TypeId::Other; }
bool isOrdered(const Type& type) { return anyType(type) && type != TypeId::Interval; }
bool isSummable(const Type& type) { return type.isNumeric() || type == TypeId::Boolean; }
bool isDouble(const Type& type) { return type == TypeId::Double; }

struct Definition {
  std::string_view name;
  bool (*accepts)(const Type&);  ///< Null for a function without an argument.
  Finalizer (*define)(Input&, const Type& result);
};

constexpr std::array kDefinitions{
    Definition{"count_star", nullptr, count},
    Definition{"count", anyType, count},
    Definition{"count_if", isSummable, sum},
    Definition{"countif", isSummable, sum},
    Definition{"sum", isSummable, sum},
    Definition{"sum_no_overflow", isSummable, sum},
    Definition{"avg", isSummable, average},
    Definition{"mean", isSummable, average},
    Definition{"min", isOrdered, extreme<true>},
    Definition{"max", isOrdered, extreme<false>},
    Definition{"bool_and", isOrdered, extreme<true>},
    Definition{"bool_or", isOrdered, extreme<false>},
    // The value of a scalar subquery, which fails elsewhere unless there is just one.
    Definition{"only_value", isOrdered, extreme<false>},
    Definition{"var_samp", isDouble, variance<true, false>},
    Definition{"variance", isDouble, variance<true, false>},
    Definition{"var_pop", isDouble, variance<false, false>},
    Definition{"stddev_samp", isDouble, variance<true, true>},
    Definition{"stddev", isDouble, variance<true, true>},
    Definition{"stddev_pop", isDouble, variance<false, true>},
};

}  // namespace

AggregateFunctions::AggregateFunctions(Kernel& kernel, GroupedRow& grouped)
    : kernel_(kernel), grouped_(grouped) {}

AggregateFunctions::~AggregateFunctions() = default;

Input& AggregateFunctions::inputOf(const Aggregate::Function& function) {
  for (const auto& input : inputs_) {
    if (input->serves(function)) return *input;
  }
  return *inputs_.emplace_back(std::make_unique<Input>(kernel_, grouped_, function, rowCount_));
}

Finalizer AggregateFunctions::add(const Aggregate::Function& function, const Type& resultType) {
  const std::vector<ExprPtr>& args = function.args;
  for (const Definition& definition : kDefinitions) {
    const bool fits = definition.accepts == nullptr
                          ? args.empty()
                          : args.size() == 1 && definition.accepts(args[0]->type);
    if (fits && definition.name == function.name) {
      return definition.define(inputOf(function), resultType);
    }
  }
  throw UnsupportedError(
      concat("the aggregate ", function.name, '(',
             join(args, ", ", [](const ExprPtr& arg) { return arg->type.name(); }), ')'));
}

}  // namespace kiln
