// The functions that equations are written in, and the program's functions in terms of them.
#pragma once

#include <span>
#include <string_view>

#include "converter/inspect/formula/algebra.h"
#include "schema/sequence_steps_generated.h"
#include "schema/tensor_steps_generated.h"

namespace nnplay::converter::formula {

bool is_function(std::string_view name);
double evaluate(std::string_view function, std::span<const double> operands);

Expression clamp(Algebra& algebra, Expression x, double low, double high);
/// "max" or "min" of any number of operands.
Expression extreme(Algebra& algebra, std::string_view function, const Expressions& operands);

/// Null stands for no activation.
Expression activate(Algebra& algebra, const schema::Activation* activation, Expression x);
Expression activate(Algebra& algebra, const schema::GateFunction& function, Expression x);
Expression compute(Algebra& algebra, const schema::MapInstruction& instruction,
                   const Expressions& operands);

}  // namespace nnplay::converter::formula
