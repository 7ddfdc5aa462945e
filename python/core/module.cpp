// The module's entry, and the way from C++ exceptions to those of nnplay/_errors.py.
#include <cstring>

#include "converter/user_input/arguments.h"
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"
#include "python/core/arrays.h"
#include "python/core/bindings.h"

namespace nnplay::python {
namespace {

const char* exception_name(nnp_code code) {
  switch (code) {
    case NNP_INVALID_ARGUMENT:
    case NNP_INVALID_INPUT: return "InvalidInput";
    case NNP_IO_ERROR: return "FileError";
    case NNP_INVALID_MODEL: return "InvalidModel";
    case NNP_UNSUPPORTED: return "Unsupported";
    case NNP_OUT_OF_MEMORY: return "OutOfMemory";
    case NNP_LIMIT_EXCEEDED: return "LimitExceeded";
    case NNP_CANCELLED: return "Cancelled";
    case NNP_DEADLINE_EXCEEDED: return "DeadlineExceeded";
    case NNP_MISSING_LAYER:
    case NNP_LAYER_FAILED: return "LayerError";
    default: return "Error";
  }
}

/// A message may quote a name or a path that is not UTF-8.
void set_exception(const char* name, const char* message) {
  const auto size = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message, size, "backslashreplace"));
  if (!text.is_valid()) return;
  const nb::object error = nb::module_::import_("nnplay._errors").attr("from_core")(name, text);
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_exception(exception_name(error.code()), error.what());
  } catch (const OptionError& error) {
    set_exception("OptionError", error.what());
  } catch (const ConvertError& error) {
    set_exception("ConvertError", error.what());
  }
}

/// The names that each flag takes, as in "speed|size|none", for rewording the messages that have
/// one.
std::map<std::string, std::string> choices() {
  return {{"optimize", choice_names(kOptimizeChoices)},
          {"weights", choice_names(kWeightsChoices)},
          {"precision", choice_names(kPrecisionChoices)},
          {"quantize", choice_names(kQuantizationChoices)},
          {"backend", choice_names(kBackendChoices)},
          {"pixels", choice_names(kPixelsChoices)},
          {"fit", choice_names(kFitChoices)}};
}

}  // namespace
}  // namespace nnplay::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_core, module) {
  using namespace nnplay::python;
  // Daemon threads and forked children leave objects behind, through no fault of the user.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  import_numpy();
  module.def("version", nnp_version);
  module.def("available_cpus", nnp_available_cpus);
  module.def("choices", choices);
  bind_model(module);
  bind_player(module);
  bind_conversion(module);
  bind_session(module);
  bind_graph(module);
}
