"""Four settings of each method on the seeds for tuning. The defaults are the best of each."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from emlopt.models.assortment import Calibration, Networks, Training, generate_retailer
from emlopt.models.assortment.joint import JointTraining, fit_jointly
from emlopt.models.assortment.learning import fit_separately, self_train
from emlopt.models.assortment.methods import HELD_OUT, SMALL_NETWORK

SEPARATE = [{}, {"reweighted": False}, {"reweighted": False, "penalty": 5.0}, {"starts": 4}]
SHARES = [0.25, 0.5, 0.75, 1.0]
JOINT = [{}, {"smoothing": 0.25}, {"anchor": 0.3}, {"learning_rate": 0.01}]


def regrets(seed: int) -> dict[str, float]:
    retailer, training = generate_retailer(seed), Training(SMALL_NETWORK, seed=seed)
    features, (known, held_out) = retailer.features, retailer.history.split(HELD_OUT, seed)
    start = fit_separately(known, features, training)

    def joint(**changes: float) -> Networks:
        return fit_jointly(start, known, features, 0.9, replace(JointTraining(), **changes), seed)

    tried = {f"separate {own}": fit_separately(known, features, replace(training, **own)) for own in SEPARATE}
    tried |= {f"self-training {share}": self_train(start, known, features, training, share) for share in SHARES}
    tried |= {f"joint {own}": joint(**own) for own in JOINT}
    tried["control: the joint loop, on the prediction error alone"] = joint(anchor=1e6)
    offers = {name: Calibration(own, held_out, features).matched(features).offer(0.9) for name, own in tried.items()}
    return {name: retailer.regret(offer.chosen, 0.9) for name, offer in offers.items()}


if __name__ == "__main__":
    runs = Parallel(-1)(delayed(regrets)(seed) for seed in range(4))
    for name in runs[0]:
        print(f"{np.mean([run[name] for run in runs]):.2%}  {name}")
