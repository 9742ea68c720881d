#include "Python/Native/Values.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <span>
#include <string_view>

// NOLINTBEGIN(misc-no-recursion): types nest.

namespace kiln::python {
namespace {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

/// Like `ValueAt`, for an index in the buffers whose value is not NULL.
using Reader = ValueAt;
using BytesAt = std::function<std::string_view(const ArrowArray& array, int64_t index)>;

constexpr int64_t kMicrosInSecond = 1'000'000;
constexpr int64_t kMicrosInDay = 86'400 * kMicrosInSecond;

template <typename T>
T load(const void* values, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(values) + index * sizeof(T), sizeof(T));
  return value;
}

bool bitAt(const void* bits, int64_t index) {
  return ((load<uint8_t>(bits, index / 8) >> (index % 8)) & 1) != 0;
}

nb::object attribute(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

[[noreturn]] void refuse(const char* reason) {
  PyErr_SetString(PyExc_ValueError, reason);
  throw nb::python_error();
}

/// Calls `make` with each value of an array of `T`.
template <typename T, typename Make>
Reader each(Make make) {
  return [make](const ArrowArray& array, int64_t index) -> nb::object {
    return make(load<T>(array.buffers[1], index));
  };
}

template <typename T>
Reader numbers() {
  return each<T>([](T value) { return nb::cast(value); });
}

std::string digitsOf(Int128 value) {
  if (value == static_cast<int64_t>(value)) return std::to_string(static_cast<int64_t>(value));
  std::string text;
  for (UInt128 rest = value < 0 ? -static_cast<UInt128>(value) : value; rest != 0; rest /= 10)
    text += static_cast<char>('0' + rest % 10);
  if (value < 0) text += '-';
  return {text.rbegin(), text.rend()};
}

nb::object hugeInteger(Int128 value) {
  if (value == static_cast<int64_t>(value)) return nb::cast(static_cast<int64_t>(value));
  return checked(PyLong_FromString(digitsOf(value).c_str(), nullptr, 10));
}

/// @param format  "d:precision,scale", and then the bits unless they are 128.
Reader decimals(std::string_view format) {
  const size_t comma = format.find(',');
  const size_t last = format.find(',', comma + 1);
  const auto make = [exponent = "E-" + std::string(format.substr(comma + 1, last - comma - 1)),
                     decimal = attribute("decimal", "Decimal")](Int128 value) {
    return decimal(digitsOf(value) + exponent);
  };
  const std::string_view bits = last == std::string_view::npos ? "" : format.substr(last + 1);
  if (bits == "32") return each<int32_t>(make);
  return bits == "64" ? each<int64_t>(make) : each<Int128>(make);
}

struct Day {
  explicit Day(Int128 sinceEpoch) {
    constexpr int kFirst = -719'162;
    constexpr int kLast = 2'932'896;
    if (sinceEpoch < kFirst || sinceEpoch > kLast) refuse("its year is not from 1 to 9999");
    const std::chrono::year_month_day date{
        std::chrono::sys_days(std::chrono::days(static_cast<int>(sinceEpoch)))};
    year = static_cast<int>(date.year());
    month = static_cast<unsigned>(date.month());
    day = static_cast<unsigned>(date.day());
  }
  int year;
  unsigned month;
  unsigned day;
};

struct Clock {
  explicit Clock(int64_t micros)
      : hour(micros / kMicrosInSecond / 3600),
        minute(micros / kMicrosInSecond / 60 % 60),
        second(micros / kMicrosInSecond % 60),
        micro(micros % kMicrosInSecond) {}
  int64_t hour, minute, second, micro;
};

/// For a date or a timestamp, whose greatest number and its negative stand for infinity.
template <typename T, typename Make>
Reader moments(const nb::object& type, bool isForShow, Make make) {
  return each<T>([=](T value) -> nb::object {
    constexpr T kInfinity = std::numeric_limits<T>::max();
    if (value != kInfinity && value != -kInfinity) return make(value);
    if (isForShow) return nb::str(value > 0 ? "infinity" : "-infinity");
    return type.attr(value > 0 ? "max" : "min");
  });
}

Reader dates(bool isForShow) {
  const nb::object date = attribute("datetime", "date");
  return moments<int32_t>(date, isForShow, [date](int32_t days) {
    const Day day(days);
    return date(day.year, day.month, day.day);
  });
}

/// @param format  "ts", a letter for the unit, a colon and the zone.
Reader timestamps(std::string_view format, bool isForShow) {
  const nb::object datetime = attribute("datetime", "datetime");
  const std::string name(format.substr(4));
  const nb::object zone = name.empty() ? nb::none() : attribute("kiln._scalars", "zone")(name);
  const nb::object fromUtc = name.empty() ? nb::object() : nb::object(zone.attr("fromutc"));
  const char unit = format[2];
  const int64_t ticksInSecond = unit == 's' ? 1 : (unit == 'm' ? 1000 : kMicrosInSecond);
  return moments<int64_t>(datetime, isForShow, [=](int64_t ticks) {
    if (unit == 'n' && ticks % 1000 != 0) return attribute("kiln._scalars", "fine_moment")(ticks);
    if (unit == 'n') ticks /= 1000;
    const int64_t ticksInDay = ticksInSecond * 86'400;
    const int64_t rest = ticks % ticksInDay;
    const Day day(ticks / ticksInDay - (rest < 0 ? 1 : 0));
    const Clock clock((rest < 0 ? rest + ticksInDay : rest) * (kMicrosInSecond / ticksInSecond));
    const nb::object moment = datetime(day.year, day.month, day.day, clock.hour, clock.minute,
                                       clock.second, clock.micro, zone);
    return fromUtc.is_valid() ? fromUtc(moment) : moment;
  });
}

Reader times(int64_t ticksInMicro) {
  return each<int64_t>([ticksInMicro, time = attribute("datetime", "time")](int64_t ticks) {
    if (ticks % ticksInMicro != 0) refuse("it has nanoseconds");
    const Clock clock(ticks / ticksInMicro);
    return time(clock.hour, clock.minute, clock.second, clock.micro);
  });
}

/// A month is 30 days, as it is when SQL compares intervals.
Reader intervals(int64_t ticksInMicro) {
  struct Interval {
    int32_t months, days;
    int64_t ticks;
  };
  return each<Interval>([ticksInMicro, span = attribute("datetime", "timedelta")](Interval value) {
    const int64_t micros = value.ticks / ticksInMicro;
    return span(int64_t{30} * value.months + value.days + micros / kMicrosInDay, 0,
                micros % kMicrosInDay);
  });
}

template <typename Offset>
std::pair<int64_t, int64_t> rangeAt(const ArrowArray& array, int64_t index) {
  const auto first = load<Offset>(array.buffers[1], index);
  return {first, load<Offset>(array.buffers[1], index + 1) - first};
}

template <typename Offset>
std::string_view bytesAt(const ArrowArray& array, int64_t index) {
  const auto [first, size] = rangeAt<Offset>(array, index);
  if (size == 0) return "";
  return {static_cast<const char*>(array.buffers[2]) + first, static_cast<size_t>(size)};
}

std::string_view viewAt(const ArrowArray& array, int64_t index) {
  constexpr size_t kInlineBytes = 12;
  const char* view = static_cast<const char*>(array.buffers[1]) + 16 * index;
  const auto size = static_cast<size_t>(load<int32_t>(view, 0));
  if (size <= kInlineBytes) return {view + 4, size};
  const auto* buffer = static_cast<const char*>(array.buffers[2 + load<int32_t>(view, 2)]);
  return {buffer + load<int32_t>(view, 3), size};
}

BytesAt bytesOf(std::string_view format) {
  if (format[0] == 'v') return viewAt;
  if (format[0] != 'w') return format == "U" || format == "Z" ? bytesAt<int64_t> : bytesAt<int32_t>;
  return
      [size = std::stoul(std::string(format.substr(2)))](const ArrowArray& array, int64_t index) {
        return std::string_view(static_cast<const char*>(array.buffers[1]) + size * index, size);
      };
}

Reader texts(BytesAt at) {
  return [at = std::move(at)](const ArrowArray& array, int64_t index) {
    const std::string_view text = at(array, index);
    return checked(PyUnicode_FromStringAndSize(text.data(), std::ssize(text)));
  };
}

/// @param make  Of Python's, which turns the bytes into a value; None if they are the value.
Reader blobs(BytesAt at, nb::object make) {
  return [at = std::move(at), make = std::move(make)](const ArrowArray& array, int64_t index) {
    const std::string_view raw = at(array, index);
    const nb::object bytes = nb::bytes(raw.data(), raw.size());
    return make.is_none() ? bytes : make(bytes);
  };
}

/// The first item of a list or an array, and how many it has.
using RangeAt = std::function<std::pair<int64_t, int64_t>(const ArrowArray&, int64_t index)>;

template <typename Offset>
std::pair<int64_t, int64_t> viewRangeAt(const ArrowArray& array, int64_t index) {
  return {load<Offset>(array.buffers[1], index), load<Offset>(array.buffers[2], index)};
}

RangeAt rangesOf(std::string_view format) {
  if (format[1] == 'v') return format[2] == 'L' ? viewRangeAt<int64_t> : viewRangeAt<int32_t>;
  if (format[1] != 'w') return format[1] == 'L' ? rangeAt<int64_t> : rangeAt<int32_t>;
  return [size = std::stol(std::string(format.substr(3)))](const ArrowArray&, int64_t index) {
    return std::pair<int64_t, int64_t>(index * size, size);
  };
}

nb::object listOf(const ValueAt& item, const ArrowArray& items, int64_t first, int64_t count) {
  nb::list list;
  for (int64_t i = first; i < first + count; ++i) list.append(item(items, i));
  return list;
}

Reader lists(const ArrowSchema& column, bool isForShow) {
  return [item = valuesOf(*column.children[0], isForShow), at = rangesOf(column.format),
          isArray = column.format[1] == 'w'](const ArrowArray& array, int64_t index) {
    const auto [first, count] = at(array, index);
    const nb::object list = listOf(item, *array.children[0], first, count);
    return isArray ? checked(PyList_AsTuple(list.ptr())) : list;
  };
}

std::vector<ValueAt> membersOf(const ArrowSchema& column, bool isForShow) {
  std::vector<ValueAt> members;
  for (const ArrowSchema* member : std::span(column.children, column.n_children))
    members.push_back(valuesOf(*member, isForShow));
  return members;
}

/// A nested value cannot be a dict's key, so a map of those is two lists.
Reader maps(const ArrowSchema& column, bool isForShow) {
  const ArrowSchema& entry = *column.children[0];
  return [members = membersOf(entry, isForShow), hasPlainKeys = entry.children[0]->n_children == 0](
             const ArrowArray& array, int64_t index) {
    const ArrowArray& entries = *array.children[0];
    const auto [start, count] = rangeAt<int32_t>(array, index);
    const int64_t first = entries.offset + start;
    const nb::dict map;
    for (int64_t i = first; hasPlainKeys && i < first + count; ++i)
      map[members[0](*entries.children[0], i)] = members[1](*entries.children[1], i);
    if (!hasPlainKeys) {
      map["key"] = listOf(members[0], *entries.children[0], first, count);
      map["value"] = listOf(members[1], *entries.children[1], first, count);
    }
    return nb::object(map);
  };
}

/// One whose members have no names is a tuple.
Reader structs(const ArrowSchema& column, bool isForShow) {
  std::vector<nb::str> names;
  for (const ArrowSchema* member : std::span(column.children, column.n_children)) {
    if (member->name != nullptr && *member->name != '\0') names.emplace_back(member->name);
  }
  return [members = membersOf(column, isForShow), names](const ArrowArray& array,
                                                         int64_t index) -> nb::object {
    if (names.size() < members.size()) {
      nb::list values;
      for (size_t i = 0; i < members.size(); ++i)
        values.append(members[i](*array.children[i], index));
      return nb::tuple(values);
    }
    nb::dict values;
    for (size_t i = 0; i < members.size(); ++i)
      values[names[i]] = members[i](*array.children[i], index);
    return values;
  };
}

template <typename Code>
Reader labels(const ArrowSchema& column) {
  return [label = valuesOf(*column.dictionary, false)](const ArrowArray& array, int64_t index) {
    return label(*array.dictionary, load<Code>(array.buffers[1], index));
  };
}

Reader readerOf(const ArrowSchema& column, bool isForShow) {
  const std::string_view format = column.format;
  const std::string metadata = metadataOf(column);
  const auto mentions = [&](const char* word) { return metadata.find(word) != std::string::npos; };
  if (column.dictionary != nullptr) {
    if (format == "C") return labels<uint8_t>(column);
    return format == "S" ? labels<uint16_t>(column) : labels<uint32_t>(column);
  }
  if (mentions("arrow.bool8"))
    return each<int8_t>([](int8_t byte) { return nb::bool_(byte != 0); });
  if (mentions("\"hugeint\"")) return each<Int128>(hugeInteger);
  if (mentions("\"interval\"")) return intervals(1);
  if (format == "b") {
    return [](const ArrowArray& array, int64_t i) { return nb::bool_(bitAt(array.buffers[1], i)); };
  }
  if (format == "c") return numbers<int8_t>();
  if (format == "s") return numbers<int16_t>();
  if (format == "i") return numbers<int32_t>();
  if (format == "l") return numbers<int64_t>();
  if (format == "C") return numbers<uint8_t>();
  if (format == "S") return numbers<uint16_t>();
  if (format == "I") return numbers<uint32_t>();
  if (format == "L") return numbers<uint64_t>();
  if (format == "f") return numbers<float>();
  if (format == "g") return numbers<double>();
  if (format == "u" || format == "U" || format == "vu") return texts(bytesOf(format));
  if (format == "z" || format == "Z" || format == "vz" || format[0] == 'w')
    return blobs(bytesOf(format), attribute("kiln._scalars", "maker_for")(metadata));
  if (format[0] == 'd') return decimals(format);
  if (format == "tdD") return dates(isForShow);
  if (format == "ttu" || format == "ttn") return times(format == "ttu" ? 1 : 1000);
  if (format == "tin") return intervals(1000);
  if (format.starts_with("ts")) return timestamps(format, isForShow);
  if (format == "+m") return maps(column, isForShow);
  if (format == "+s") return structs(column, isForShow);
  if (format[0] == '+' && std::string_view("lLvw").find(format[1]) != std::string_view::npos)
    return lists(column, isForShow);
  return [](const ArrowArray&, int64_t) -> nb::object { refuse("Kiln does not know its layout"); };
}

}  // namespace

std::string metadataOf(const ArrowSchema& column) {
  std::string text;
  if (column.metadata == nullptr) return text;
  const char* next = column.metadata + sizeof(int32_t);
  for (int32_t i = 0; i < 2 * load<int32_t>(column.metadata, 0); ++i) {
    const auto size = load<int32_t>(next, 0);
    text.append(next + sizeof size, size);
    next += sizeof size + size;
  }
  return text;
}

ValueAt valuesOf(const ArrowSchema& column, bool isForShow) {
  // These two have no bits for NULL.
  const std::string_view format = column.format;
  if (format == "n") return [](const ArrowArray&, int64_t) { return nb::none(); };
  if (format.starts_with("+us")) {
    return [members = membersOf(column, isForShow)](const ArrowArray& array, int64_t row) {
      const auto tag = load<uint8_t>(array.buffers[0], array.offset + row);
      return members.at(tag)(*array.children[tag], array.offset + row);
    };
  }
  return [read = readerOf(column, isForShow)](const ArrowArray& array, int64_t row) {
    const int64_t index = array.offset + row;
    const bool mayBeNull = array.null_count != 0 && array.buffers[0] != nullptr;
    return mayBeNull && !bitAt(array.buffers[0], index) ? nb::none() : read(array, index);
  };
}

}  // namespace kiln::python

// NOLINTEND(misc-no-recursion)
