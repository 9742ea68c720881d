#include "QueryEngine/Target/Backend/HostCode.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <cmath>
#include <cstring>

#include "Shared/Int128.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace orc = llvm::orc;
using HostFunctions = std::vector<std::pair<std::string_view, orc::ExecutorAddr>>;

template <typename Signature>
orc::ExecutorAddr addressOf(Signature* function) {
  return orc::ExecutorAddr::fromPtr(function);
}

const HostFunctions& hostFunctions() {
  constexpr auto unary = addressOf<double(double)>;
  constexpr auto binary = addressOf<double(double, double)>;
  constexpr auto single = addressOf<float(float)>;
  // clang-format off
  static const auto& functions = *new HostFunctions{
      // What the runtime calls.
      {"exp", unary(exp)}, {"log", unary(log)}, {"log2", unary(log2)}, {"log10", unary(log10)},
      {"sin", unary(sin)}, {"cos", unary(cos)}, {"tan", unary(tan)}, {"cbrt", unary(cbrt)},
      {"asin", unary(asin)}, {"acos", unary(acos)}, {"atan", unary(atan)},
      {"sinh", unary(sinh)}, {"cosh", unary(cosh)}, {"tanh", unary(tanh)},
      {"pow", binary(pow)}, {"atan2", binary(atan2)}, {"fmod", binary(fmod)},
      // What LLVM calls where the processor has no instruction.
      {"memcpy", addressOf(memcpy)}, {"memmove", addressOf(memmove)}, {"memset", addressOf(memset)},
      {"floor", unary(floor)}, {"ceil", unary(ceil)}, {"trunc", unary(trunc)},
      {"round", unary(round)}, {"rint", unary(rint)}, {"nearbyint", unary(nearbyint)},
      {"floorf", single(floorf)}, {"ceilf", single(ceilf)}, {"truncf", single(truncf)},
      {"roundf", single(roundf)}, {"rintf", single(rintf)}, {"nearbyintf", single(nearbyintf)},
      {"roundeven", unary(nearbyint)}, {"roundevenf", single(nearbyintf)},
      {"fma", addressOf<double(double, double, double)>(fma)}, {"fmaf", addressOf(fmaf)},
      {"__udivti3", addressOf(+[](UInt128 a, UInt128 b) { return a / b; })},
      {"__umodti3", addressOf(+[](UInt128 a, UInt128 b) { return a % b; })},
      {"__divti3", addressOf(+[](Int128 a, Int128 b) { return a / b; })},
      {"__modti3", addressOf(+[](Int128 a, Int128 b) { return a % b; })},
  };
  // clang-format on
  return functions;
}

/// A session for each kernel: loads share no lock, and ending the session frees the code.
class LinkedObject {
 public:
  explicit LinkedObject(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session_(std::move(process)), linker_(session_) {
    session_.setErrorReporter(
        [this](llvm::Error error) { errors_ += llvm::toString(std::move(error)) + ". "; });
  }
  LinkedObject(const LinkedObject&) = delete;
  LinkedObject& operator=(const LinkedObject&) = delete;
  ~LinkedObject() {
    if (llvm::Error error = session_.endSession()) logWarning(llvm::toString(std::move(error)));
  }

  void* link(std::string_view object, const std::string& entry) {
    orc::JITDylib& library = session_.createBareJITDylib("kernel");
    orc::SymbolMap symbols;
    for (const auto& [name, address] : hostFunctions()) {
      symbols[session_.intern(name)] = {address, llvm::JITSymbolFlags::Exported};
    }
    check(library.define(orc::absoluteSymbols(std::move(symbols))));
    check(linker_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    auto symbol = session_.lookup({&library}, entry);
    check(symbol.takeError());
    return symbol->getAddress().toPtr<void*>();
  }

 private:
  void check(llvm::Error error) const {
    if (!error) return;
    throw UnsupportedError(
        concat("A kernel could not be loaded: ", errors_, llvm::toString(std::move(error))));
  }

  std::string errors_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
};

}  // namespace

HostCode loadObjectFile(std::string_view object, const std::string& entry) {
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process) throw UnsupportedError(llvm::toString(process.takeError()));
  auto linked = std::make_shared<LinkedObject>(std::move(*process));
  void* function = linked->link(object, entry);
  return {function, std::move(linked)};
}

bool isHostFunction(std::string_view name) {
  return llvm::is_contained(llvm::make_first_range(hostFunctions()), name);
}

}  // namespace kiln
