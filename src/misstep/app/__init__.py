"""The command line, tables, reports, servers and the flywheel: they parse, call and render."""
