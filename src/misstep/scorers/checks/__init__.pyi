from .scorer import Checks as Checks
from .tools.failures import failure_of as failure_of
