#pragma once

#include <functional>
#include <string>
#include <typeinfo>
#include <vector>

#include "kiln/bench/Harness.h"

// Registers benchmarks for the `main` of kiln::bench_main:
//
//   template <typename T>
//   void scale(kiln::bench::State& state) { ... state.measure({.run = ...}); }
//   KILN_BENCHMARK_TYPES(scale, kiln::bench::Types<float, double>).axis("n=1Mi..64Mi:x4");

/// For a `void function(State&)`.
#define KILN_BENCHMARK(function) \
  KILN_BENCHMARK_AT(__COUNTER__) = ::kiln::bench::Registration::add(#function, function)

/// For a template of such a function, with one `Types` for each of its parameters. Their axes are
/// "type", "type2" and so on.
#define KILN_BENCHMARK_TYPES(function, ...)                                       \
  KILN_BENCHMARK_AT(__COUNTER__) = ::kiln::bench::Registration::add<__VA_ARGS__>( \
      #function,                                                                  \
      []<typename... Chosen>(::kiln::bench::Types<Chosen...>) { return &function<Chosen...>; })

#define KILN_BENCHMARK_AT(number) KILN_BENCHMARK_NAMED(number)
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration.
#define KILN_BENCHMARK_NAMED(number) \
  [[maybe_unused]] static ::kiln::bench::Registration& kilnBenchmark##number
// NOLINTEND(bugprone-macro-parentheses)

namespace kiln::bench {

template <typename... Each>
struct Types {};

/// Its mistakes are reported by `registeredBenchmarks`, since it is made before `main`.
class Registration {
 public:
  using Body = std::function<void(State&)>;

  static Registration& add(std::string name, Body body) {
    Registration& added = begin(std::move(name));
    added.instances_.push_back({{}, std::move(body)});
    return added;
  }
  template <typename List, typename... Lists, typename Instantiate>
  static Registration& add(std::string name, Instantiate instantiate) {
    Registration& added = begin(std::move(name));
    added.combine(instantiate, Types<>(), List(), Lists()...);
    return added;
  }

  Registration& name(std::string name) {
    name_ = std::move(name);
    return *this;
  }
  /// Such as "n=1Ki..1Mi:x4" or "mode=fast,exact"; see `Axis::parse`.
  Registration& axis(std::string text) {
    axes_.push_back(std::move(text));
    return *this;
  }
  /// Names the axes of types, from the first on.
  Registration& typeAxes(std::vector<std::string> names) {
    typeAxes_ = std::move(names);
    return *this;
  }

  /// @throws InputError  An axis is malformed.
  Benchmark benchmark() const;

 private:
  struct Instance {
    std::vector<const std::type_info*> types;
    Body body;
  };

  static Registration& begin(std::string name);

  template <typename Instantiate, typename... Chosen>
  void combine(Instantiate instantiate, Types<Chosen...> chosen) {
    instances_.push_back({{&typeid(Chosen)...}, instantiate(chosen)});
  }
  template <typename Instantiate, typename... Chosen, typename... Next, typename... Lists>
  void combine(Instantiate instantiate, Types<Chosen...>, Types<Next...>, Lists... rest) {
    (combine(instantiate, Types<Chosen..., Next>(), rest...), ...);
  }

  std::string name_;
  std::vector<std::string> axes_;
  std::vector<std::string> typeAxes_;
  std::vector<Instance> instances_;
};

/// In the order of their registration.
/// @throws InputError  An axis is malformed.
std::vector<Benchmark> registeredBenchmarks();

}  // namespace kiln::bench
