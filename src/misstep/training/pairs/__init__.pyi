from .config import PairsConfig as PairsConfig
from .job import UNFINISHED as UNFINISHED, PairsJob as PairsJob
