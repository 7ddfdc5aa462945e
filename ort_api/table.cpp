// The library's entry points, and the tables of functions that they give.
#include <fmt/format.h>
#include <function_names.h>

#include <array>
#include <cstdio>
#include <utility>

#include "ort_api/api.h"

namespace nnplay::ort {
namespace {

/// The newest release that nnplay was tested against. Clients refuse one older than their own.
constexpr const char* kRelease = "1.32.0";
/// A client with a newer header than ours has a longer table.
constexpr size_t kLaterFunctions = 256;

OrtStatus* absent(std::string_view name) noexcept {
  try {
    throw Failure(ORT_NOT_IMPLEMENTED,
                  fmt::format("nnplay does not have ONNX Runtime's {}; do without it, or use ONNX "
                              "Runtime for this program",
                              name));
  } catch (...) {
    return status_of_current_exception();
  }
}

/// One that has no status to return does nothing. Such functions take objects that only other
/// absent ones make.
template <class Name, class Result, class... Arguments, bool kNoexcept>
void leave_absent(Result (*&slot)(Arguments...) noexcept(kNoexcept), Name /*name*/) {
  slot = [](Arguments...) noexcept {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return absent(Name{}());
    } else {
      return Result();
    }
  };
}

[[gnu::noinline]] OrtStatus* absent_later(size_t number) noexcept {
  char name[96] = {};
  std::snprintf(name, sizeof name, "function number %zu after the last of API version %d", number,
                ORT_API_VERSION);
  return absent(name);
}

/// Callers clean up the arguments, so one signature serves for all.
template <size_t kNumber>
OrtStatus* later_function() noexcept {
  return absent_later(kNumber + 1);
}

template <size_t... kNumbers>
constexpr auto later_functions(std::index_sequence<kNumbers...> /*numbers*/) {
  return std::array{&later_function<kNumbers>...};
}

template <class Api>
struct Table {
  Api api{};
  std::array<OrtStatus* (*)() noexcept, kLaterFunctions> later =
      later_functions(std::make_index_sequence<kLaterFunctions>());
};

#define NNP_LEAVE_ABSENT(name) leave_absent(table.api.name, [] { return #name; });
#define NNP_ABSENT_TABLE(Api)                              \
  [] {                                                     \
    Table<Api> table;                                      \
    NNP_FUNCTIONS_OF_##Api(NNP_LEAVE_ABSENT) return table; \
  }()
/// Bindings copy these tables as they start, whether or not the program uses them.
#define NNP_GIVE_ABSENT_TABLE(slot, Api)                    \
  implement(slot, [] {                                      \
    static const Table<Api> absent = NNP_ABSENT_TABLE(Api); \
    return &absent.api;                                     \
  })

Table<OrtApi> make_table() {
  Table<OrtApi> main = NNP_ABSENT_TABLE(OrtApi);
  OrtApi& api = main.api;
  add_statuses(api);
  add_memory(api);
  add_values(api);
  add_labelled_values(api);
  add_type_infos(api);
  add_options(api);
  add_sessions(api);
  add_runs(api);
  implement(api.GetBuildInfoString, [] { return "nnplay " NNP_VERSION; });
  NNP_GIVE_ABSENT_TABLE(api.GetCompileApi, OrtCompileApi);
  NNP_GIVE_ABSENT_TABLE(api.GetEpApi, OrtEpApi);
  NNP_GIVE_ABSENT_TABLE(api.GetInteropApi, OrtInteropApi);
  NNP_GIVE_ABSENT_TABLE(api.GetModelEditorApi, OrtModelEditorApi);
  return main;
}

/// Each version's table begins with that of the one before.
const OrtApi* api_of_version(uint32_t /*version*/) noexcept {
  static const Table<OrtApi> table = make_table();
  return &table.api;
}

}  // namespace
}  // namespace nnplay::ort

// These are all that ONNX Runtime exports. Where both libraries are loaded, none of the real one's
// may be given our objects.
extern "C" {

[[gnu::visibility("default")]] const OrtApiBase* OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase = {nnplay::ort::api_of_version,
                                       []() noexcept { return nnplay::ort::kRelease; }};
  return &kBase;
}

[[gnu::visibility("default")]] OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(
    OrtSessionOptions* /*options*/, int /*use_arena*/) noexcept {
  return nullptr;
}

#define NNP_ABSENT_PROVIDER(name)                                                            \
  [[gnu::visibility("default")]] OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name( \
      OrtSessionOptions*, int) noexcept {                                                    \
    return nnplay::ort::absent("OrtSessionOptionsAppendExecutionProvider_" #name);           \
  }
NNP_ABSENT_PROVIDER(CUDA)
NNP_ABSENT_PROVIDER(Dnnl)
NNP_ABSENT_PROVIDER(MIGraphX)
NNP_ABSENT_PROVIDER(ROCM)
NNP_ABSENT_PROVIDER(Tensorrt)
}
