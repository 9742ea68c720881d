#include <boost/program_options.hpp>
#include <iostream>

#include "QueryEngine/Engine/DeviceGroup.h"
#include "Tests/Differential/Campaign.h"

int main(int argc, char** argv) {
  kiln::DeviceGroup::splitAtRandom();
  namespace po = boost::program_options;
  kiln::differential::Campaign campaign;
  const auto value = [](auto& field) { return po::value(&field)->default_value(field); };
  po::options_description options("Compares generated queries between Kiln and DuckDB", 100);
  auto add = options.add_options();
  add("target", value(campaign.target), "cpu, gpu or gpu:N; or several, as in cpu,cpu,cpu");
  add("seed", value(campaign.firstSeed), "the first seed; each has its own tables");
  add("seeds", value(campaign.seeds), "stop after so many seeds");
  add("count", value(campaign.count), "stop once so many queries are judged");
  add("seconds", value(campaign.seconds), "stop after so long");
  add("queries", value(campaign.queriesPerSeed), "for each seed");
  add("variants", value(campaign.variants), "of each query, with other constants");
  add("analytic", value(campaign.analyticPercent), "percent of queries with windows and the like");
  add("jobs", value(campaign.jobs), "processes");
  add("memory-limit", value(campaign.memoryLimitBytes), "bytes for each process");
  add("shrink-seconds", value(campaign.shrinkSeconds), "for each fault");
  add("faults", value(campaign.faultsShown), "how many to shrink and show");
  add("verbose", po::bool_switch(&campaign.verbose), "show the queries that were not compared");
  try {
    po::variables_map values;
    po::store(po::parse_command_line(argc, argv, options), values);
    po::notify(values);
  } catch (const po::error& error) {
    std::cerr << error.what() << '\n' << options;
    return 2;
  }
  return kiln::differential::runCampaign(campaign) ? 0 : 1;
}
