#pragma once

#include <type_traits>
#include <utility>

namespace kiln {

template <typename Signature>
class FunctionRef;

/// A callable that is borrowed, not copied: for parameters, never for members that outlive a call.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Callable>
    requires(!std::is_same_v<Callable, FunctionRef> &&
             std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), invoke_([](const void* target, Args... args) -> Result {
          return static_cast<Result>(
              (*static_cast<const Callable*>(target))(std::forward<Args>(args)...));
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

/// Makes one visitor for `std::visit` out of several lambdas.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};

}  // namespace kiln
