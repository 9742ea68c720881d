#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"

namespace kiln {
namespace {

Int128 ticksPerDay(const Type& type) {
  switch (type.id()) {
    case TypeId::Date:
      return 1;
    case TypeId::TimestampS:
      return kMicrosPerDay / kMicrosPerSecond;
    case TypeId::TimestampMs:
      return kMicrosPerDay / 1000;
    case TypeId::TimestampNs:
      return kMicrosPerDay * 1000;
    default:
      return kMicrosPerDay;
  }
}

/// DuckDB goes by way of microseconds, and drops nanoseconds toward zero.
Bounded toMicros(const FunctionCall& call) {
  if (call[0].type() == TypeId::TimestampTz)
    return TimeZone(call).toLocal(call.integer(0)).within(kInt64Range);
  if (call[0].type().id() == TypeId::TimestampNs) return call.integer(0) / 1000;
  const Bounded micros = call.integer(0) * (kMicrosPerDay / ticksPerDay(call[0].type()));
  return call.checked(micros, kInt64Range, "Could not cast {}: TIMESTAMP out of range", &call[0]);
}

SqlValue convertMoment(const FunctionCall& call) {
  return keepInfinity(call, 0, [](const FunctionCall& finite) {
    const Bounded micros = toMicros(finite);
    if (finite.type == TypeId::TimestampTz) {
      const TimeZone zone(finite);
      return zone.isUtc() ? micros : zone.toMoment(micros).within(kInt64Range);
    }
    if (finite.type.id() == TypeId::Date) return floorDivide(micros, kMicrosPerDay);
    if (finite.type.id() != TypeId::TimestampNs) {
      return roundDivide(micros, kMicrosPerDay / ticksPerDay(finite.type));
    }
    return finite.checked(micros * 1000, kInt64Range,
                          "Could not cast {}: TIMESTAMP_NS out of range", &finite[0]);
  });
}

SqlValue atTimeZone(const FunctionCall& call) {
  if (call.context.timeZone().empty()) call.unsupported("in this calendar");
  return call.apply(Fact::None, [&](const FunctionCall& strict) {
    return keepInfinity(strict, 1, [&](const FunctionCall& finite) {
      const TimeZone zone(finite, call[0].assumeNotNull());
      const Bounded time = finite.integer(1);
      return (finite[1].type() == TypeId::TimestampTz ? zone.toLocal(time) : zone.toMoment(time))
          .within(kInt64Range);
    });
  });
}

SqlValue timeOfDay(const FunctionCall& call) {
  call.raiseIf(isInfiniteMoment(call[0]), "Could not cast an infinite timestamp to TIME");
  return floorModulo(toMicros(call), kMicrosPerDay).typed(call.type);
}

}  // namespace

ScalarEmitters temporalCasts() { return KILN_EMITTERS(convertMoment, atTimeZone, timeOfDay); }

}  // namespace kiln
