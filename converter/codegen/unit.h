// Unit: the C file of one network, while it is being written.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "converter/codegen/bounds.h"
#include "converter/codegen/code.h"
#include "converter/codegen/library.h"
#include "converter/codegen/sizes.h"
#include "converter/codegen/storage.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter::codegen {

/// An input, an output or a state, as the header shows it.
struct NamedTensor {
  /// The model's own.
  std::string name;
  /// "in_x". They are distinct, in upper case too.
  std::string identifier;
  View view;
  /// The most elements that it can have.
  int64_t count = 0;
  /// Of an output whose rank varies; see Port.
  std::optional<Dim> rank;
};

struct Unit {
  /// Refuses an input whose shape is not fixed, but for the bounded size of a fitted picture,
  /// or of a stream's block.
  Unit(const Program& lowered, const Interface& interface, const std::string& name, bool is_stream);
  Unit(const Unit&) = delete;
  Unit& operator=(const Unit&) = delete;

  /// "NET_suffix"
  std::string macro(std::string_view suffix) const;
  std::string quoted_header() const { return '"' + prefix + ".h\""; }
  /// For a comment: "Conv: conv1, relu1".
  std::string title(const Step& of) const;
  /// The statement that ends a run.
  std::string fail(Failure failure) const;
  /// The most that a size can be, and at least 0. Refuses, naming `subject`, if it has no bound.
  int64_t bound(const Dim& size) const;
  /// The bytes that are set aside for a buffer which is neither weights nor an input.
  int64_t capacity(int buffer) const;
  /// An expression in `run` for the address of the view's element whose indices are all zero.
  std::string address(const View& view);

  const Program& program;
  std::string prefix;
  bool node_names;
  Library library;
  Bounds bounds;
  Storage storage;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
  std::vector<NamedTensor> states;

  /// The steps' functions, and the name of each by its parameters and body.
  Code functions;
  std::unordered_map<std::string, std::string> function_names;
  /// The bodies of the public functions. `seed` is left out where it has none.
  Code init;
  Code seed;
  Code run;
  Sizes sizes;

  /// What is being written, for messages: `node "conv1"`.
  std::string subject;
  /// The number of that step, counted through all segments.
  int step = 0;
  /// The most stack that any step takes.
  int64_t step_stack = 0;
};

/// Fills in `functions`, `init` and `run`, and plans the storage.
void write_program(Unit& unit);

/// The declaration of `run`, with the header's names for its parameters or with the source's.
std::string run_signature(const Unit& unit, bool for_header);
std::string header_text(const Unit& unit);

}  // namespace nnplay::converter::codegen
