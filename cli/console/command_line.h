// Commands and their options as plain data. The parser behind this header is slow to compile, so
// that a command's own file never sees it.
#pragma once

#include <string>
#include <vector>

#include "converter/user_input/arguments.h"

namespace nnplay::cli {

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

/// Has either `run` or `subcommands`.
struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  /// Throws on failure. An OptionError is wrong usage, for which the program exits with 2.
  void (*run)(const Arguments&) = nullptr;
  std::vector<Command> subcommands;
};

/// Parses the command line, runs the command, reports what it throws, and gives the exit code.
int run_program(Command (*describe)(), int argc, char** argv) noexcept;

}  // namespace nnplay::cli
