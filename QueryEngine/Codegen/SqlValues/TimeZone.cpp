#include "QueryEngine/Codegen/SqlValues/TimeZone.h"

#include <unicode/basictz.h>
#include <unicode/strenum.h>
#include <unicode/tztrans.h>

#include <map>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Intrinsics/TimeZone.h"

namespace kiln {
namespace {

/// About 200,000 years on either side of 1970. Further away, ICU's doubles lose milliseconds.
constexpr Range kZonedTimes{-73'050'000 * kMicrosPerDay, 73'050'000 * kMicrosPerDay};

/// From the year 2100 on each zone has one rule, and so repeats with the calendar.
constexpr Int128 kYear2100 = 47'482 * kMicrosPerDay;
constexpr Int128 k400Years = 146'097 * kMicrosPerDay;

/// By their lower case.
const std::map<std::string, std::string>& knownZones() {
  static const auto kZones = [] {
    std::map<std::string, std::string> zones;
    UErrorCode status = U_ZERO_ERROR;
    const std::unique_ptr<icu::StringEnumeration> all(icu::TimeZone::createEnumeration(status));
    while (const char* name = all ? all->next(nullptr, status) : nullptr)
      zones[lowerCase(name)] = name;
    return zones;
  }();
  return kZones;
}

std::string knownName(const std::string& name) {
  if (name == "UTC" || name == "Etc/UTC") return "UTC";
  const auto found = knownZones().find(lowerCase(name));
  return found != knownZones().end() ? found->second : "";
}

void appendPeriods(const std::string& name, const Range& times,
                   std::vector<runtime::ZonePeriod>& periods) {
  const std::unique_ptr<icu::TimeZone> zone(
      icu::TimeZone::createTimeZone(icu::UnicodeString::fromUTF8(name)));
  const auto last = (times.max + 2 * kMicrosPerDay) / 1000;
  icu::TimeZoneTransition next;
  for (auto millis = static_cast<int64_t>((times.min - 2 * kMicrosPerDay) / 1000); millis <= last;
       millis = static_cast<int64_t>(next.getTime())) {
    const auto start = static_cast<UDate>(millis);
    int32_t standard = 0;
    int32_t summer = 0;
    UErrorCode status = U_ZERO_ERROR;
    zone->getOffset(start, 0, standard, summer, status);
    periods.push_back({millis * 1000, int64_t{standard + summer} * 1000});
    if (static_cast<const icu::BasicTimeZone&>(*zone).getNextTransition(start, 0, next) == 0) break;
  }
}

}  // namespace

bool isKnownTimeZone(const std::string& name) { return !knownName(name).empty(); }

void refuseFarYears(const FunctionCall& call, const Bounded& time) {
  call.refuseIf(time.isOutside(kZonedTimes), "over 200,000 years from 1970");
}

TimeZone::TimeZone(const FunctionCall& call)
    : call_(call), names_{knownName(call.context.timeZone())} {
  if (names_[0].empty()) call.unsupported("in this calendar or time zone");
}

TimeZone::TimeZone(const FunctionCall& call, const SqlValue& name) : call_(call) {
  if (const std::string* text = literalText(name)) {
    if (names_.emplace_back(knownName(*text)).empty()) call.unsupported("with this time zone");
    return;
  }
  constexpr uint64_t kMostNames = 4096;
  ColumnPtr dictionary = name.facts.dictionary;
  position_ = name.bits;
  if (!dictionary) {
    std::vector<std::string> all;
    for (const auto& [lower, known] : knownZones()) all.push_back(known);
    const Lookup lookup = lookUp(call.context, dictionary = makeDictionary(std::move(all)), name);
    call.refuseIf(!lookup.found, "with this time zone");
    position_ = lookup.code;
  }
  if (dictionary->rows() > kMostNames) call.unsupported("with so many time zones");
  for (uint64_t i = 0; i < dictionary->rows(); ++i)
    names_.push_back(knownName(std::get<std::string>(dictionary->at(i))));
}

Bounded TimeZone::offset(const Bounded& time, bool isLocal) const {
  Emitter& emit = call_.emitter();
  refuseFarYears(call_, time);
  if (isUtc()) return {emit, 0};
  Range times = intersect(time.range(), kZonedTimes);
  Value folded = time.as(kI64);
  if (times.max >= kYear2100 + k400Years) {
    folded = select(folded >= kYear2100, (folded - kYear2100) % k400Years + kYear2100, folded);
    times = {std::min(times.min, kYear2100), kYear2100 + k400Years};
  }
  std::vector<runtime::ZonePeriod> periods;
  std::vector<int32_t> starts{0};
  for (const std::string& name : names_) {
    if (!name.empty()) appendPeriods(name, times, periods);
    starts.push_back(static_cast<int32_t>(periods.size()));
  }
  Value first = constantArray(call_.context, periods);
  Value count = call_.context.argument(kI32, std::ssize(periods));
  if (position_.exists()) {
    const Value own = emit.element(constantArray(call_.context, starts), kI32, position_);
    first = emit.element(first, kI128, emit.loadInvariant(kI32, own));
    count = emit.loadInvariant(kI32, own + sizeof(int32_t)) - emit.loadInvariant(kI32, own);
    call_.refuseIf(count == 0, "with this time zone");
  }
  return {emit.callRuntime("kiln_zone_offset", kI64,
                           {first, count, folded, emit.constant(kI32, isLocal ? 1 : 0)}),
          {-kMicrosPerDay, kMicrosPerDay}};
}

/// ICU adds whole days, and then takes back the change of offset, unless that ends in a gap.
Bounded TimeZone::addDays(const Bounded& moment, const Bounded& days) const {
  const Bounded later = moment + days * kMicrosPerDay;
  if (isUtc() || days.range() == Range{0, 0}) return later;
  const Bounded before = offsetAt(moment);
  const Bounded change = (before - offsetAt(later)) % kMicrosPerDay;
  const Bool keepsClock = (change + offsetAt(later + change) - before) % kMicrosPerDay == 0;
  return select(keepsClock | (change > 0), later + change, later);
}

Bounded TimeZone::daysBetween(const Bounded& start, const Bounded& end) const {
  const Bounded whole = (end - start) / kMicrosPerDay;
  if (isUtc()) return whole;
  return whole + Bounded(addDays(start, whole + 1) <= end) - Bounded(addDays(start, whole) > end);
}

}  // namespace kiln
