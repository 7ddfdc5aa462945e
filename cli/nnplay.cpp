// nnplay: converts, runs, verifies and inspects models.
#include "cli/commands/commands.h"

namespace nnplay::cli {
namespace {

Command describe() {
  return {.name = "nnplay",
          .summary = "Compiles ONNX models into .nnp files, and runs them on the CPU.",
          .example = "nnplay convert model.onnx -o model.nnp\n  nnplay run model.nnp --input x.npy",
          .subcommands = {convert_command(), run_command(), verify_command(), inspect_command(),
                          codegen_command(), operators_command()}};
}

}  // namespace
}  // namespace nnplay::cli

int main(int argc, char** argv) {
  return nnplay::cli::run_program(nnplay::cli::describe, argc, argv);
}
