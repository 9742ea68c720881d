#include <boost/program_options.hpp>
#include <cstdio>
#include <iostream>
#include <map>

#include "Tests/Stress/Stress.h"

namespace kiln::stress {

uint64_t Setup::scaled(double count) const {
  return std::max<uint64_t>(1, static_cast<uint64_t>(count * scale));
}

void prepare(Session& session, const std::string& script) {
  for (const std::string& statement : splitScript(script + ';').statements) {
    session.execute(statement, {.executor = Executor::DuckDb});
  }
}

bool agrees(Session& session, Result result, const std::string& query) {
  const tools::TextResult actual(session, std::move(result));
  const tools::Difference difference =
      tools::compareAnswers(session, query, actual, tools::askDuckDb(session, query));
  if (difference) std::printf("WRONG: %.200s\n%.1000s\n", query.c_str(), difference->c_str());
  return !difference;
}

}  // namespace kiln::stress

int main(int argc, char** argv) {
  namespace po = boost::program_options;
  using namespace kiln::stress;
  const std::map<std::string, bool (*)(const Setup&)> runs{{"cancel", measureCancels},
                                                           {"limits", measureLimits},
                                                           {"rows", queryManyRows},
                                                           {"soak", soak}};
  Setup setup;
  po::options_description options("stress cancel|limits|rows|soak [OPTION...]");
  auto add = options.add_options();
  add("target", po::value(&setup.target), "cpu (the default), gpu or gpu:N");
  add("scale", po::value(&setup.scale), "a factor for sizes and counts");
  add("only", po::value(&setup.only), "part of the names of the cases to run");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    if (argc < 2 || !runs.contains(argv[1])) throw po::error("Name a run");
    po::variables_map values;
    po::store(po::parse_command_line(argc - 1, argv + 1, options), values);
    po::notify(values);
    return runs.at(argv[1])(setup) ? 0 : 1;
  } catch (const po::error& error) {
    std::cerr << error.what() << '\n' << options;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
