// The commands. Each is one file, which describes its options and does its work.
#pragma once

#include "cli/console/command_line.h"

namespace nnplay::cli {

Command convert_command();
Command codegen_command();
Command run_command();
Command verify_command();
Command inspect_command();
Command operators_command();
Command bench_command();

}  // namespace nnplay::cli
