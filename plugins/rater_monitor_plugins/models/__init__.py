"""The built-in models."""

from monitor.api import Register, hookimpl


@hookimpl
def register_models(register: Register) -> None:
    from monitor.api.models import Model
    from rater_monitor_plugins.models import accuracy, facets_models, signal_models
    from rater_monitor_plugins.models.facets_tracker import FacetsTracker
    from rater_monitor_plugins.models.options import CriterionOptions, FacetsOptions, FacetsPriors, LcsdtOptions
    from rater_monitor_plugins.models.signal_tracker import SignalTracker

    register("rfm", Model(facets_models.rfm), FacetsOptions)
    register("rater-steps", Model(facets_models.rater_steps), FacetsOptions)
    register("centrality", Model(facets_models.centrality), FacetsOptions)
    register("ddrfm", Model(facets_models.ddrfm, tracker=FacetsTracker()), FacetsOptions)
    register("accuracy", Model(accuracy.accuracy), FacetsPriors)
    register("lcsdt", Model(signal_models.lcsdt), LcsdtOptions)
    register("criterion-lcsdt", Model(signal_models.criterion_lcsdt, tracker=SignalTracker()), CriterionOptions)
