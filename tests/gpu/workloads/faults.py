"""PyTorch jobs that a recording has to get right when they go wrong, or have several ranks: python3 faults.py NAME [ARG...]."""

import os
import sys
import tempfile
from collections.abc import Callable

import torch
import torch.distributed as dist


def bad_index() -> None:
    """An index that an earlier kernel has made too large trips a device-side assert."""
    table = torch.nn.Embedding(1000, 64).cuda()
    for step in range(20):
        ids = torch.randint(0, 900, (256,), device="cuda") + (200 if step == 13 else 0)
        total = table(ids * 1).sum() * 2
    print(total.item())


def atomics() -> None:
    """Sums that depend on the order of a million floating-point atomics."""
    values = torch.randn(1 << 20, device="cuda")
    bins = torch.randint(0, 16, (1 << 20,), device="cuda")
    print((torch.zeros(16, device="cuda").index_add_(0, bins, values.tanh()) * 2).tolist())


def tf32(form: str, rough_layer: str) -> None:
    """Four layers, `eager` or as a `graph`. If one is named it uses TF32, and an extra allocation shifts every address."""
    ballast = torch.empty(0 if rough_layer == "none" else 5 << 16, device="cuda")
    layers = [torch.nn.Linear(512, 512).cuda() for _ in range(4)]
    batch = torch.randn(256, 512).cuda()

    @torch.no_grad()
    def forward(allows_tf32: bool) -> torch.Tensor:
        values = batch
        for index, layer in enumerate(layers):
            torch.backends.cuda.matmul.allow_tf32 = allows_tf32 and str(index) == rough_layer
            with torch.cuda.nvtx.range(f"layer {index}"):
                values = layer(values).tanh()
        return values

    result = forward(allows_tf32=form == "eager")
    if form == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = forward(allows_tf32=True)
        graph.replay()
    print(result.sum().item(), ballast.numel())


def unmasked() -> None:
    """A Triton kernel with no mask writes past its output, into the next tensor."""
    import triton
    import triton.language as tl

    # Triton looks for a kernel's names among the module's.
    globals()["tl"] = tl

    @triton.jit
    def double_unmasked(source, target):
        tl.store(target + tl.arange(0, 1024), 2 * tl.load(source + tl.arange(0, 1024)))

    values = torch.randn(1024, device="cuda")
    doubled, neighbour = torch.empty(640, device="cuda"), torch.ones(640, device="cuda")
    double_unmasked[(1,)](values, doubled)
    print(doubled.sum().item(), neighbour.sum().item())


def unwritten() -> None:
    """The end of a tensor still holds what an earlier one left in its block."""
    torch.ones(4096, device="cuda").sum().item()
    partial = torch.empty(4096, device="cuda")
    partial[:4000] = 1
    print((partial * 2).sum().item())


def train_rank(rank: int, store: str) -> None:
    # NCCL takes the ranks for two hosts, and so lets them share a GPU.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    dist.init_process_group("nccl", store=dist.FileStore(store, 2), rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).cuda())
    with torch.cuda.nvtx.range("step"):
        model(torch.randn(8, 64, device="cuda")).sum().backward()
        torch.cuda.synchronize()
    dist.destroy_process_group()


def two_ranks() -> None:
    """Two ranks on one GPU, which talk over loopback."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train_rank, args=(f"{folder}/store",), nprocs=2)


if __name__ == "__main__":
    torch.manual_seed(0)
    jobs: dict[str, Callable[..., None]] = {
        "atomics": atomics,
        "bad_index": bad_index,
        "tf32": tf32,
        "two_ranks": two_ranks,
        "unmasked": unmasked,
        "unwritten": unwritten,
    }
    jobs[sys.argv[1]](*sys.argv[2:])
