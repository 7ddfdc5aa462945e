// Names and metadata are any bytes. Those that are not UTF-8 pass through Python as paths do.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "python/core/bindings.h"

namespace nnplay::python {

inline nb::str to_str(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

inline std::string from_str(nb::handle text) {
  PyObject* encoded = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

inline nb::list to_strs(const auto& texts) {
  nb::list list;
  for (const auto& text : texts) list.append(to_str(text));
  return list;
}

inline std::vector<std::string> from_strs(nb::handle list) {
  std::vector<std::string> texts;
  for (const nb::handle text : list) texts.push_back(from_str(text));
  return texts;
}

inline std::map<std::string, std::string> from_str_dict(nb::handle dict) {
  std::map<std::string, std::string> texts;
  for (const auto& [key, text] : nb::cast<nb::dict>(dict)) texts[from_str(key)] = from_str(text);
  return texts;
}

}  // namespace nnplay::python
