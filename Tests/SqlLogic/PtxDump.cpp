#include "Tests/SqlLogic/PtxDump.h"

#include <filesystem>

#include "Tests/SqlLogic/Check.h"
#include "Tools/Results/Strings.h"

namespace kiln::sqllogic {
namespace {

using namespace tools;

/// The modules of an explanation, without the comment that opens each: it differs among equal ones.
std::vector<std::string> modulesIn(const std::string& explanation) {
  std::vector<std::string> modules;
  for (const std::string& line : split(explanation, '\n')) {
    if (line.starts_with("// kernel ")) {
      modules.emplace_back();
    } else if (!modules.empty() && !line.empty()) {
      modules.back() += line + '\n';
    }
  }
  return modules;
}

void dumpQuery(Session& session, const std::string& sql, const std::string& origin,
               const std::string& folder) {
  for (const char* arch : {"sm_75", "sm_90"}) {
    const std::string text =
        session.explain(sql, {.emit = ExplainOptions::Emit::Ptx, .arch = arch});
    for (const std::string& module : modulesIn(text)) {
      const size_t hash = std::hash<std::string>()(module);
      const std::string path = formatted("%s/%s-%016zx.ptx", folder.c_str(), arch, hash);
      if (!std::filesystem::exists(path)) writeFile(path, origin + module);
    }
  }
}

/// Nothing if it fails: the ordinary run of the tests judges whether it should.
Result runQuietly(Session& session, const std::string& sql, Executor executor) {
  try {
    return session.execute(sql, {.executor = executor});
  } catch (const Error&) {
    return {};
  }
}

void dumpStatement(Session& session, const std::string& sql, bool isQuery,
                   const std::string& origin, const std::string& folder) {
  try {
    dumpQuery(session, sql, origin, folder);
  } catch (const Error&) {
    // Having no PTX is a fault only in a statement that has kernels on the CPU.
    if (runQuietly(session, sql, Executor::Auto).native) throw;
    return;
  }
  if (!isQuery) runQuietly(session, sql, Executor::DuckDb);  // Such as CREATE TABLE AS.
}

}  // namespace

Difference dumpPtx(Session& session, const Record& record, const std::string& testFile,
                   const std::string& folder) {
  const std::string origin = formatted("// %s:%d\n", testFile.c_str(), record.line);
  try {
    const std::vector<std::string> statements = statementsOf(record);
    for (const std::string& sql : statements) {
      const bool isQuery = &sql == &statements.back() && record.kind != Record::Kind::Succeeds;
      dumpStatement(session, sql, isQuery, origin, folder);
    }
    return std::nullopt;
  } catch (const std::exception& error) {
    return std::string("It runs on the CPU, but has no PTX: ") + error.what();
  }
}

}  // namespace kiln::sqllogic
