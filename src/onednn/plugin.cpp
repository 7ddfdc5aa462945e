#include "src/onednn/plugin.h"

#include <atomic>

#include "src/base/message.h"
#include "src/platform/loader.h"

namespace nnplay::player::onednn {
namespace {

constexpr nnp_onednn kUndecided = {};
/// Guarded by no lock, which a fork could leave held. Loading twice does no harm.
std::atomic<const nnp_onednn*> chosen = &kUndecided;

const nnp_onednn* load_plugin() {
  const auto entry = reinterpret_cast<decltype(&nnp_onednn_plugin)>(
      load_sibling("libnnplay_onednn.so", "nnp_onednn_plugin"));
  const nnp_onednn* plugin = entry != nullptr ? entry() : nullptr;
  return plugin != nullptr && plugin->version == NNP_ONEDNN_VERSION ? plugin : nullptr;
}

}  // namespace

const nnp_onednn* find_plugin() {
  const nnp_onednn* undecided = &kUndecided;
  if (chosen == undecided) chosen.compare_exchange_strong(undecided, load_plugin());
  return chosen;
}

void register_plugin(const nnp_onednn* plugin) {
  if (plugin != nullptr && plugin->version != NNP_ONEDNN_VERSION) {
    fail(NNP_UNSUPPORTED,
         "expected a oneDNN plug-in of version {}, got {}; use the one built with this nnplay",
         {int{NNP_ONEDNN_VERSION}, plugin->version});
  }
  chosen = plugin;
}

}  // namespace nnplay::player::onednn
