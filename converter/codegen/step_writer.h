// StepWriter: what a step is written with.
//
// Each step becomes a static function. Its rule writes the body, and asks here for what the body
// uses: operands, scratch, tables and sizes. Each becomes a parameter if the body names it, so the
// body knows no address, and steps that come out alike share one function. The body may name
// anything of kernels/portable, which is then copied into the file.
//
// Memory is only ever accessed as its own type or as bytes: never cast a pointer, except to
// `uint8_t *`, and read anything else with memcpy. Pointers are aligned for their type alone,
// and are `restrict` unless the step writes a buffer that two of them point into.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "converter/codegen/code.h"
#include "converter/ir/program/program.h"
#include "schema/operands.h"

namespace nnplay::converter::codegen {

class Library;
struct Unit;

/// A view, and the parameter that points to the element whose indices are all zero.
struct Pointer {
  /// Empty for an operand that is absent.
  std::string name;
  View view;

  explicit operator bool() const { return !name.empty(); }
};

/// C expressions, one for each of the leading axes of a view. "0" stands for no loop.
using Indices = std::vector<std::string>;

class StepWriter : public Code {
 public:
  StepWriter(Unit& unit, const Step& step);

  const Step& step() const { return step_; }
  const Program& program() const;
  Library& library();

  /// One of the step's operands, under a name. Absent beyond the end of the list.
  Pointer read(operands::Read index, const std::string& name);
  Pointer write(operands::Write index, const std::string& name);
  /// Any other view of the step's buffers. Weights may be viewed as another type than the step's;
  /// their array is declared with the one type, other than bytes, that they are viewed as.
  Pointer pointer(const View& view, const std::string& name, bool writable = false);
  /// Room in the context for this step alone, for the most that `count` can be. Returns `name`.
  std::string scratch(ElementType type, const Dim& count, const std::string& name);
  /// A constant array among the weights. Equal ones are stored once. Returns `name`.
  std::string table(ElementType type, std::span<const std::byte> bytes, const std::string& name);
  /// The whole of the weights' buffer that `view` lies in, for a rule that stores them its own way.
  /// Weights that no body names are left out of the file.
  std::vector<std::byte> weights(const View& view) const;
  /// A Random step's state in the context, which `init` and `seed` set. Returns `name`.
  std::string generator(const schema::RandomT& operation, const std::string& name);

  /// An expression that needs no parentheses around it: a number, unless it depends on data.
  std::string size(const Dim& dim);
  /// The most that `dim` can be. Refuses, naming the node, if there is no such number.
  int64_t bound(const Dim& dim) const;
  /// "i * 12 + j", in elements, or "0".
  std::string offset(const View& view, const Indices& indices);
  /// "x[i * 12 + j]"
  std::string at(const Pointer& pointer, const Indices& indices);
  /// "x + i * 12 + j"
  std::string address(const Pointer& pointer, const Indices& indices);

  /// Opens `for (ptrdiff_t name = 0; name < count; ++name)`, and returns `name`.
  std::string loop(const std::string& name, const Dim& count);
  /// Opens a loop over each axis that is not of extent 1, with counters `stem`0, `stem`1 and so on.
  Indices loops(const Shape& shape, const std::string& stem = "i");
  void close_loops(const Indices& indices);

  /// A statement that ends the run with this code.
  std::string fail(Failure failure);
  /// Counts bytes of stack that the body, or what it calls, takes in arrays and structs. Scalars,
  /// spills and three levels of calls are allowed for already.
  void use_stack(int64_t bytes) { stack_ += bytes; }

  /// Adds the function to the unit, and returns the statement that calls it. Addresses in it are
  /// marks that Storage::resolve replaces.
  std::string finish();

 private:
  struct Parameter {
    std::string type;
    std::string name;
    /// Called only if the body names the parameter, so that nothing else takes up room.
    std::function<std::string()> argument;
    /// The buffer that it points into, if any.
    int buffer = -1;
    bool writable = false;
  };

  Unit& unit_;
  const Step& step_;
  std::vector<Parameter> parameters_;
  /// Those that are parameters.
  std::vector<Dim> sizes_;
  int64_t stack_ = 0;
  bool fails_ = false;
};

/// Joins neighbouring axes that are one run in every view, and drops those of extent 1, among the
/// first `axes` (all, if negative). The views must agree on those extents.
void merge_axes(const std::vector<View*>& views, int axes = -1);

/// The same, after putting those axes in the order that they have in the first view's memory.
void arrange_axes(const std::vector<View*>& views, int axes = -1);

/// The rule for one kind of step: a specialisation for each, listed in steps.cpp.
template <class Operation>
void write_step(StepWriter& writer, const Operation& operation);

/// Applies the step's rule.
void write_any_step(StepWriter& writer);

/// The C expression for a floating-point function, from kernels/portable/formulas.h. x and y must
/// be names of variables of `type`, F32 or F64.
std::string float_formula(Library& library, schema::MapOp op, ElementType type, float alpha,
                          float beta, const std::string& x, const std::string& y = {});

}  // namespace nnplay::converter::codegen
