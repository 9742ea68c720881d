#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "Python/Native/Binding.h"
#include "kiln/UserCode.h"

namespace kiln::python {
namespace {

template <typename Code, typename Last>
void bindCode(nb::module_& module, const char* className) {
  nb::class_<Code>(module, className)
      .def("__init__", [](Code* self, std::string name, const nb::bytes& code,
                          std::vector<std::string> parameters, std::string result, Last last) {
        new (self) Code{std::move(name), std::string(code.c_str(), code.size()),
                        std::move(parameters), std::move(result), last};
      });
}

}  // namespace

void bindFunctions(nb::module_& module) {
  bindCode<BitcodeFunction, bool>(module, "Function");
  bindCode<BitcodeAggregate, size_t>(module, "Aggregate");
}

}  // namespace kiln::python
