"""Settings of the thesis's models, which read a window of the latest readings."""

import dataclasses
from typing import Annotated, Literal

from annotated_types import Ge, Le, Lt, MaxLen, MinLen

from maintlog.core.settings import Count, NonNegative, Positive, Settings, Size, Width

Rate = Annotated[float, Ge(0), Lt(1)]


@dataclasses.dataclass(frozen=True)
class Head(Settings):
    """Dense ReLU layers, then one output.

    Attributes:
        widths: Of the hidden layers.
        dropout: The rate after each of them. The last entry repeats.
    """

    widths: Annotated[tuple[Width, ...], MaxLen(8)] = (30, 20)
    dropout: Annotated[tuple[Rate, ...], MinLen(1)] = (0.1, 0.0)


@dataclasses.dataclass(frozen=True)
class Extractor(Settings):
    """What turns a window into features.

    Attributes:
        kind: `flat` passes the window on as it is; `cnn` is that of section 4.6.2.
        widths: Of the recurrent layers.
        dropout: After each of them, and after the convolutions.
        attention: The width of the attention vector (equation 3.7); 0 for none.
        features: The width of a last dense layer (`f` in Table 4.3); 0 for none.
    """

    kind: Literal["lstm", "blstm", "rnn", "cnn", "flat"] = "lstm"
    widths: Annotated[tuple[Width, ...], MinLen(1), MaxLen(8)] = (100,)
    dropout: Rate = 0.5
    attention: Annotated[int, Ge(0), Le(2048)] = 0
    features: Annotated[int, Ge(0), Le(2048)] = 0

    def __post_init__(self) -> None:
        if self.attention and self.kind not in ("lstm", "rnn"):
            raise ValueError("attention needs the kind lstm or rnn")


@dataclasses.dataclass(frozen=True)
class Adversary(Head):
    """DANN's domain classifier.

    Attributes:
        weight: α, by which its loss is multiplied; 0 switches the adaptation off.
        learning_rate: Its own. The extractor follows the reversed gradient at the regression's.
    """

    weight: NonNegative = 1.0
    learning_rate: Positive = 0.01


@dataclasses.dataclass(frozen=True)
class WindowConfig(Settings):
    """A model of thesis chapter 3 or 4.

    Attributes:
        method: Names this config in a TOML file.
        adaptation: What `rul adapt` does with the target; empty for `rul train`.
        cap: Of the labels, where none is given.
        window: Rows of readings that a prediction sees.
        scaling: To 0..1 (equation 3.14), or to mean 0 and variance 1. Each data set has its own.
        extractor: The network that turns a window into features.
        regression: The head that turns features into remaining life.
        adversary: The head that tells the domains apart, for `dann`.
        loss: Of the regression: the mean squared or the mean absolute error.
        optimiser: Adam, or gradient descent whose rate drops to a tenth half-way through.
        learning_rate: Of the extractor and the regression.
        l2: λ of equation 3.13, for the weights of both heads.
        batch: Windows of each domain in a gradient step.
        epochs: The budget where none is given. An epoch is as many windows as the larger set has.
        patience: Epochs without a better loss on the held-out tenth of the units, before stopping.
    """

    method: Literal["window"] = "window"
    adaptation: Literal["", "source-only", "target-only", "dann", "tca", "coral", "fine-tune"] = ""
    cap: Positive = 125.0
    window: Annotated[int, Ge(1), Le(1000)] = 30
    scaling: Literal["minmax", "standard"] = "minmax"
    extractor: Extractor = Extractor()
    regression: Head = Head()
    adversary: Adversary = Adversary()
    loss: Literal["mse", "mae"] = "mse"
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive = 1e-3
    l2: NonNegative = 0.0
    batch: Size = 256
    epochs: Count = 200
    patience: Count = 20
