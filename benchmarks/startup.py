"""`labrack up`: how soon it is ready, its idle memory, and what a 2 GB upload costs the gateway."""

import statistics
import tempfile
import time

import psutil
from benchmark_targets import finish, report
from lab import Lab

MB = 10**6
STARTS = 5
UPLOAD_MB = 2000


def main():
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        seconds = []
        for _ in range(STARTS):
            lab.stop()
            began = time.monotonic()
            lab.start()
            seconds.append(time.monotonic() - began)
        ready = statistics.median(seconds)
        report(f"ready: {ready:.1f} s, median of {STARTS} (target 8)", ready <= 8)

        time.sleep(10)
        gateway = psutil.Process(lab.process.pid)
        processes = {"gateway": gateway, **lab.servers()}
        resident = {name: process.memory_info().rss / MB for name, process in processes.items()}
        parts = ", ".join(f"{name} {size:.0f}" for name, size in resident.items())
        idle = sum(resident.values())
        report(f"idle: {idle:.0f} MB resident: {parts} (target 500)", idle <= 500)

        alice = lab.user()
        before = peak = gateway.memory_info().rss

        def chunks():
            nonlocal peak
            for _ in range(UPLOAD_MB):
                peak = max(peak, gateway.memory_info().rss)
                yield bytes(MB)

        began = time.monotonic()
        alice.put("large.bin", chunks())
        speed = UPLOAD_MB / (time.monotonic() - began)
        assert alice.call("file_list")["entries"][0]["size"] == UPLOAD_MB * MB
        grown = (peak - before) / MB
        report(f"2 GB upload at {speed:.0f} MB/s: gateway +{grown:.0f} MB (target 50)", grown <= 50)


if __name__ == "__main__":
    main()
    finish()
