"""Allocates from several kinds of stack, and prints each as Python itself sees it, by the allocation's size."""

import ctypes
import json
import sys
import threading

# The first releases the interpreter's lock during a call, and the second keeps it.
releasing, keeping = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
seen = {}


def note():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        frames.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    seen[len(seen) + 1] = frames
    return ctypes.c_size_t(len(seen))


def allocate(hip=releasing):
    assert hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), note()) == 0


class Modèle:
    def __init__(self):
        allocate(keeping)


def generator():
    yield allocate()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    allocate()
    return 0


def through_native_code():
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


through_native_code()
list(generator())
# Enough for the interpreter to specialise the call.
for _ in range(30):
    Modèle()
# Each piece of code is freed, and the next may take its address.
for line in range(5):
    exec(compile("\n" * line + "allocate()", f"<made {line}>", "exec"))
thread = threading.Thread(target=allocate)
thread.start()
thread.join()
print(json.dumps(seen))
