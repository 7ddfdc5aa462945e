// The plug-in links no OpenMP library of its own: the compiler's need not be the one that oneDNN
// was built with. It takes the functions that the linker or the loader gives to oneDNN too.
#include "kernels/onednn/one_thread.h"

#include <dlfcn.h>
#include <dnnl_config.h>

extern "C" {
[[gnu::weak, gnu::visibility("default")]] int omp_get_max_threads();
[[gnu::weak, gnu::visibility("default")]] void omp_set_num_threads(int);
}

namespace nnplay::onednn {
namespace {

constexpr bool kUsesOpenMp = DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP;

template <class Function>
Function* linked_or_loaded(Function* linked, const char* name) {
  return linked != nullptr ? linked : reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

struct OpenMp {
  int (*count)() = linked_or_loaded(omp_get_max_threads, "omp_get_max_threads");
  void (*set_count)(int) = linked_or_loaded(omp_set_num_threads, "omp_set_num_threads");
};

const OpenMp& openmp() {
  static const OpenMp functions;
  return functions;
}

}  // namespace

bool OneThread::possible() {
  return !kUsesOpenMp || (openmp().count != nullptr && openmp().set_count != nullptr);
}

OneThread::OneThread() {
  if (kUsesOpenMp) callers_count_ = openmp().count();
  if (callers_count_ != 1) openmp().set_count(1);
}

OneThread::~OneThread() {
  if (callers_count_ != 1) openmp().set_count(callers_count_);
}

}  // namespace nnplay::onednn
