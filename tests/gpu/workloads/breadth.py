"""Ordinary programs that use other parts of the libraries than jobs.py does: python3 breadth.py NAME.

Each is deterministic, and prints a digest of its results.
"""

import hashlib
import os
import sys


def _torch():
    import torch

    torch.manual_seed(0)
    return torch


def generation():
    """Greedy decoding with a cache, which reads a token back at every step."""
    torch = _torch()
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=1000, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
    )
    model = LlamaForCausalLM(config).to("cuda", torch.bfloat16).eval()
    return [model.generate(torch.randint(3, 1000, (2, 16)).cuda(), max_new_tokens=20, do_sample=False)]


def fine_tuning():
    """Training steps of one of transformers' models, under autocast."""
    torch = _torch()
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=1000, n_embd=128, n_layer=2, n_head=4, attn_implementation="eager")
    model, tokens = GPT2LMHeadModel(config).cuda(), torch.randint(1000, (4, 32)).cuda()
    optimiser, losses = torch.optim.AdamW(model.parameters(), fused=True), []
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16):
            losses.append(model(tokens, labels=tokens).loss)
        losses[-1].backward()
        optimiser.step()
        optimiser.zero_grad()
    return losses


def compiled_graphs():
    """torch.compile with graphs, which it records into a pool of their own."""
    torch = _torch()
    layers = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.LayerNorm(256)).cuda()
    model = torch.compile(layers, mode="reduce-overhead")
    with torch.no_grad():
        return [model(torch.randn(32, 256).cuda()).clone() for _ in range(5)]


def collectives():
    """NCCL with one rank."""
    torch = _torch()
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    x, gathered = torch.randn(1024).cuda(), torch.empty(1024).cuda()
    dist.all_reduce(x, dist.ReduceOp.AVG)
    dist.all_gather_into_tensor(gathered, x * 2)
    # This one runs a kernel of NCCL's even with one rank.
    dist.batch_isend_irecv([dist.P2POp(dist.isend, gathered, 0), dist.P2POp(dist.irecv, x, 0)])[0].wait()
    torch.cuda.synchronize()
    dist.destroy_process_group()
    return [x]


def data_parallel() -> list:
    """Training under DistributedDataParallel, with one rank."""
    torch = _torch()
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
    optimiser, x = torch.optim.SGD(model.parameters(), 0.1), torch.randn(32, 256).cuda()
    for _ in range(3):
        model(x).square().mean().backward()
        optimiser.step()
    dist.barrier()
    dist.destroy_process_group()
    return list(model.parameters())


def flax_training() -> list:
    """JAX with a convolution, which XLA tunes, and an update that one step skips."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.1")
    import flax.linen as nn
    import jax
    import optax

    model = nn.Sequential([nn.Conv(16, (3, 3)), nn.relu, nn.LayerNorm(), nn.Dense(10)])
    x, optimiser = jax.random.normal(jax.random.key(0), (8, 16, 16, 3)), optax.apply_if_finite(optax.adam(1e-3), 5)

    @jax.jit
    def step(weights: dict, state: tuple, x: jax.Array) -> tuple:
        loss, gradients = jax.value_and_grad(lambda it: jax.numpy.square(model.apply(it, x)).mean())(weights)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(weights, updates), state, loss

    weights, losses = model.init(jax.random.key(1), x), []
    state = optimiser.init(weights)
    for scale in (1.0, 1.0, float("inf"), 1.0):
        weights, state, loss = step(weights, state, x * scale)
        losses.append(loss)
    return losses


def vision():
    """Inference in half precision with two of timm's models."""
    torch = _torch()
    import timm

    images = torch.randn(4, 3, 224, 224).cuda().half()
    with torch.no_grad():
        return [
            timm.create_model(name).cuda().half().eval()(images)
            for name in ("vit_tiny_patch16_224", "mobilenetv3_small_050")
        ]


def solvers():
    """cuSOLVER."""
    torch = _torch()
    a = torch.randn(256, 256, dtype=torch.float64).cuda()
    gram = a @ a.T + torch.eye(256, device="cuda")
    return [torch.linalg.solve(gram, a), torch.linalg.cholesky(gram), torch.linalg.qr(a).R, torch.linalg.eigh(gram)[0]]


def sparse():
    """cuSPARSE, on whole numbers, whose sums do not depend on their order."""
    torch = _torch()
    dense = torch.randint(0, 5, (512, 512)).float().cuda()
    matrix = (dense * (dense > 3)).to_sparse_csr()
    return [matrix @ dense, matrix @ dense[0], (matrix @ matrix).to_dense()]


def workers():
    """A data loader with worker processes and a thread that pins their batches."""
    torch = _torch()
    data = torch.utils.data.TensorDataset(torch.randn(256, 64))
    total = torch.zeros(32, 64).cuda()
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=32, num_workers=2, pin_memory=True):
        total += batch.cuda(non_blocking=True)
    return [total]


def eager():
    """Operations that wait for the GPU, copy without blocking, or give memory back."""
    torch = _torch()
    x = torch.randn(1000, 300, device="cuda")
    later = x.sum(0).to("cpu", non_blocking=True)
    found = [x[x > 1], x.sort(0)[0], x.topk(5)[1], torch.fft.rfft(x).abs(), x.round().unique(), x[:, :7].cpu()]
    found += [torch.multinomial(x.abs(), 3), torch.cat([x, x.t().reshape(1000, 300)]), x[[1, 5, 9]] * x.max().item()]
    del x
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    return [later, *found, torch.ones(1 << 22, device="cuda").sum()]


def tensor_maps():
    """A Triton kernel that is passed tensor maps, and is tuned as it runs."""
    torch = _torch()
    import triton
    import triton.language as tl
    from triton.tools.tensor_descriptor import TensorDescriptor

    globals()["tl"] = tl

    @triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], key=[])
    @triton.jit
    def double(source, target):
        corner = [tl.program_id(0) * 64, 0]
        target.store(corner, source.load(corner) * 2)

    x, y = torch.randn(512, 64).cuda(), torch.empty(512, 64).cuda()
    double[(8,)](*(TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in (x, y)))
    return [y]


def cupy_kernels():
    """CuPy: a module with a variable, streams, pinned uploads, cuRAND and cuSOLVER."""
    import cupy as cp
    import numpy as np

    code = '__constant__ float gain; extern "C" __global__ void scale(float *x) { x[threadIdx.x] *= gain; }'
    module = cp.RawModule(code=code)
    cp.ndarray((1,), cp.float32, module.get_global("gain"))[...] = 3
    with cp.cuda.Stream(non_blocking=True) as stream:
        x = cp.asarray(np.arange(256, dtype=np.float32))
        module.get_function("scale")((1,), (256,), (x,))
        a = cp.random.RandomState(1).standard_normal((64, 64))
        found = [x.cumsum(), cp.linalg.inv(a), a[:, 3:9].copy(), cp.argsort(a, axis=0), cp.concatenate([a, a.T])]
        stream.synchronize()
    return found


if __name__ == "__main__":
    from jobs import host_bytes

    results = globals()[sys.argv[1]]()
    print(f"digest={hashlib.sha256(b''.join(map(host_bytes, results))).hexdigest()[:16]}")
