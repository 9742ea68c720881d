#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "Tools/Cli/Commands.h"

namespace kiln::tools {

/// The command line is wrong: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command's options. Each is bound to a variable, which keeps its value if the option is absent.
/// A name is "long" or "long,s"; `meta` stands for the value in the help.
class Options {
 public:
  /// @param usage  The help's first paragraph.
  explicit Options(std::string usage) : usage_(std::move(usage)) {}

  void flag(const char* name, bool& target, const char* help);
  void text(const char* name, const char* meta, std::string& target, const char* help);
  void texts(const char* name, const char* meta, std::vector<std::string>& target,
             const char* help);
  /// @param choices  Such as "box|csv|json".
  void choice(const char* name, const char* choices, std::string& target, const char* help);
  void count(const char* name, unsigned minimum, unsigned& target, const char* help);
  void seconds(const char* name, double& target, const char* help);
  /// Takes such as "2" or "0.5%", and stores it as a share of 1.
  void percent(const char* name, double& target, const char* help);
  /// Takes such as "4GB" or "512MiB".
  void bytes(const char* name, uint64_t& target, const char* help);
  /// `take` is called for each use of the option, and returns whether the value is valid.
  void custom(const char* name, const char* meta, std::function<bool(const std::string&)> take,
              const char* help);

  /// Accepts up to `most` arguments that are not options.
  void positional(std::vector<std::string>& target, size_t most);

  /// @return False if `--help` was given, and answered.
  /// @throws UsageError
  [[nodiscard]] bool parse(Arguments arguments) const;

 private:
  struct Option {
    const char* name;
    const char* meta;  ///< Null for a flag.
    std::function<bool(const std::string&)> take;
    const char* help;
  };

  void takeOption(const std::string& name, const std::string& value) const;
  void takePositional(const std::string& value) const;

  std::string usage_;
  std::vector<Option> options_;
  std::vector<std::string>* positional_ = nullptr;
  size_t mostPositional_ = 0;
};

}  // namespace kiln::tools
