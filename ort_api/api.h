// ONNX Runtime's C API is a table of functions. Each file here fills in those of one subject, and
// table.cpp has all the others refuse by name.
#pragma once

#include <onnxruntime_c_api.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace nnplay::ort {

void add_statuses(OrtApi& api);
void add_memory(OrtApi& api);
void add_values(OrtApi& api);
void add_labelled_values(OrtApi& api);
void add_type_infos(OrtApi& api);
void add_options(OrtApi& api);
void add_sessions(OrtApi& api);
void add_runs(OrtApi& api);

/// Becomes a status, as any other exception does.
class Failure : public std::runtime_error {
 public:
  Failure(OrtErrorCode code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

/// Throws ORT_INVALID_ARGUMENT.
[[noreturn]] void reject(const std::string& message);

/// The client frees these.
OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept;
OrtStatus* status_of_current_exception() noexcept;
void free_status(OrtStatus* status) noexcept;

/// Points `slot` at `Function`, a lambda with no captures. If the slot returns a status, the lambda
/// returns nothing, and may throw.
template <class Function, class Result, class... Arguments, bool kNoexcept>
void implement(Result (*&slot)(Arguments...) noexcept(kNoexcept), Function /*function*/) {
  slot = [](Arguments... arguments) noexcept -> Result {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      try {
        Function{}(arguments...);
        return nullptr;
      } catch (...) {
        return status_of_current_exception();
      }
    } else {
      return Function{}(arguments...);
    }
  };
}

/// For functions that tune what nnplay does not have.
void accept(auto&... slots) {
  (implement(slots, [](auto...) {}), ...);
}

/// For functions whose only argument gets a new object.
template <class Object, bool kNoexcept>
void create_default(OrtStatus* (*&slot)(Object**) noexcept(kNoexcept)) {
  implement(slot, [](Object** out) { *out = new Object(); });
}

void release_by_delete(auto&... slots) {
  (implement(slots, [](auto* object) { delete object; }), ...);
}

}  // namespace nnplay::ort
