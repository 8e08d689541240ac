"""Criterion latent-class signal detection (within 1), written plainly for NumPyro's NUTS. Prints JSON.

Classes are summed out, since NUTS cannot sample them. The model and prior are those of `fit`, and so is the choice to
fit each domain on its own, so this is both a timing baseline and an independent posterior.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from blackjax.diagnostics import ess_bulk
from jax.nn import log_sigmoid
from numpyro import distributions, infer


def model(response, rater, score, allowed, use):
    raters, classes = use.shape
    shares = numpyro.sample("shares", distributions.Dirichlet(jnp.full(classes, 1 + 1 / classes)))
    discrimination = numpyro.sample("discrimination", distributions.Normal(0, 10).expand([raters]))
    ordered = distributions.ImproperUniform(distributions.constraints.ordered_vector, (raters,), (classes - 1,))
    thresholds = numpyro.sample("thresholds", ordered)
    optimum = discrimination[:, None] * (jnp.arange(classes - 1) + 0.5)
    numpyro.factor("wide", distributions.Normal(optimum, 10).log_prob(thresholds).sum())
    # OrderedLogistic subtracts probabilities, which loses so many digits in the tails that NUTS stalls.
    cuts = jnp.pad(thresholds, ((0, 0), (1, 1)), constant_values=(-1e3, 1e3))[:, None]
    odds = cuts - discrimination[:, None, None] * jnp.arange(classes)[:, None]
    log_probs = log_sigmoid(odds[..., 1:]) + log_sigmoid(-odds[..., :-1]) + jnp.log(-jnp.expm1(-jnp.diff(cuts)))
    numpyro.factor("pseudo_data", (use * log_probs.mean(axis=1)).sum())
    by_class = jax.ops.segment_sum(log_probs[rater, :, score], response, len(allowed)) + jnp.log(shares)
    numpyro.factor("scores", jax.nn.logsumexp(by_class, axis=1, where=allowed).sum())


def fit_domain(table: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    response, score = (pd.factorize(table[name], sort=True)[0] for name in ("response_id", "score"))
    expert, classes = table.is_criterion.to_numpy(), score.max() + 1
    allowed = np.ones((response.max() + 1, classes), bool)
    allowed[response[expert]] = np.abs(score[expert, None] - np.arange(classes)) <= 1
    rater, raters = pd.factorize(table.rater_id[~expert], sort=True)
    use = pd.crosstab(rater, score[~expert], normalize="index").to_numpy()
    start = {
        "shares": jnp.full(classes, 1 / classes),
        "discrimination": jnp.full(len(raters), 3.0),
        "thresholds": jnp.tile(3 * (jnp.arange(classes - 1) + 0.5), (len(raters), 1)),
    }
    kernel = infer.NUTS(model, init_strategy=infer.init_to_value(values=start))
    sampler = infer.MCMC(kernel, num_warmup=1000, num_samples=1000, progress_bar=False)
    sampler.run(jax.random.key(0), response[~expert], rater, score[~expert], allowed, use)
    return np.asarray(sampler.get_samples()["discrimination"]), list(raters)


def main() -> None:
    estimates = []
    for domain, table in pd.read_csv(sys.argv[1]).groupby("domain"):
        draws, raters = fit_domain(table)
        for rater, chain, ess in zip(raters, draws.T, ess_bulk(draws[None]), strict=True):
            summary = {"mean": float(chain.mean()), "sd": float(chain.std()), "ess": float(ess)}
            estimates.append({"parameter": "discrimination", "rater_id": rater, "domain": domain, **summary})
    print(json.dumps({"estimates": estimates}))


if __name__ == "__main__":
    main()
