"""Types keys into GNU Readline, and says which lines it took. It has no shell behind it, so nothing can run.

Each line of input is a JSON string of keys. The answer is a list of [bytes read so far, the line].
"""

import ctypes
import json
import locale
import os
import sys
import tempfile

locale.setlocale(locale.LC_ALL, "C.UTF-8")
libc, library = ctypes.CDLL(None), ctypes.CDLL("libreadline.so.8")
libc.fdopen.restype = libc.fopen.restype = ctypes.c_void_p
library.readline.restype = ctypes.c_char_p
ctypes.c_void_p.in_dll(library, "rl_outstream").value = libc.fopen(b"/dev/null", b"w")
keyboard = tempfile.TemporaryFile(buffering=0)
ctypes.c_void_p.in_dll(library, "rl_instream").value = libc.fdopen(keyboard.fileno(), b"r")
library.rl_initialize()
library.add_history(b"recalled")


def lines_taken(keys):
    taken, before = [], 0
    # Ctrl+C is a signal, on which the line is dropped. The end of the file stands for it.
    for stretch in keys.split(b"\x03"):
        keyboard.truncate(0)
        keyboard.seek(0)
        # The end of the file submits what is there. The padding tells that from a key that does.
        keyboard.write(stretch + b"\x07")
        keyboard.seek(0)
        while keyboard.tell() <= len(stretch):
            line = library.readline(b"")
            if line is not None and keyboard.tell() <= len(stretch):
                taken.append([before + keyboard.tell(), line.decode(errors="replace")])
                library.add_history(line)
        before += len(stretch) + 1
    return taken


for request in sys.stdin:
    # In a process of its own, so that no history, kill ring or mode is left for the next.
    if os.fork() == 0:
        libc.alarm(5)
        print(json.dumps(lines_taken(json.loads(request).encode())), flush=True)
        os._exit(0)
    if os.wait()[1] != 0:
        print("null", flush=True)
