"""The dual-encoder network beside plain eager PyTorch, in float32, as instance-steps a second.

maintlog starts from the shipped weights, since its work depends on how often the best tour
improves. It plays whole episodes of 200 moves, and the first 200 moves are its slowest.
"""

import tempfile

from sides import compare, training_rate

# Nodes, batch, window.
TRAINING = ((20, 256, 8), (100, 64, 4))


def ours():
    import maintlog

    maintlog.configure()
    rates = {}
    for nodes, batch, window in TRAINING:
        (result,) = maintlog.routing.evaluate(f"tsp{nodes}", ["paper"], steps=200, first=batch * 2)
        rates[f"inference, {nodes} nodes"] = result.steps_per_second
        overrides = {
            "policy_gradient.batch": batch,
            "policy_gradient.windows": [[0, window]],
            "policy_gradient.adam.learning_rate": 1e-4,
        }
        with tempfile.TemporaryDirectory() as workdir:
            maintlog.routing.train(
                workdir,
                f"tsp{nodes}-paper",
                overrides,
                samples=batch * (200 + 2 * window),
                start_from="paper",
            )
            rates[f"training, {nodes} nodes"] = training_rate(workdir)
    return rates


def peer():
    import torch_two_opt

    rates = {}
    for nodes, batch, window in TRAINING:
        rates[f"inference, {nodes} nodes"] = max(
            torch_two_opt.inference_rate(nodes, size, 1.5) for size in (64, 256)
        )
        rates[f"training, {nodes} nodes"] = torch_two_opt.training_rate(nodes, batch, window, 4)
    return rates


if __name__ == "__main__":
    compare(__file__, ours, peer)
