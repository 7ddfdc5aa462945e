// Statuses, and the way to them from our exceptions.
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"
#include "ort_api/api.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace nnplay::ort {
namespace {

/// For when not even a status can be made. It is short enough to need no memory itself.
OrtStatus* no_memory() {
  static OrtStatus status{ORT_FAIL, "out of memory"};
  return &status;
}

OrtErrorCode code_of(const Error& error) {
  switch (error.code()) {
    case NNP_INVALID_ARGUMENT:
    case NNP_INVALID_INPUT: return ORT_INVALID_ARGUMENT;
    case NNP_IO_ERROR: return ORT_NO_SUCHFILE;
    case NNP_INVALID_MODEL: return ORT_INVALID_GRAPH;
    case NNP_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace

void reject(const std::string& message) { throw Failure(ORT_INVALID_ARGUMENT, message); }

OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept {
  try {
    return new OrtStatus{code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
}

OrtStatus* status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return make_status(failure.code(), failure.what());
  } catch (const Error& error) {
    return make_status(code_of(error), error.what());
  } catch (const OptionError& error) {
    return make_status(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return no_memory();
  } catch (const std::exception& error) {
    return make_status(ORT_FAIL, error.what());
  } catch (...) {
    return make_status(ORT_FAIL, "a callback has thrown an exception");
  }
}

void free_status(OrtStatus* status) noexcept {
  if (status != no_memory()) delete status;
}

void add_statuses(OrtApi& api) {
  api.CreateStatus = [](OrtErrorCode code, const char* message) noexcept {
    return make_status(code, message != nullptr ? message : "");
  };
  implement(api.GetErrorCode,
            [](const OrtStatus* status) { return status != nullptr ? status->code : ORT_OK; });
  implement(api.GetErrorMessage, [](const OrtStatus* status) {
    return status != nullptr ? status->message.c_str() : "";
  });
  api.ReleaseStatus = free_status;
}

}  // namespace nnplay::ort
