"""Activation functions."""

from emlopt.graph.operators.call import Operator

OPERATORS: dict[str, Operator] = {"Relu": lambda call: call.tape.relu(call.tensor())}
