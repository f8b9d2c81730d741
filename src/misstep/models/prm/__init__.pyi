from .declaration import (
    FILE_NAME as FILE_NAME,
    Declaration as Declaration,
    layout_for as layout_for,
    write_declaration as write_declaration,
)
from .layouts import Encoded as Encoded, Layout as Layout
from .model import PrmRuntime as PrmRuntime, RewardModel as RewardModel
from .server import pooling_url as pooling_url
