#include "QueryEngine/Target/Backend/Compiler.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <cstdlib>
#include <mutex>

#include "QueryEngine/Target/Backend/Stages.h"
#include "Shared/Forced.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr const char* kCudaTriple = "nvptx64-nvidia-cuda";

/// Scheduling and allocating registers well takes time that grows with the square of a kernel's
/// size: about half a second at this one.
constexpr unsigned kMostTunedInstructions = 8000;
constexpr unsigned kMostQuickInstructions = 20000;

/// Thrown through LLVM's frames, in place of ending the process.
struct LlvmFailure : UnsupportedError {
  explicit LlvmFailure(std::string_view reason)
      : UnsupportedError(concat("LLVM could not compile a kernel: ", reason)) {}
};

const llvm::Target& findLlvmTarget(const llvm::Triple& triple) {
  initializeLlvm();
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) throw UnsupportedError(concat("LLVM has no such target: ", error));
  return *target;
}

std::unique_ptr<llvm::TargetMachine> makeMachine(const Architecture& architecture,
                                                 llvm::CodeGenOptLevel level) {
  const llvm::Triple triple(architecture.triple);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(findLlvmTarget(triple).createTargetMachine(
      triple, architecture.processor, architecture.features, options, llvm::Reloc::PIC_,
      llvm::CodeModel::Small, level));
}

/// Without a handler, LLVM prints an error and exits.
void throwOnError(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string message;
  llvm::raw_string_ostream stream(message);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  throw LlvmFailure(message);
}

std::string print(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

/// Writes a kernel's stages to KILN_DUMP_DIR, if that is set.
class Dump {
 public:
  Dump(const IrModule& ir, const Architecture& architecture) {
    const std::string folder = dumpFolder();
    if (folder.empty()) return;
    std::ignore = llvm::sys::fs::create_directories(folder);  // `write` reports a failure.
    stem_ = concat(folder, "/", ir.entry, "-", SavedIr(ir).key.substr(0, 8), "-",
                   architecture.processor);
  }

  bool enabled() const { return !stem_.empty(); }

  void write(std::string_view suffix, std::string_view text) const {
    const std::string path = concat(stem_, suffix);
    llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream& stream) {
      stream << text;
      return llvm::Error::success();
    });
    if (error) logWarning(concat("Cannot dump a kernel: ", llvm::toString(std::move(error))));
  }

 private:
  std::string stem_;
};

void verify(const IrModule& ir) {
  std::string message;
  llvm::raw_string_ostream stream(message);
  const llvm::Function* entry = ir.module->getFunction(ir.entry);
  if (entry == nullptr || entry->isDeclaration()) stream << "it has no function of that name";
  if (!message.empty() || llvm::verifyModule(*ir.module, &stream)) {
    throw Error(concat("The IR of the kernel ", ir.entry, " is invalid: ", message));
  }
}

/// The runtime was compiled for a baseline processor. Without the attributes that say so, its
/// functions can be inlined, and use the instructions of the real one.
void unifyWithRuntime(const IrModule& ir, TargetKind kind) {
  for (llvm::GlobalObject& object : ir.module->global_objects()) {
    if (object.isDeclaration() || object.getName() == ir.entry) continue;
    if (object.hasAppendingLinkage()) continue;
    object.setLinkage(llvm::GlobalValue::InternalLinkage);
    object.setComdat(nullptr);
  }
  for (llvm::Function& function : *ir.module) {
    if (function.isIntrinsic()) continue;
    for (const char* name : {"target-cpu", "target-features", "tune-cpu", "min-legal-vector-width",
                             "no-builtins", "frame-pointer"}) {
      function.removeFnAttr(name);
    }
    function.setDoesNotThrow();
    if (kind == TargetKind::Cpu) function.addFnAttr("prefer-vector-width", "512");
  }
}

/// The passes that turn modules into machine code, one module after another. They heed no stop:
/// skipping the optional ones from midway on can crash those that remain.
class CodeWriter {
 public:
  CodeWriter(llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
    if (machine.addPassesToEmitFile(passes_, stream_, nullptr, type)) {
      throw LlvmFailure("the target cannot emit code");
    }
  }

  std::string write(llvm::Module& module) {
    bytes_.clear();
    passes_.run(module);
    return std::string(bytes_);
  }

 private:
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  llvm::legacy::PassManager passes_;
};

/// Leaves out passes that take much of the time to make a query's PTX, and change next to nothing
/// in what the assembler makes of it.
class QueryPassGate final : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef /*unit*/) const override {
    return !llvm::is_contained({"slsr", "nary-reassociate", "loop-reduce", "canon-freeze",
                                "speculative-execution", "early-cse"},
                               name);
  }
};

std::string emit(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  auto* writer = new CodeWriter(machine, type);  // Leaked if LLVM fails midway: see `guarded`.
  std::string code = writer->write(module);
  delete writer;
  return code;
}

/// Calls `compile`, which uses `ir` and `tools`.
template <typename Tools>
std::string guarded(IrModule& ir, std::unique_ptr<Tools>& tools,
                    FunctionRef<std::string()> compile) {
  throwOnErrors(ir);
  const void* stackTrace = llvm::SavePrettyStackState();
  try {
    return compile();
  } catch (const LlvmFailure&) {
    // LLVM's frames ran no destructors, so what they were changing is unsafe even to destroy.
    llvm::RestorePrettyStackState(stackTrace);
    std::ignore = tools.release();
    std::ignore = ir.module.release();
    std::ignore = ir.context.release();
    throw;
  }
}

void completeModule(const IrModule& ir, const llvm::TargetMachine& machine, TargetKind kind,
                    const Dump* dump) {
  ir.module->setTargetTriple(machine.getTargetTriple());
  ir.module->setDataLayout(machine.createDataLayout());
  if (dump != nullptr && dump->enabled()) dump->write(".ll", print(*ir.module));
  verify(ir);
  linkRuntime(*ir.module, kind);
  unifyWithRuntime(ir, kind);
}

std::string runStages(const IrModule& ir, const Architecture& architecture,
                      llvm::TargetMachine& machine, Output output, const StopToken* stop) {
  llvm::Module& module = *ir.module;
  const Dump dump(ir, architecture);
  completeModule(ir, machine, architecture.kind, &dump);
  optimize(module, machine, stop);
  if (stop != nullptr) stop->check();
  if (dump.enabled()) dump.write(".opt.ll", print(module));
  checkEmittable(module, architecture.kind);
  if (output == Output::OptimizedIr) return print(module);

  constexpr auto kText = llvm::CodeGenFileType::AssemblyFile;
  const bool isHost = architecture.kind == TargetKind::Cpu;
  if (isHost &&
      (module.getInstructionCount() > kMostTunedInstructions || isForced(Forced::HugeCode))) {
    machine.setOptLevel(llvm::CodeGenOptLevel::None);
  }
  if (isHost && output == Output::Loadable) {
    if (dump.enabled())
      dump.write(".s", emit(*llvm::CloneModule(module).release(), machine, kText));
    return emit(module, machine, llvm::CodeGenFileType::ObjectFile);
  }
  static QueryPassGate gate;
  if (!isHost && ir.isOfQuery) module.getContext().setOptPassGate(gate);
  std::string text = emit(module, machine, kText);
  if (dump.enabled()) dump.write(isHost ? ".s" : ".ptx", text);
  return text;
}

}  // namespace

// Kiln's LLVM is private to it, so the handlers affect no other in the process.
void initializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    llvm::InitializeNativeTargetAsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::install_fatal_error_handler([](void*, const char* why, bool) { throw LlvmFailure(why); });
    llvm::install_bad_alloc_error_handler(
        [](void*, const char* why, bool) { throw LlvmFailure(why); });
  });
}

void throwOnErrors(const IrModule& ir) { ir.context->setDiagnosticHandlerCallBack(throwOnError); }

Architecture hostArchitecture() {
  initializeLlvm();
  std::vector<std::string> features;
  for (const auto& [name, present] : llvm::sys::getHostCPUFeatures()) {
    features.push_back(concat(present ? '+' : '-', name.str()));
  }
  llvm::sort(features);
  return {TargetKind::Cpu, llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
          llvm::join(features, ",")};
}

Architecture cudaArchitecture(int computeCapability) {
  const llvm::Triple triple(kCudaTriple);
  const std::unique_ptr<llvm::MCSubtargetInfo> known(
      findLlvmTarget(triple).createMCSubtargetInfo(triple, "", ""));
  for (int candidate = computeCapability; candidate >= kOldestComputeCapability; --candidate) {
    // Given no features, LLVM picks the lowest PTX version that has the architecture.
    std::string processor = concat("sm_", candidate);
    if (known->isCPUStringValid(processor)) return {TargetKind::Cuda, kCudaTriple, processor, ""};
  }
  throw UnsupportedError(concat("Kiln needs a GPU of sm_", kOldestComputeCapability,
                                " or newer, not sm_", computeCapability, "."));
}

std::string compileIr(IrModule ir, const Architecture& architecture, Output output,
                      const StopToken* stop) {
  auto machine = makeMachine(architecture, llvm::CodeGenOptLevel::Default);
  std::string code =
      guarded(ir, machine, [&] { return runStages(ir, architecture, *machine, output, stop); });
  if (stop != nullptr && architecture.kind == TargetKind::Cuda)
    stop->check();  // Before PTX is assembled.
  return code;
}

struct QuickCompiler::Tools {
  explicit Tools(const Architecture& host)
      : machine(makeMachine(host, llvm::CodeGenOptLevel::None)),
        writer(*machine, llvm::CodeGenFileType::ObjectFile) {}

  std::unique_ptr<llvm::TargetMachine> machine;
  CodeWriter writer;
};

QuickCompiler::QuickCompiler(Architecture host) : host_(std::move(host)) {}

QuickCompiler::~QuickCompiler() = default;

bool QuickCompiler::suits(const IrModule& ir) {
  return ir.module->getInstructionCount() <= kMostQuickInstructions;
}

std::string QuickCompiler::compile(IrModule ir) {
  std::unique_ptr<Tools> tools;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    tools = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!tools) tools = std::make_unique<Tools>(host_);
  std::string code = guarded(ir, tools, [&] {
    completeModule(ir, *tools->machine, TargetKind::Cpu, nullptr);
    checkEmittable(*ir.module, TargetKind::Cpu);
    return tools->writer.write(*ir.module);
  });
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(tools));
  return code;
}

std::string dumpFolder() {
  const char* folder = secure_getenv("KILN_DUMP_DIR");
  return folder == nullptr ? "" : folder;
}

SavedIr::SavedIr(const IrModule& ir)
    : entry(ir.entry), blockSize(ir.blockSize), sharedBytes(ir.sharedBytes) {
  llvm::SmallString<0> bytes;
  {
    llvm::BitcodeWriter writer(bytes);
    writer.writeModule(*ir.module);
    writer.writeStrtab();
  }
  bitcode = std::string(bytes);
  key = fingerprint(concat(bitcode, entry, " ", blockSize, " ", sharedBytes));
}

IrModule SavedIr::restore() const {
  IrModule ir(entry);
  ir.blockSize = blockSize;
  ir.sharedBytes = sharedBytes;
  auto module = llvm::parseBitcodeFile({bitcode, "kiln"}, *ir.context);
  if (!module) throw LlvmFailure(llvm::toString(module.takeError()));
  ir.module = std::move(*module);
  return ir;
}

std::string fingerprint(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
}

}  // namespace kiln
