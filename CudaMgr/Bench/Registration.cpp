#include <algorithm>
#include <boost/core/demangle.hpp>
#include <list>

#include "Shared/Text.h"
#include "kiln/bench/Benchmark.h"

namespace kiln::bench {
namespace {

std::list<Registration>& registrations() {
  static std::list<Registration> all;
  return all;
}

/// Integers as <cstdint> has them, and no blank or comma, which a command line would split at.
std::string axisValueOf(const std::type_info& type) {
  const std::pair<const std::type_info*, const char*> integers[] = {
      {&typeid(int8_t), "int8_t"},     {&typeid(int16_t), "int16_t"},
      {&typeid(int32_t), "int32_t"},   {&typeid(int64_t), "int64_t"},
      {&typeid(uint8_t), "uint8_t"},   {&typeid(uint16_t), "uint16_t"},
      {&typeid(uint32_t), "uint32_t"}, {&typeid(uint64_t), "uint64_t"}};
  for (const auto& [integer, name] : integers) {
    if (*integer == type) return name;
  }
  std::string name = boost::core::demangle(type.name());
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(kUnnamed)) != std::string::npos;)
    name.erase(at, kUnnamed.size());
  std::erase(name, ',');
  std::ranges::replace(name, ' ', '_');
  return name;
}

}  // namespace

Registration& Registration::begin(std::string name) {
  return registrations().emplace_back().name(std::move(name));
}

Benchmark Registration::benchmark() const {
  Benchmark made{name_};
  std::vector<std::pair<std::vector<std::string>, Body>> bodies;
  for (const Instance& instance : instances_) {
    std::vector<std::string>& values =
        bodies.emplace_back(std::vector<std::string>(), instance.body).first;
    for (size_t i = 0; i < instance.types.size(); ++i) {
      if (i == made.axes.size())
        made.axes.push_back({i < typeAxes_.size() ? typeAxes_[i]
                             : i == 0             ? "type"
                                                  : concat("type", i + 1)});
      values.push_back(axisValueOf(*instance.types[i]));
      if (std::ranges::count(made.axes[i].values, values[i]) == 0)
        made.axes[i].values.push_back(values[i]);
    }
  }
  made.body = [bodies, typeAxes = made.axes](State& state) {
    std::vector<std::string> wanted;
    for (const Axis& axis : typeAxes) {
      wanted.push_back(state.text(axis.name));
      if (std::ranges::count(axis.values, wanted.back()) != 0) continue;
      throw InputError(concat("It was compiled for ", axis.name, '=',
                              join(axis.values, ",", std::identity()), ", not ", wanted.back()));
    }
    std::ranges::find_if(bodies, [&](const auto& body) {
      return body.first == wanted;
    })->second(state);
  };
  for (const std::string& text : axes_) made.axes.push_back(Axis::parse(text));
  return made;
}

std::vector<Benchmark> registeredBenchmarks() {
  std::vector<Benchmark> all;
  for (const Registration& registration : registrations()) all.push_back(registration.benchmark());
  return all;
}

}  // namespace kiln::bench
