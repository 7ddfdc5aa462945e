// The plug-in's table. No exception passes through it.
#include "kernels/onednn/plugin.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "kernels/onednn/one_thread.h"
#include "kernels/onednn/primitives.h"

struct nnp_onednn_primitive {
  nnp_onednn_problem problem;
  dnnl::primitive_desc_base choice;
  dnnl::primitive code{choice.get()};
  dnnl::memory::desc x = choice.src_desc(0);
  dnnl::memory::desc weights = choice.weights_desc(0);
  dnnl::memory::desc bias = choice.weights_desc(1);
  dnnl::memory::desc y = choice.dst_desc(0);
  dnnl::memory::desc scratch = choice.scratchpad_desc();
};

struct nnp_onednn_weights {
  dnnl::memory memory;
};

namespace nnplay::onednn {
namespace {

/// Held while a primitive is made, and across a fork: a child would otherwise inherit the locks of
/// oneDNN's cache from a thread that it does not have.
std::mutex making;

/// What `body` returns, or zero if it throws.
template <class Body>
auto on_this_thread(const Body& body) noexcept -> decltype(body()) {
  try {
    const OneThread one_thread;
    return body();
  } catch (...) {
    return {};
  }
}

dnnl::memory view(const dnnl::memory::desc& layout, const void* data) {
  return {layout, engine(), const_cast<void*>(data)};
}

void execute(const dnnl::primitive& code, const std::unordered_map<int, dnnl::memory>& arguments) {
  dnnl::stream stream(engine());
  code.execute(stream, arguments);
  stream.wait();
}

/// Whether x fits between two taps of some window. oneDNN 2.6's convolution for AVX-512 then gives
/// wrong answers.
bool steps_over_x(const nnp_onednn_axis& axis) {
  if (axis.dilation <= axis.x_extent) return false;
  for (int64_t o = 0; o < axis.y_extent && o * axis.stride < axis.before; ++o) {
    const int64_t behind = (axis.before - o * axis.stride) % axis.dilation;
    if (behind != 0 && axis.dilation - behind >= axis.x_extent) return true;
  }
  return false;
}

nnp_onednn_primitive* create(const nnp_onednn_problem* problem) {
  if (std::ranges::any_of(problem->axes, steps_over_x)) return nullptr;
  return on_this_thread([&]() -> nnp_onednn_primitive* {
    const std::lock_guard lock(making);
    const dnnl::primitive_desc_base choice = choose_primitive(*problem);
    if (std::strstr(choice.impl_info_str(), "ref") != nullptr) return nullptr;
    return new nnp_onednn_primitive{*problem, choice};
  });
}

nnp_onednn_weights* reorder(const nnp_onednn_primitive* primitive, const float* plain) {
  return on_this_thread([&] {
    const std::lock_guard lock(making);
    const dnnl::memory from = view(plain_weights(primitive->problem), plain);
    const dnnl::memory to(primitive->weights, engine());
    execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    return new nnp_onednn_weights{to};
  });
}

int suits(const nnp_onednn_weights* weights, const nnp_onednn_primitive* primitive) {
  return on_this_thread([&] { return weights->memory.get_desc() == primitive->weights; });
}

int run(const nnp_onednn_primitive* primitive, const nnp_onednn_operands* operands) {
  return on_this_thread([&] {
    std::unordered_map<int, dnnl::memory> arguments;
    const auto pass = [&](int name, const dnnl::memory::desc& layout, const void* data) {
      if (data != nullptr && !layout.is_zero()) arguments.emplace(name, view(layout, data));
    };
    pass(DNNL_ARG_SRC, primitive->x, operands->x);
    pass(DNNL_ARG_WEIGHTS, primitive->weights, operands->plain_weights);
    pass(DNNL_ARG_BIAS, primitive->bias, operands->bias);
    pass(DNNL_ARG_DST, primitive->y, operands->y);
    pass(DNNL_ARG_SCRATCHPAD, primitive->scratch, operands->scratch);
    if (operands->weights) arguments.emplace(DNNL_ARG_WEIGHTS, operands->weights->memory);
    execute(primitive->code, arguments);
    return true;
  });
}

constexpr nnp_onednn kTable = {
    .version = NNP_ONEDNN_VERSION,
    .fuses = [](const nnp_activation* activation) -> int { return has_post_op(*activation); },
    .create = create,
    .free_primitive = [](nnp_onednn_primitive* primitive) { delete primitive; },
    .name = [](const nnp_onednn_primitive* primitive) { return primitive->choice.impl_info_str(); },
    .scratch_bytes = [](const nnp_onednn_primitive* primitive) -> int64_t {
      return primitive->scratch.get_size();
    },
    .weights_bytes = [](const nnp_onednn_primitive* primitive) -> int64_t {
      return primitive->weights.get_size();
    },
    .reorder = reorder,
    .free_weights = [](nnp_onednn_weights* weights) { delete weights; },
    .suits = suits,
    .run = run};

bool start() {
  const auto unlock = [] { making.unlock(); };
  return OneThread::possible() && pthread_atfork([] { making.lock(); }, unlock, unlock) == 0;
}

}  // namespace
}  // namespace nnplay::onednn

/// Declared in nnplay/nnplay.h.
extern "C" [[gnu::visibility("default")]] const nnp_onednn* nnp_onednn_plugin() {
#if defined(__x86_64__)
  // A convolution crashes in oneDNN 2.6 on a CPU without AVX, and none is tested without AVX2.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2")) return nullptr;
#endif
  static const bool started = nnplay::onednn::start();
  return started ? &nnplay::onednn::kTable : nullptr;
}
