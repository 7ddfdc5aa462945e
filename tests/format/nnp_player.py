"""Plays a file in NumPy as docs/format.md says. It is slow, and trusts the file."""

import inspect
import operator

import numpy as np
from nnp_functions import DTYPES
from nnp_steps import STEPS

REGISTER_OPS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Div": lambda x, y: x // y if y else 0,
    "Min": min,
    "Max": max,
    "Less": lambda x, y: int(x < y),
    "Equal": lambda x, y: int(x == y),
}


class CheckFailed(Exception):
    pass


def _dynamic_axes(port):
    return [(i, axis) for i, axis in enumerate(port.shape) if axis.min != axis.max]


def _grow(memory, size):
    memory.extend(b"\xff" * max(size - len(memory), 0))


class PagePlayer:
    """`layers` maps a layer's domain, name and version to a function like those of STEPS."""

    def __init__(self, file, layers, seed, stream):
        self.program, self.weights, self.layers = file.program, file.weights, layers
        self.seed, self.stream = seed, stream
        self.registers = list(self.program.registers)
        self.arena = bytearray()
        self.variables = [bytearray() for _ in range(self.program.variables)]
        self.state_symbols = {}
        for state in self.program.states:
            self.state_symbols |= {axis.symbol: axis.min for _, axis in _dynamic_axes(state.port)}
            first = np.zeros([axis.min for axis in state.port.shape], DTYPES[state.port.type])
            start = self.registers[state.first.offset] if state.first else None
            data = self.weights[start : start + first.nbytes] if state.first else first.tobytes()
            self.variables[state.variable] += data

    def run(self, feeds):
        self.registers = list(self.program.registers)
        self.inputs = []
        for symbol, value in self.state_symbols.items():
            self.registers[symbol] = value
        for port in self.program.inputs:
            array = feeds[port.name.decode()]
            self.inputs.append(array.tobytes())
            for i, axis in _dynamic_axes(port):
                self.registers[axis.symbol] = array.shape[i]
        index = 0
        while index < len(self.program.segments):
            index = self._run_segment(self.program.segments[index])
        self.state_symbols = {symbol: self.registers[symbol] for symbol in self.state_symbols}
        return {port.name.decode(): self._output(port) for port in self.program.outputs}

    def _output(self, port):
        value = self._view(port.value).copy()
        rank = self.registers[port.rank] if port.rank_varies else value.ndim
        return value.reshape(value.shape[value.ndim - rank :])

    def _values(self, numbers):
        return [self.registers[number] for number in numbers]

    def _run_segment(self, segment):
        registers = self.registers
        for each in segment.code:
            registers[each.result] = REGISTER_OPS[each.op](registers[each.x], registers[each.y])
        for check in segment.checks:
            if not registers[check.condition]:
                raise CheckFailed(check.message.decode().format(*self._values(check.arguments)))
        for reservation in segment.reservations:
            _grow(self.variables[reservation.variable], registers[reservation.size])
        _grow(self.arena, registers[segment.arena_size])
        for step in segment.steps:
            self._run_step(step)
        following = segment.next if registers[segment.condition] else segment.otherwise
        for to, value in [(move.to, registers[vars(move)["from"]]) for move in segment.moves]:
            registers[to] = value
        return following

    def _run_step(self, step):
        op = step.operation
        reads, writes = ([self._view(each) for each in some] for some in (step.reads, step.writes))
        if writes and all(write is None or write.size == 0 for write in writes):
            return
        if op.KIND == "LoadRegisters":
            for symbol, value in zip(op.registers, reads[0].tolist(), strict=True):
                self.registers[symbol] = value
            return
        is_layer = op.KIND == "External"
        function = self.layers[op.domain, op.name, op.version] if is_layer else STEPS[op.KIND]
        extras = {"arguments": self._values(step.arguments), "writes": writes, "y": writes[0]}
        extras |= {"seed": self.seed, "stream": self.stream}
        wanted = inspect.getfullargspec(function).kwonlyargs
        with np.errstate(all="ignore"):
            results = function(op, *reads, **{name: extras[name] for name in wanted})
            results = results if isinstance(results, tuple) else (results,)
            for write, result in zip(writes, results, strict=False):
                if write is not None:
                    write[...] = result

    def _view(self, operand):
        if operand.memory == "None":
            return None
        blocks = {"Input": self.inputs, "Variable": self.variables}.get(operand.memory)
        whole = self.weights if operand.memory == "Weights" else self.arena
        axes = self.program.axes[operand.first_axis : operand.first_axis + operand.rank]
        dtype = np.dtype(DTYPES[operand.type])
        shape = self._values(axis.extent for axis in axes)
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [dtype.itemsize * each for each in self._values(axis.stride for axis in axes)]
        memory = blocks[operand.block] if blocks else whole
        return np.ndarray(shape, dtype, memory, self.registers[operand.offset], strides)
