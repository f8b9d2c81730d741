"""Facts about whole numbers, each with the truth put in words, and modular arithmetic.

Modulo an integer, powers may be huge and division means an inverse.
"""

import math
from dataclasses import dataclass

from misstep.core.maths.evaluation import evaluate
from misstep.core.maths.limits import PastLimit, Undecided, spend
from misstep.core.maths.nodes import Node
from misstep.core.maths.values import integer

_LARGEST_FACTORED = 10**12


@dataclass(frozen=True, slots=True)
class Truth:
    holds: bool
    why: str = ""


def smallest_factor(n: int) -> int:
    if n > _LARGEST_FACTORED:
        raise PastLimit(f"a number to factor is past the limit of {_LARGEST_FACTORED:,}")
    if n < 2:
        raise Undecided
    spend(math.isqrt(n) // 50)
    odd_factors = (k for k in range(3, math.isqrt(n) + 1, 2) if n % k == 0)
    return 2 if n % 2 == 0 else next(odd_factors, n)


def divisors(n: int) -> list[int]:
    if n < 1:
        raise Undecided
    found = {1}
    while n > 1:
        factor = smallest_factor(n)
        n //= factor
        spend(len(found))
        found |= {divisor * factor for divisor in found}
    return sorted(found)


def is_prime(n: int) -> Truth:
    if n < 2:
        return Truth(False)
    factor = smallest_factor(n)
    return Truth(True) if factor == n else Truth(False, f"it is {factor} × {n // factor}")


def is_composite(n: int) -> Truth:
    prime = is_prime(n)
    return Truth(n > 1 and not prime.holds, "it is prime" if prime.holds else prime.why)


def is_power(n: int, degree: int) -> Truth:
    if abs(n) > _LARGEST_FACTORED**2:
        raise Undecided
    root = round(abs(n) ** (1 / degree)) * (-1 if n < 0 else 1)
    return Truth(True, f"it is {root}{'²³'[degree - 2]}") if root**degree == n else Truth(False)


def is_multiple(n: int, divisor: int) -> Truth:
    if not divisor:
        raise Undecided
    remainder = n % abs(divisor)
    return Truth(False, f"the remainder is {remainder}") if remainder else Truth(True)


def are_coprime(a: int, b: int) -> Truth:
    shared = math.gcd(a, b)
    return Truth(True) if shared == 1 else Truth(False, f"both are divisible by {shared}")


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
