// Prepares a model, and then runs it where any allocation, lock or system call ends the process.
//
//   test-real-time MODEL.nnp RUNS INPUT... [PLUGIN.so]
//
// An input is a shape of zeros, as in 1x576, or an int64 scalar, as in =16000.
//
// The exit status is a Verdict, and a system call brings SIGSYS.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "nnplay/nnplay.hpp"

namespace {

enum Verdict { kRealTime, kFailed, kNoFilter, kAllocated, kLocked };

bool watching = false;

/// Calls the C library's own function, unless that is now forbidden.
template <auto kSelf, class... Arguments>
auto forward(const char* name, Verdict verdict, Arguments... arguments) {
  if (watching) _exit(verdict);
  static const auto next = reinterpret_cast<decltype(kSelf)>(dlsym(RTLD_NEXT, name));
  return next(arguments...);
}

void forbid_system_calls() {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)};
  const sock_fprog filter = {sizeof code / sizeof code[0], code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    _exit(kNoFilter);
  }
}

nnplay::SavedState parse_input(nnp_type type, const std::string& text) {
  nnplay::SavedState tensor{type, {}, {}};
  if (text.starts_with('=')) {
    const int64_t value = std::stoll(text.substr(1));
    const auto bytes = std::as_bytes(std::span(&value, 1));
    tensor.data.assign(bytes.begin(), bytes.end());
    return tensor;
  }
  std::istringstream axes(text);
  for (std::string axis; std::getline(axes, axis, 'x');) tensor.shape.push_back(std::stoll(axis));
  tensor.data.resize(tensor.view().elements() * nnp_type_size(type));
  return tensor;
}

[[noreturn]] void play(const std::vector<std::string>& arguments) {
  std::vector<std::string> plugins;
  if (arguments.back().ends_with(".so")) plugins.push_back(arguments.back());
  const nnplay::Model model(arguments.at(1), 0, nnplay::open_plugins(plugins));
  const int runs = std::stoi(arguments.at(2));
  std::vector<nnplay::SavedState> tensors(model.input_count());
  std::vector<nnplay::TensorView> inputs(model.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors[i] = parse_input(model.input(i).type, arguments.at(3 + i));
    inputs[i] = tensors[i].view();
  }
  nnplay::Player player(model);
  player.prepare(inputs);
  std::vector<std::byte> saved(player.memory_bytes());

  forbid_system_calls();
  watching = true;
  for (int round = 0; round < 2; ++round) {
    for (int run = 0; run < runs; ++run) player.run(inputs);
    for (uint32_t i = 0; i < model.state_count(); ++i) {
      if (nnp_player_read_state(player.get(), i, saved.data(), saved.size())) _exit(kFailed);
      player.restore_state(
          i, {model.state(i).type, saved.data(), saved.size(), player.state_shape(i)});
    }
    player.reset_states();
  }
  _exit(kRealTime);
}

}  // namespace

// Hidden, as Clang would leave them, they would not take the libraries' calls.
#pragma GCC visibility push(default)
extern "C" {
void* malloc(size_t size) noexcept { return forward<malloc>("malloc", kAllocated, size); }
void* calloc(size_t count, size_t size) noexcept {
  return forward<calloc>("calloc", kAllocated, count, size);
}
void* realloc(void* memory, size_t size) noexcept {
  return forward<realloc>("realloc", kAllocated, memory, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return forward<aligned_alloc>("aligned_alloc", kAllocated, alignment, size);
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  return forward<posix_memalign>("posix_memalign", kAllocated, memory, alignment, size);
}
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return forward<pthread_mutex_lock>("pthread_mutex_lock", kLocked, mutex);
}
}
#pragma GCC visibility pop

int main(int argc, char** argv) {
  try {
    play({argv, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return kFailed;
  }
}
