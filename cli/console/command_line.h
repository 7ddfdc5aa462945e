// Commands and their options as plain data. The parser behind this header is slow to compile, so
// that a command's own file never sees it.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace nnplay::cli {

/// The command line is wrong, whatever the files hold. The program exits with 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Occurs { Optional, Required, Repeated };

struct Option {
  /// "--threads", "-o,--output", or a bare word for a positional argument. The last name is the
  /// key.
  std::string names;
  /// How the help spells the value, as in "NAME=FILE". Empty for a switch.
  std::string value;
  std::string help;
  Occurs occurs = Occurs::Optional;
  /// What it stands under in the help, which leaves it out if this is empty.
  std::string heading = "Options";
};

/// Appends `more` to `options`, under a heading.
void add_options(std::vector<Option>& options, const char* heading, std::vector<Option> more);

/// The values that were given, by the option's key.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;

  bool has(const std::string& key) const { return given.contains(key); }
  std::vector<std::string> all(const std::string& key) const;
  std::string text(const std::string& key, const std::string& fallback = "") const;
  /// A whole number from 1 to `limit`. Throws UsageError.
  int64_t count(const std::string& key, int64_t fallback, int64_t limit) const;
  /// A finite number from 0 up. Throws UsageError.
  double amount(const std::string& key, double fallback) const;
  /// The position of the value among `choices`, and 0 if it was not given. Throws UsageError.
  size_t choice(const std::string& key, const std::vector<std::string>& choices) const;
};

/// Has either `run` or `subcommands`.
struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  /// Throws on failure.
  void (*run)(const Arguments&) = nullptr;
  std::vector<Command> subcommands;
};

/// Parses the command line, runs the command, reports what it throws, and gives the exit code.
int run_program(Command (*describe)(), int argc, char** argv) noexcept;

}  // namespace nnplay::cli
