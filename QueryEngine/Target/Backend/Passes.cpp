#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "QueryEngine/Target/Backend/Stages.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

// Generated code is already vectorised and says which loops to unroll, so most of -O3 would only
// cost time. These are the passes that it relies on.

/// Locals become registers before the inliner weighs calls, so that it sees constant arguments.
constexpr std::string_view kInline =
    "always-inline,function(sroa,early-cse,simplifycfg),cgscc(inline),globaldce";

/// Simplifies a loop's body once, before there are many copies of it.
constexpr std::string_view kUnroll =
    "instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
    "loop(loop-unroll-full)";

/// Folds the lane numbers that unrolling made constant, and merges repeated loads.
constexpr std::string_view kCleanUp =
    "sroa,simplifycfg,gvn,instcombine<no-verify-fixpoint>,jump-threading,correlated-propagation,"
    "loop-mssa(licm),adce,simplifycfg";

}  // namespace

void optimize(llvm::Module& module, llvm::TargetMachine& machine, const StopToken* stop) {
  struct Pipeline {
    llvm::PassInstrumentationCallbacks callbacks;
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager callGraph;
    llvm::ModuleAnalysisManager modules;
    llvm::ModulePassManager passes;
  };
  // Leaked if LLVM fails midway: see `compileIr`.
  auto* pipeline = new Pipeline;

  // Kernels have no C library, so no pass may recognise its functions or add calls of them.
  llvm::TargetLibraryInfoImpl library(module.getTargetTriple());
  library.disableAllFunctions();
  pipeline->functions.registerPass([&] { return llvm::TargetLibraryAnalysis(library); });

  pipeline->callbacks.registerShouldRunOptionalPassCallback(
      [stop](llvm::StringRef, const llvm::Any&) { return stop == nullptr || !stop->requested(); });

  llvm::PassBuilder builder(&machine, {}, std::nullopt, &pipeline->callbacks);
  builder.registerModuleAnalyses(pipeline->modules);
  builder.registerCGSCCAnalyses(pipeline->callGraph);
  builder.registerFunctionAnalyses(pipeline->functions);
  builder.registerLoopAnalyses(pipeline->loops);
  builder.crossRegisterProxies(pipeline->loops, pipeline->functions, pipeline->callGraph,
                               pipeline->modules);
  const std::string list = concat(kInline, ",function(", kUnroll, ",", kCleanUp, ")");
  if (llvm::Error error = builder.parsePassPipeline(pipeline->passes, list)) {
    throw Error(concat("LLVM lacks a pass that Kiln needs: ", llvm::toString(std::move(error))));
  }
  pipeline->passes.run(module, pipeline->modules);
  delete pipeline;
}

}  // namespace kiln
