from .actor_critic import ActorCriticConfig as ActorCriticConfig
from .evaluation import evaluate as evaluate
from .qrdqn import QRDQNConfig as QRDQNConfig
from .training import restore as restore
from .training import train as train
