from .function import restoring_global_rngs as restoring_global_rngs
from .language import SYSTEM as SYSTEM, Prompting as Prompting
from .loader import OpenPolicy as OpenPolicy, open_named as open_named
from .options import POLICY as POLICY, SamplingOptions as SamplingOptions
