from . import names as names
from .agents.messages import read_turns as read_turns
from .agents.run import read_run as read_run
from .agents.text_calls import (
    between as between,
    every_call as every_call,
    opening_observation as opening_observation,
    react_calls as react_calls,
    tagged_calls as tagged_calls,
)
from .agents.tools import listed_tools as listed_tools, prompted_tools as prompted_tools
from .agents.turns import (
    LoggedCall as LoggedCall,
    LoggedResult as LoggedResult,
    Turn as Turn,
    assemble as assemble,
    parameters_in as parameters_in,
    with_json_arguments as with_json_arguments,
)
from .chat import SPECIAL_TOKEN as SPECIAL_TOKEN, is_chat as is_chat, turn_headers as turn_headers
from .detection import read_row as read_row
from .examples import find_id as find_id, sample_id as sample_id
from .labels import Neutral as Neutral, by_message as by_message, per_step as per_step
from .names import KnownColumns as KnownColumns
from .references import is_bare_answer as is_bare_answer, to_reference as to_reference
from .row import Labels as Labels, LayoutError as LayoutError, Row as Row
