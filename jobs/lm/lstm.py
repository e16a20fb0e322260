"""An LSTM language model that transformers can save and load like any other."""

from typing import Any

from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    GenerationMixin,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import CausalLMOutput

from jobs.data.hub import LSTM


class LstmConfig(PreTrainedConfig):
    model_type = LSTM

    vocab_size: int = 2
    hidden_size: int = 32
    num_hidden_layers: int = 1
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    use_cache: bool = False


class LstmForCausalLM(PreTrainedModel, GenerationMixin):
    config_class = LstmConfig

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        self.lstm = nn.LSTM(width, width, config.num_hidden_layers, batch_first=True)
        self.lm_head = nn.Linear(width, config.vocab_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """torch's own initialisation stands."""

    def forward(
        self, input_ids: Tensor | None = None, inputs_embeds: Tensor | None = None, **_: Any
    ) -> CausalLMOutput:
        return CausalLMOutput(logits=self.lm_head(self.states(input_ids, inputs_embeds)))

    def states(self, ids: Tensor | None, embeds: Tensor | None = None) -> Tensor:
        self.lstm.train()  # it has no dropout, and cuDNN has no backward pass in eval mode
        return self.lstm(self.embed_tokens(ids) if embeds is None else embeds)[0]


AutoConfig.register(LstmConfig.model_type, LstmConfig)
AutoModelForCausalLM.register(LstmConfig, LstmForCausalLM)
