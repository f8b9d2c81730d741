from . import number_theory as number_theory
from .algebra import (
    Polynomial as Polynomial,
    degree as degree,
    derivative as derivative,
    expanded as expanded,
    likeness as likeness,
    minus as minus,
    quotient as quotient,
    show_polynomial as show_polynomial,
    variables as variables,
    with_atoms as with_atoms,
)
from .comparison import (
    Closeness as Closeness,
    ValueComparison as ValueComparison,
    compare as compare,
    differing_parts as differing_parts,
    distance as distance,
    generic_value as generic_value,
    has_same_shape as has_same_shape,
    is_identity as is_identity,
    magnitude as magnitude,
    possible_values as possible_values,
)
from .display import shorten as shorten, show as show, show_value as show_value
from .english import (
    LINKING_WORDS as LINKING_WORDS,
    MEASURES as MEASURES,
    NAMES_A_STEP as NAMES_A_STEP,
    NUMBER_WORDS as NUMBER_WORDS,
    RECONSIDERS as RECONSIDERS,
    REJECTS as REJECTS,
    SHORT_WORDS as SHORT_WORDS,
    WITHDRAWS as WITHDRAWS,
    singular as singular,
    words as words,
)
from .evaluation import (
    NOWHERE as NOWHERE,
    Point as Point,
    evaluate as evaluate,
    readings as readings,
    value_of as value_of,
)
from .limits import (
    MAX_STEP_CHARS as MAX_STEP_CHARS,
    MAX_WORK_PER_STEP as MAX_WORK_PER_STEP,
    PastLimit as PastLimit,
    Undecided as Undecided,
    Work as Work,
    work_limit as work_limit,
)
from .nodes import (
    VECTOR_MARK as VECTOR_MARK,
    Node as Node,
    Side as Side,
    Statement as Statement,
    bare as bare,
    build as build,
    choose as choose,
    function as function,
    is_plain as is_plain,
    is_unknown as is_unknown,
    likeliest as likeliest,
    literal as literal,
    literals as literals,
    number as number,
    rewrite as rewrite,
    substitute as substitute,
    subtract as subtract,
    symbol as symbol,
    walk as walk,
)
from .notation import (
    CALCULATION as CALCULATION,
    NUMBER as NUMBER,
    OPERATOR as OPERATOR,
    is_only_sums as is_only_sums,
)
from .number_theory import Truth as Truth, residue as residue
from .prose import resolve_words as resolve_words
from .reader import read_statements as read_statements
from .solving import (
    can_search as can_search,
    is_combination as is_combination,
    real_solutions as real_solutions,
    solutions as solutions,
)
from .tokens import Token as Token, in_base as in_base, tokenize as tokenize
from .values import (
    Matrix as Matrix,
    Number as Number,
    Value as Value,
    bits_of as bits_of,
    integer as integer,
    real as real,
    size_of as size_of,
)
