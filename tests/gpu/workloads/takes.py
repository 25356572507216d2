"""Traces steps in the middle of a PyTorch loop, from within it: python3 takes.py MODE.

trace     traces three steps twice, into first.reel and second.reel
peer      prints how many kernels torch.profiler finds in three such steps
untraced  traces nothing

Each then takes the benchmark's turns, with the smallest launch that PyTorch has.
"""

import json
import sys

import jobs
import torch

import gpureel


def run(step, steps):
    for _ in range(steps):
        step()


def peer_kernels(step):
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        run(step, 3)
        torch.cuda.synchronize()
    profiler.export_chrome_trace("peer.json")
    with open("peer.json") as file:
        return sum(event.get("cat") == "kernel" for event in json.load(file)["traceEvents"])


def launch(value: torch.Tensor, count: int) -> None:
    run(value.neg_, count)
    torch.cuda.synchronize()


def main(mode):
    step = jobs.transformer()
    for name in "first", "second":
        run(step, 5)
        if mode == "trace":
            with gpureel.trace(f"{name}.reel", overwrite=True):
                run(step, 3)
        elif mode == "peer" and name == "second":
            print(f"kernels={peer_kernels(step)}")
        else:
            run(step, 3)
    run(step, 5)
    value = torch.zeros(1, device="cuda")
    launch(value, 1000)
    jobs.take_turns(lambda count: launch(value, count))


if __name__ == "__main__":
    main(*sys.argv[1:])
