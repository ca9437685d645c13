"""Training of the thesis's LSTM beside PyTorch's `nn.LSTM`, as windows a second."""

import tempfile

from sides import DATA, compare, training_rate


def ours():
    import maintlog

    maintlog.configure()
    with tempfile.TemporaryDirectory() as workdir:
        data = DATA / "cmapss" / "train_FD001.txt"
        maintlog.rul.train(data, workdir, config="lstm-paper", samples=200_000)
        return {"LSTM(100), batch 256, 30 steps": training_rate(workdir, 1)}


def peer():
    import torch_lstm

    return {"LSTM(100), batch 256, 30 steps": torch_lstm.training_rate(256, 30, 24, 6)}


if __name__ == "__main__":
    compare(__file__, ours, peer)
