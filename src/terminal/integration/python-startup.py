# Python before 3.13 ignores PYTHON_HISTORY, so its REPL is kept away from history files here.
def _ptygate_start():
    import os

    try:
        import readline
    except ImportError:
        pass
    else:
        for name in ("read_history_file", "write_history_file", "append_history_file"):
            setattr(readline, name, lambda *arguments: None)

    own = os.path.expanduser(os.environ.get("PTYGATE_PYTHONSTARTUP", ""))
    if os.path.isfile(own):
        with open(own, "rb") as source:
            exec(compile(source.read(), own, "exec"), globals())


_ptygate_start()
del _ptygate_start
