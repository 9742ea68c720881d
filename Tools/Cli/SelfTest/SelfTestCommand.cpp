#include <optional>

#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/Options.h"
#include "Tools/Cli/SelfTest/Checks.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

using device::Device;

class Report {
 public:
  void testGpu(const std::string& selector) {
    std::optional<Device> gpu;
    try {
      gpu = Device::gpu(selector);
    } catch (const Error& error) {
      print("GPU " + selector + '\n');
      addLine(failed_, "opening", std::string("failed: ") + error.what());
      return;
    }
    test(*gpu);
  }

  void test(const Device& device) {
    print(device.label() + '\n');
    for (const Check& check : selfTestChecks()) run(check, device);
  }

  ExitStatus finish() const {
    print(formatted("%u passed, %u failed, %u unsupported\n", passed_, failed_, unsupported_));
    return failed_ == 0 ? kDone : kFailed;
  }

 private:
  void run(const Check& check, const Device& device) {
    try {
      check.run(device);
    } catch (const UnsupportedError& error) {
      addLine(unsupported_, check.name, std::string("unsupported: ") + error.what());
      return;
    } catch (const Error& error) {
      addLine(failed_, check.name, std::string("failed: ") + error.what());
      return;
    }
    addLine(passed_, check.name, "passed");
  }

  static void addLine(unsigned& tally, const char* name, const std::string& outcome) {
    ++tally;
    print(formatted("  %-22s %s\n", name, outcome.c_str()));
  }

  unsigned passed_ = 0;
  unsigned failed_ = 0;
  unsigned unsupported_ = 0;
};

}  // namespace

ExitStatus runSelfTest(Arguments arguments) {
  Options options("kiln selftest [OPTION...]\n\nTries each capability of each device.");
  std::string target = "all";
  std::string ipcHandle;
  options.custom(
      "target", "DEVICE",
      [&target](const std::string& value) {
        target = value;
        return value == "all" || value == "cpu" || value == "gpu" || value.starts_with("gpu:");
      },
      "all, cpu, gpu, or gpu: and an index, PCI bus id or UUID");
  options.text("open-ipc", "HEX", ipcHandle, "Be the second process of the IPC check");
  if (!options.parse(arguments)) return kDone;
  if (!ipcHandle.empty()) {
    incrementOverIpc(ipcHandle);
    return kDone;
  }

  Report report;
  if (target == "all") {
    if (const auto why = device::whyNoGpu()) printNote("No GPU: " + *why);
    for (const device::DeviceInfo& gpu : device::listGpus()) {
      report.testGpu(std::to_string(gpu.index));
    }
  }
  if (target == "all" || target == "cpu") {
    report.test(Device::cpu());
  } else {
    report.testGpu(target == "gpu" ? "0" : target.substr(4));
  }
  return report.finish();
}

}  // namespace kiln::tools
