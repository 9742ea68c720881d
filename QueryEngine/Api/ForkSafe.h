#pragma once

#include <memory>
#include <utility>

#include "Shared/ForkGuard.h"

namespace kiln {

/// `make_shared`, but a forked child leaks the object: its threads and locks stayed in the parent.
template <typename Object, typename... Arguments>
std::shared_ptr<Object> makeForkSafe(Arguments&&... arguments) {
  return {new Object(std::forward<Arguments>(arguments)...), [](Object* object) {
            if (!isForkedChild()) delete object;
          }};
}

}  // namespace kiln
