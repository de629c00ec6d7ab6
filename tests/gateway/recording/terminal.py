"""Runs its arguments in a terminal of 100x30, and prints what the terminal shows.

Each line of input is `size COLUMNS ROWS`, or else is typed.
"""

import fcntl
import os
import pty
import struct
import sys
import termios
import threading


def resize(terminal: int, columns: int, rows: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def obey(terminal: int) -> None:
    while line := os.read(0, 4096):
        if line.startswith(b"size "):
            _, columns, rows = line.split()
            resize(terminal, int(columns), int(rows))
        else:
            os.write(terminal, line)


def show(terminal: int) -> None:
    try:
        while shown := os.read(terminal, 4096):
            os.write(1, shown)
    except OSError:
        # Linux reports the end of a terminal as an error.
        return


child, master = pty.fork()
if child == 0:
    resize(0, 100, 30)
    os.execvp(sys.argv[1], sys.argv[1:])
threading.Thread(target=obey, args=(master,), daemon=True).start()
show(master)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
