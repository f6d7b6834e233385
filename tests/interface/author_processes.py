"""What the tools of `author_tools/` run in other processes."""

import time


def shout(text):
    return text.upper()


def count_words(call, path):
    print("Counting", path)
    call.progress("Half way", 1, 2)
    with call.files.open_text(path) as text:
        return {"words": len(text.read().split())}


def run_until_cancelled(call):
    try:
        print("Started")
        time.sleep(300)
    except SystemExit:
        print("Tidied up")
        raise
