"""The command line. Commands import the numerics when they run, so that --help is quick."""
