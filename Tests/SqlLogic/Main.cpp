#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "QueryEngine/Engine/DeviceGroup.h"
#include "Shared/Forced.h"
#include "Tests/SqlLogic/Check.h"
#include "Tests/SqlLogic/PtxDump.h"
#include "Tests/Support/ScratchFolder.h"

namespace kiln::sqllogic {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    "Usage: SqlTests [--gtest_filter=Cpu.NAME] [--verbose] [--devices=N] [--emit-ptx=DIR]\n"
    "                [--force=NAMES] [FILE.test | DIR]...\n";

struct Settings {
  std::set<fs::path> files;
  std::string ptxFolder;
  std::string forced;  ///< Besides what the files force.
  int devices = 1;
  bool verbose = false;
};

/// One file on one target, in a session of its own.
class FileTest : public testing::Test {
 public:
  FileTest(fs::path file, std::string target, const Settings& settings)
      : file_(std::move(file)), target_(std::move(target)), settings_(settings) {}

  void TestBody() override {
    const ScratchFolder scratch;
    const std::vector<Record> records = readTestFile(file_, scratch.path());
    ASSERT_FALSE(records.empty()) << file_ << " has no record";
    std::optional<Session> session;
    std::string targets = target_;
    for (int i = 1; i < settings_.devices; ++i) targets += ',' + target_;
    try {
      session.emplace(SessionOptions{.target = targets});
    } catch (const DeviceError& error) {
      if (target_ == "cpu" || std::getenv("KILN_REQUIRE_GPU") != nullptr) throw;
      GTEST_SKIP() << error.what();
    }
    std::string forced;
    force(settings_.forced);
    for (const Record& record : records) {
      if (record.forced != forced) {
        forced = record.forced;
        force(forced + ' ' + settings_.forced);
        session->execute("RESET VARIABLE forced");  // Any change drops the plans made so far.
      }
      if (settings_.verbose)
        std::fprintf(stderr, "%s:%d\n%s\n", file_.c_str(), record.line, record.sql.c_str());
      const auto problem = settings_.ptxFolder.empty()
                               ? check(*session, record)
                               : dumpPtx(*session, record, file_, settings_.ptxFolder);
      if (problem) ADD_FAILURE_AT(file_.c_str(), record.line) << record.sql << "\n" << *problem;
    }
  }

 private:
  fs::path file_;
  std::string target_;
  const Settings& settings_;
};

void addFiles(const fs::path& path, std::set<fs::path>& files) {
  if (!fs::is_directory(path)) {
    files.insert(path);
    return;
  }
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    if (entry.path().extension() == ".test") files.insert(entry.path());
  }
}

/// Adds the Tests/Sql nearest above this program, which serves both a checkout and a bundle.
void addDefaultFiles(std::set<fs::path>& files) {
  for (fs::path above = fs::read_symlink("/proc/self/exe"); above.has_relative_path();) {
    above = above.parent_path();
    if (fs::is_directory(above / "Tests/Sql")) return addFiles(above / "Tests/Sql", files);
  }
}

std::optional<Settings> readSettings(std::span<char*> arguments) {
  Settings settings;
  bool hasPath = false;
  for (const std::string_view argument : arguments) {
    if (argument == "--verbose") {
      settings.verbose = true;
    } else if (argument.starts_with("--devices=")) {
      settings.devices = std::stoi(std::string(argument.substr(argument.find('=') + 1)));
    } else if (argument.starts_with("--force=")) {
      settings.forced = argument.substr(argument.find('=') + 1);
    } else if (argument.starts_with("--emit-ptx=")) {
      settings.ptxFolder = argument.substr(argument.find('=') + 1);
    } else if (argument.starts_with('-')) {
      return std::nullopt;
    } else {
      addFiles(argument, settings.files);
      hasPath = true;
    }
  }
  if (!hasPath) addDefaultFiles(settings.files);
  return settings.files.empty() ? std::nullopt : std::optional(settings);
}

void registerTests(const char* suite, const char* target, const Settings& settings) {
  for (const fs::path& file : settings.files) {
    testing::RegisterTest(suite, file.stem().c_str(), nullptr, nullptr, file.c_str(), 1,
                          [=, &settings] { return new FileTest(file, target, settings); });
  }
}

}  // namespace
}  // namespace kiln::sqllogic

int main(int argc, char** argv) {
  using namespace kiln::sqllogic;
  testing::InitGoogleTest(&argc, argv);
  const auto settings = readSettings({argv + 1, argv + argc});
  if (!settings) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  kiln::DeviceGroup::splitAtRandom();
  if (settings->ptxFolder.empty()) {
    registerTests("Cpu", "cpu", *settings);
    registerTests("Gpu", "gpu", *settings);
  } else {
    registerTests("Ptx", "cpu", *settings);
  }
  return RUN_ALL_TESTS();
}
