// nnplay-bench: times a model.
#include "cli/commands/commands.h"

int main(int argc, char** argv) {
  return nnplay::cli::run_program(nnplay::cli::bench_command, argc, argv);
}
