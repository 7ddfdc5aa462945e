// Parses a command line with CLI11, and turns exceptions into messages and exit codes.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/console/command_line.h"
#include "cli/console/interrupts.h"
#include "cli/console/text.h"
#include "nnplay/nnplay.h"

namespace nnplay::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr size_t kHelpColumn = 34;

/// Spells an option as its name and its value's placeholder, without CLI11's further remarks, and a
/// positional argument as its placeholder alone.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return is_positional ? option->get_option_text() : option->get_name(false, true);
  }

  /// CLI11 would leave two empty lines between groups.
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string help = CLI::Formatter::make_help(app, std::move(name), mode);
    for (size_t at = 0; (at = help.find("\n\n\n", at)) != std::string::npos;) help.erase(at, 1);
    return help;
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_positional() ? "" : " " + option->get_option_text();
  }
};

std::string key_of(const Option& option) { return split(option.names, ',').back(); }

/// With `lists`, a repeated option also takes several values in a row.
void declare(const Command& command, bool lists, CLI::App& app) {
  app.footer("Example:\n  " + command.example);
  for (const Option& option : command.options) {
    CLI::Option* added = option.value.empty() ? app.add_flag(option.names)
                                              : app.add_option(option.names)->expected(1);
    added->description(option.help)->option_text(option.value)->group(option.heading);
    // For the message that says it is missing.
    added->type_name(option.value);
    if (option.occurs == Occurs::Required) added->required();
    if (option.occurs == Occurs::Repeated) added->take_all()->allow_extra_args(lists);
  }
  for (const Command& subcommand : command.subcommands) {
    declare(subcommand, lists, *app.add_subcommand(subcommand.name, subcommand.summary));
  }
}

Arguments collect(const Command& command, const CLI::App& app) {
  Arguments arguments;
  for (const Option& option : command.options) {
    const CLI::Option* parsed = app.get_option(key_of(option));
    if (parsed->count() > 0) arguments.given[key_of(option)] = parsed->results();
  }
  return arguments;
}

/// The subcommand that the first argument names. Null where there is none to name.
const Command* find_subcommand(const Command& program, int argc, char** argv) {
  if (program.subcommands.empty() || (argc > 1 && argv[1][0] == '-')) return nullptr;
  std::vector<std::string> names;
  for (const Command& command : program.subcommands) {
    if (argc > 1 && command.name == argv[1]) return &command;
    names.push_back(command.name);
  }
  throw OptionError((argc > 1 ? quote(argv[1]) + " is not a command" : "a command is needed") +
                    "; use one of " + join(names, ", "));
}

/// Sets `invocation` to the words that name the command, as soon as they are known.
void dispatch(const Command& program, int argc, char** argv, std::string& invocation) {
  invocation = program.name;
  const Command* subcommand = find_subcommand(program, argc, argv);
  if (subcommand) invocation += " " + subcommand->name;

  CLI::App app(program.summary, program.name);
  app.formatter(std::make_shared<HelpFormatter>());
  app.get_formatter()->column_width(kHelpColumn);
  app.set_version_flag("--version", program.name + " " + nnp_version());
  // A list of values would swallow a model that is named after it.
  const int first = subcommand ? 2 : 1;
  declare(program, /*lists=*/first < argc && argv[first][0] != '-', app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw OptionError(error.what());
  }

  const Command& command = subcommand ? *subcommand : program;
  if (!command.run) throw OptionError("the command must come first");
  command.run(collect(command, subcommand ? *app.get_subcommand(command.name) : app));
}

}  // namespace

void add_options(std::vector<Option>& options, const char* heading, std::vector<Option> more) {
  for (Option& option : more) option.heading = heading;
  options.insert(options.end(), more.begin(), more.end());
}

int run_program(Command (*describe)(), int argc, char** argv) noexcept {
  // Past a limit on file sizes, a write should fail and be cleaned up, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  watch_for_interrupts();
  std::string invocation;
  try {
    dispatch(describe(), argc, argv, invocation);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return 0;
    print_error(std::string("cannot write to standard output: ") + std::strerror(errno));
  } catch (const OptionError& error) {
    print_error(error.what());
    std::fprintf(stderr, "See '%s --help'.\n", invocation.c_str());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    print_error("out of memory; give smaller inputs, or allow the process more memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kFailure;
}

}  // namespace nnplay::cli
