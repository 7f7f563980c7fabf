"""Programs whose Python stacks are known. The arguments are the name of one, and its CPU seconds."""
import os
import sys
import threading
import time
import zlib

TURNS = 7000


def spin(turns):
    total = 0
    for turn in range(turns):
        total += turn * turn  # spinning
    return total


class Work:
    def sixty(self):
        for _ in range(6):
            spin(TURNS)


def thirty():
    for _ in range(3):
        yield spin(TURNS)


def ten(_):
    return spin(TURNS)


def shares(end):
    while time.process_time() < end:
        Work().sixty()
        list(thirty())
        sorted([0], key=ten)


def threads(end):
    def größe():
        while time.process_time() < end:
            spin(20000)

    other = threading.Thread(target=größe)
    other.start()
    größe()
    other.join()


def coroutines(end):
    import asyncio

    end += time.process_time()

    async def inner():
        while time.process_time() < end:
            spin(20000)
            await asyncio.sleep(0)

    async def outer():
        await inner()

    asyncio.run(outer())


def native(end):
    data = os.urandom(1 << 16)
    while time.process_time() < end:
        zlib.compress(data)  # compressing


def locked(end):
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(end - time.process_time(), lock.release).start()
    lock.acquire()  # waiting


def freed(end):
    """Each function is freed after its call, and the next takes its addresses."""
    number = 0
    while time.process_time() < end:
        number += 1
        caller, scope = (even, odd)[number % 2], {"spin": spin}
        name = f"{caller.__name__[0]}{number:06}"
        exec(compile(f"def {name}(): spin(20000)", f"<{name}>", "exec"), scope)
        caller(scope.pop(name))


def even(function):
    function()


def odd(function):
    function()


def deep(end, depth=1500):
    sys.setrecursionlimit(5000)
    return deep(end, depth - 1) if depth else shares(end)


print("ready", flush=True)
globals()[sys.argv[1]](time.process_time() + float(sys.argv[2]))
os._exit(0)
