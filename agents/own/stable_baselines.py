"""What a Stable-Baselines3 model needs in order to learn from advised steps."""

import torch
from stable_baselines3.common.callbacks import BaseCallback


class TakenActions(BaseCallback):  # type: ignore[misc]
    """Has a model store the action that was taken, in place of the one that it chose.

    An on-policy model also stores the probability that it gave that action. It then learns as if it
    had sampled the advised action itself, which is the paper's informed exploration.
    """

    def _on_step(self) -> bool:
        (info,) = self.locals["infos"]
        if info["advised"]:
            self.locals["actions"][0] = info["action"]
            if "buffer_actions" in self.locals:
                self.locals["buffer_actions"][0] = info["action"]
            else:
                with torch.no_grad():
                    chances = self.model.policy.get_distribution(self.locals["obs_tensor"])
                    taken = torch.tensor([info["action"]], device=self.model.device)
                    self.locals["log_probs"][0] = chances.log_prob(taken)[0]
        return True
