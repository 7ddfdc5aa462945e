#include "src/platform/cpu.h"

#include <cstdlib>

#include "kernels/sets.h"
#include "src/base/message.h"

namespace nnplay::player {

const nnp_kernels& choose_kernels(const char* name) {
  const bool from_environment = name == nullptr || *name == 0;
  if (from_environment) name = std::getenv("NNPLAY_ISA");
  const std::string_view wanted = name != nullptr ? name : "";

  std::string offered;
  std::string_view last;
  for (const auto& [kernels, runs_here] : kKernelTables) {
    if (!runs_here() || last == kernels->name) continue;
    if (wanted.empty() || wanted == kernels->name) return *kernels;
    last = kernels->name;
    append_item(offered, last);
  }
#if defined(NNP_WITHOUT_PORTABLE)
  if (offered.empty()) {
    fail(
        NNP_UNSUPPORTED,
        "this CPU runs none of the player's kernel sets; build it with portable in NNPLAY_KERNELS");
  }
#endif
  fail(NNP_UNSUPPORTED, "{} asks for the kernel set \"{}\", but on this CPU nnplay has only: {}",
       {from_environment ? "NNPLAY_ISA" : "the isa option", wanted, offered});
}

}  // namespace nnplay::player
