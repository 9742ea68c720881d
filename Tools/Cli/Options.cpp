#include "Tools/Cli/Options.h"

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <cmath>
#include <sstream>

#include "Tools/Cli/Console.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

namespace po = boost::program_options;

/// For a message. The rest of a URL may hold a credential.
std::string upToUrl(const std::string& value) {
  const size_t scheme = value.find("://");
  return scheme == std::string::npos ? value : value.substr(0, scheme) + "://...";
}

/// Reads a number from the start of `text`, and leaves what follows it.
template <typename Number>
bool takeNumber(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

/// 0 for an unknown unit.
double bytesIn(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return 0;
  const std::string suffix = unit.substr(1);
  if (suffix == "ib") return std::pow(1024.0, power + 1);
  return suffix.empty() || suffix == "b" ? std::pow(1000.0, power + 1) : 0;
}

/// SQL that opens with a `-- comment` is an argument, though it looks like an option.
std::vector<po::option> parseCommentedSql(std::vector<std::string>& arguments) {
  const std::string& first = arguments.front();
  if (!first.starts_with("--") || first.find_first_of(" \n") >= first.find('=')) return {};
  po::option argument("", {first});
  arguments.erase(arguments.begin());
  return {argument};
}

}  // namespace

void Options::custom(const char* name, const char* meta,
                     std::function<bool(const std::string&)> take, const char* help) {
  options_.push_back({name, meta, std::move(take), help});
}

void Options::flag(const char* name, bool& target, const char* help) {
  custom(name, nullptr, [&target](const std::string&) { return target = true; }, help);
}

void Options::text(const char* name, const char* meta, std::string& target, const char* help) {
  const auto take = [&target](const std::string& value) {
    target = value;
    return !value.empty();
  };
  custom(name, meta, take, help);
}

void Options::texts(const char* name, const char* meta, std::vector<std::string>& target,
                    const char* help) {
  const auto take = [&target](const std::string& value) {
    target.push_back(value);
    return !value.empty();
  };
  custom(name, meta, take, help);
}

void Options::choice(const char* name, const char* choices, std::string& target, const char* help) {
  const auto take = [&target, choices](const std::string& value) {
    target = value;
    return std::ranges::count(split(choices, '|'), value) > 0;
  };
  custom(name, choices, take, help);
}

void Options::count(const char* name, unsigned minimum, unsigned& target, const char* help) {
  const auto take = [&target, minimum](std::string_view value) {
    return takeNumber(value, target) && value.empty() && target >= minimum;
  };
  custom(name, "N", take, help);
}

void Options::seconds(const char* name, double& target, const char* help) {
  const auto take = [&target](std::string_view value) {
    return takeNumber(value, target) && value.empty() && target > 0 && std::isfinite(target);
  };
  custom(name, "SECONDS", take, help);
}

void Options::percent(const char* name, double& target, const char* help) {
  const auto take = [&target](std::string_view value) {
    const bool isNumber = takeNumber(value, target) && (value.empty() || value == "%");
    target /= 100;
    return isNumber && target >= 0 && std::isfinite(target);
  };
  custom(name, "PERCENT", take, help);
}

void Options::bytes(const char* name, uint64_t& target, const char* help) {
  const auto take = [&target](std::string_view value) {
    double amount = 0;
    if (!takeNumber(value, amount)) return false;
    amount *= bytesIn(lowerCase(trimmed(value)));
    const bool fits = amount >= 1 && amount < 0x1p64;
    if (fits) target = static_cast<uint64_t>(amount);
    return fits;
  };
  custom(name, "SIZE", take, help);
}

void Options::positional(std::vector<std::string>& target, size_t most) {
  positional_ = &target;
  mostPositional_ = most;
}

void Options::takeOption(const std::string& name, const std::string& value) const {
  for (const Option& option : options_) {
    if (split(option.name, ',').front() != name || option.take(value)) continue;
    throw UsageError(formatted("'%s' is not valid for --%s %s (%s)", upToUrl(value).c_str(),
                               name.c_str(), option.meta, option.help));
  }
}

void Options::takePositional(const std::string& value) const {
  if (positional_ == nullptr || positional_->size() == mostPositional_) {
    throw UsageError("Unexpected argument '" + upToUrl(value) + "'");
  }
  positional_->push_back(value);
}

bool Options::parse(Arguments arguments) const {
  po::options_description described("Options", 100);
  for (const Option& option : options_) {
    if (option.meta == nullptr) {
      described.add_options()(option.name, option.help);
    } else {
      described.add_options()(option.name, po::value<std::string>()->value_name(option.meta),
                              option.help);
    }
  }
  described.add_options()("help,h", "Show this help");

  std::vector<po::option> given;
  try {
    given = po::command_line_parser({arguments.begin(), arguments.end()})
                .options(described)
                .style(po::command_line_style::unix_style & ~po::command_line_style::allow_guessing)
                .extra_style_parser(parseCommentedSql)
                .run()
                .options;
  } catch (const po::error& error) {
    throw UsageError(error.what());
  }

  if (std::ranges::count(given, "help", &po::option::string_key) > 0) {
    std::ostringstream help;
    help << "Usage: " << usage_ << "\n\n" << described;
    print(help.str());
    return false;
  }
  for (const po::option& option : given) {
    const std::string value = option.value.empty() ? "" : option.value.front();
    option.string_key.empty() ? takePositional(value) : takeOption(option.string_key, value);
  }
  return true;
}

}  // namespace kiln::tools
