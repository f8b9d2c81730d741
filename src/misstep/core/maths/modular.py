"""Arithmetic modulo an integer, where powers may be huge and division means an inverse."""

import math

from misstep.core.maths.evaluation import evaluate
from misstep.core.maths.limits import Undecided, spend
from misstep.core.maths.nodes import Node
from misstep.core.maths.values import integer

_LARGEST_MODULUS_BITS = 256


def residue(node: Node, modulus: int) -> int:
    if modulus < 2 or modulus.bit_length() > _LARGEST_MODULUS_BITS:
        raise Undecided
    try:
        return _residue(node, modulus) % modulus
    except ValueError:  # no inverse
        raise Undecided from None


def _residue(node: Node, modulus: int) -> int:
    args = node.args
    match node.op:
        case "group":
            return _residue(args[0], modulus)
        case "negate":
            return -_residue(args[0], modulus)
        case "add":
            return sum(_residue(arg, modulus) for arg in args) % modulus
        case "multiply":
            return math.prod(_residue(arg, modulus) for arg in args) % modulus
        case "power":
            exponent = integer(evaluate(args[1]).value)
            spend(exponent.bit_length() // 4)
            return pow(_residue(args[0], modulus), exponent, modulus)
        case "divide" if math.gcd(divisor := _residue(args[1], modulus), modulus) == 1:
            return _residue(args[0], modulus) * pow(divisor, -1, modulus) % modulus
    return integer(evaluate(node).value) % modulus
