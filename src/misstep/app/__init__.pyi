from .cli import main as main
from .tables.hacks import watch_verdict as watch_verdict, write_watch_report as write_watch_report
