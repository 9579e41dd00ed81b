"""Files of rows, and `feat` as a child process that a test talks to over pipes."""

import contextlib
import csv
import os
import signal
import subprocess
import sys
import threading
import time

import feat

FLAGS = ["--target", "y", "--positive", "yes", "--sensitive", "sex", "--protected", "F"]
COLUMNS = ["sex", "job", "age", "income", "debt"]
PATIENCE = 120  # seconds, which only a hang uses up


def write_rows(path, X, y=None, **more):
    """A CSV file. Returns its lines."""
    labelled = {} if y is None else {"y": y}
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*COLUMNS, *labelled, *more])
        for x, *rest in zip(X, *labelled.values(), *more.values(), strict=True):
            writer.writerow([*map(x.get, COLUMNS), *rest])
    with open(path, "rb") as file:
        return file.readlines()


@contextlib.contextmanager
def running(*arguments):
    """The child is killed at the end, and also if it hangs, so that a read from it fails instead."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    ignored = signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background run would pass it on
    with subprocess.Popen([sys.executable, "-m", "feat", *arguments], bufsize=0, **pipes) as child:
        signal.signal(signal.SIGINT, ignored)
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.start()
        try:
            yield child
        finally:
            watchdog.cancel()
            child.kill()


def wait_for(child, path, condition=lambda model: True):
    """Until the file holds a model that meets the condition. Every look at it must find it whole."""
    while not (os.path.exists(path) and condition(feat.load(path))):
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.01)
