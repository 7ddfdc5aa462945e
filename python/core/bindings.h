// nnplay._core: what each file adds to it. It is private to the package, whose classes wrap it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nnplay::python {

namespace nb = nanobind;

void bind_model(nb::module_& module);
void bind_player(nb::module_& module);
void bind_conversion(nb::module_& module);
void bind_session(nb::module_& module);
void bind_graph(nb::module_& module);

}  // namespace nnplay::python
