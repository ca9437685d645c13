"""The dual-encoder network beside plain eager PyTorch, in float32, as instance-steps a second.

maintlog encodes the best tour only when it improves, so its speed depends on the search. It is
timed on the thesis's test of 1,000 moves and on a whole training episode from random weights, and
also where the best tour improves most often: in a trained policy's first 200 moves.
"""

import tempfile

from sides import compare, training_rate

SIZES = {20: 8, 100: 4}  # Nodes, and the thesis's first window for them.
BATCH = 256
WARM_UP = 10  # Updates, in which the heap grows to its size.


def ours():
    import maintlog

    maintlog.configure()
    (light,) = maintlog.routing.evaluate("tsp100", ["light"], steps=2000, first=192)
    rates = {"100 nodes, the light policy": light.steps_per_second}
    for nodes, window in SIZES.items():
        for steps in (1000, 200):
            (result,) = maintlog.routing.evaluate(f"tsp{nodes}", ["paper"], steps=steps, first=128)
            rates[f"{nodes} nodes, inference, {steps} moves"] = result.steps_per_second
        overrides = {"policy_gradient.batch": BATCH, "policy_gradient.windows": [[0, window]]}
        for start in (None, "paper"):
            with tempfile.TemporaryDirectory() as workdir:
                samples = BATCH * (200 + WARM_UP * window)
                maintlog.routing.train(
                    workdir, f"tsp{nodes}-paper", overrides, samples=samples, start_from=start
                )
                rates[f"{nodes} nodes, training, from {start or 'random'}"] = training_rate(
                    workdir, WARM_UP
                )
    return rates


def peer():
    import torch_two_opt

    rates = {}
    for nodes, window in SIZES.items():
        inference = max(torch_two_opt.inference_rate(nodes, size, 1.5) for size in (64, BATCH))
        training = torch_two_opt.training_rate(nodes, BATCH, window, 4)
        rates |= {f"{nodes} nodes, inference, {steps} moves": inference for steps in (1000, 200)}
        rates |= {
            f"{nodes} nodes, training, from {start}": training for start in ("random", "paper")
        }
    return rates | {"100 nodes, the light policy": inference}


if __name__ == "__main__":
    compare(__file__, ours, peer)
