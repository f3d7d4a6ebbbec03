"""Independent component analysis of an instantaneous mixture."""

from flowbss.node import Node
from flowbss.nodes.separation.ica_stage._batch import BatchICA
from flowbss.nodes.separation.ica_stage._natural_gradient import NaturalGradientICA
from flowbss.nodes.separation.ica_stage._parameters import ICAParameters
from flowbss.nodes.separation.ica_stage._sliding_window import SlidingWindowICA


class ICAStage(ICAParameters):
    """Separates an instantaneous mixture into independent components, z = U y.

    With a `learning_rate` this is equation (29) of Choi, Cichocki and Amari, from U(0) = I:
    U += eta (I - f(z) z^H) U, where f is the cubic unless `score` names another.

    Otherwise U maximizes the likelihood. A score is fitted to each component, so sub- and super-Gaussian
    sources can be mixed. The fit ignores offset, scale, silence and clicks, and the components have zero mean
    and unit power. `rule: batch` fits at most 2^18 samples and 2^24 values from across the recording, and
    sorts the components by their power at the sensors. It also excludes bursts of noise and intervals
    annotated as BAD. If the recording drifts, it fits a high-passed copy; the output is never filtered. It
    then uses the sources' time structure, so Gaussian sources are separated if their spectra differ.

    `rule: online` is causal: it refits a growing window of past samples, and truncates the window when the
    mixture changes. Its outputs keep their order and sign. They are zero until the first fit, after 32
    samples or more, and those beyond the input's rank stay zero. After a rise in level they are clipped at 64
    and then attenuated, until the next fit.

    Results: `unmixing` (components x sensors), `mixing` (sensors x components) and the sensors' `mean`, which
    include an upstream `PCACounter`; each component's `share` of the power and `strongest`
    sensor; whether a batch fit `detrended`; online, the number of `changes`. A `warning` says if there is no
    separation: every component is Gaussian, or a batch fit finds that the mixture has delays.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: ICAStage}
        edges:
          - source -> channel -> ica -> output
    """

    def select_algorithm(self) -> type[Node]:
        if self.learning_rate is not None:
            return NaturalGradientICA
        return BatchICA if self.rule == "batch" else SlidingWindowICA
