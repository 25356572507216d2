"""PyTorch jobs that a recording has to get right when they go wrong, or have several ranks: python3 faults.py NAME."""

import os
import sys
import tempfile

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
    {"atomics": atomics, "bad_index": bad_index, "two_ranks": two_ranks}[sys.argv[1]]()
