"""The plain back end, with a vLLM engine to sample the training episodes."""

from collections.abc import Sequence
from typing import Any

from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.policy import ModelPolicy, SamplerKind
from dispatchlab.train.backends.plain import Backend
from dispatchlab.train.trl_adapter.vllm_engine import use_lasting_vllm


class VllmBackend(Backend):
    def phase_arguments(self) -> dict[str, Any]:
        return {
            "use_vllm": True,
            "vllm_mode": "colocate",
            "vllm_gpu_memory_utilization": self.profile.vllm_memory,
            "vllm_max_model_length": self.longest_episode,
            # vLLM's log-probs differ a little from the trainer's. The default, one ratio for a whole episode,
            # would add those differences up and drop the long ones.
            "vllm_importance_sampling_correction": True,
            "vllm_importance_sampling_mode": "token_truncate",
        }

    def prepare(self) -> None:
        super().prepare()
        use_lasting_vllm(self.most_rollouts, self.base.loads_text_part_alone)

    def training_policy(
        self, trainer: Any, calibration: Calibration, sampler: SamplerKind, seeds: Sequence[str]
    ) -> ModelPolicy:
        from dispatchlab.lm.samplers.vllm import VllmSampler

        chat, engine = self.base.chat, trainer.vllm_generation.llm
        return ModelPolicy(
            VllmSampler(engine, chat.stop_ids, trainer.temperature), chat, calibration.budget, seeds
        )
