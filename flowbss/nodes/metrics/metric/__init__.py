"""Scores against the true sources."""

from flowbss.node import Node
from flowbss.nodes.metrics.metric._mse import MSE
from flowbss.nodes.metrics.metric._parameters import MetricParameters
from flowbss.nodes.metrics.metric._plain_mse import PlainMSE
from flowbss.nodes.metrics.metric._response import ISI, AmariIndex
from flowbss.nodes.metrics.metric._samples import SER, SIR, SISDR, PlainSER

MEASURES = {"mse": MSE, "isi": ISI, "sir": SIR, "si_sdr": SISDR, "amari": AmariIndex, "ser": SER}
UNALIGNED_MEASURES = {"mse": PlainMSE, "ser": PlainSER}


class Metric(MetricParameters):
    """Scores outputs against the true sources, which are matched to them one to one.

    Results are lists in the order of the sources. `outputs` gives each source's output, from 0.

    | `measure` | Results | Meaning |
    | --- | --- | --- |
    | `mse` | `db`, `delays`, `curve_db` | Relative error, at the best order, delay and gain |
    | `si_sdr` | `db` | Scale-invariant signal-to-distortion ratio |
    | `sir` | `db` | Own source over the others, each through its best filter of `lags` to either side |
    | `ser` | `rate` | Fraction of symbols for which the nearest value of the reference is wrong |
    | `isi` | `db`, `mean_db`, `initial_db`, `curve_db` | G(z)'s energy off its largest tap, over that tap's |
    | `amari` | `index`, `initial_index`, `curve` | From 0, for a scaled permutation, to 1 |

    G(z) is the response from the reference to the input, with every node frozen at the end of the run. It
    follows branches and feedback loops, and is taken until it has decayed, unless `lags` is given. A path
    that is not linear has no value. `mean_db` averages the ratios, not their decibels. The initial values
    are from before any node has learned or fitted, which for a separator's default start is the mixture.
    These curves have a point every `curve_window` samples and one at the end: `window`, doubled as needed to
    stay within 40 points, or 4,096 if `window` is given.

    The other measures use the samples from `start` on, with one alignment. The MSE curve covers the whole
    run, and follows any change of order, delay or sign that lasts: for 1,792 samples, or a twelfth of a
    shorter run. Its window doubles as needed to stay within 4,096 points.

    With `alignment: none`, each channel is compared with the same channel of the reference, with no delay or
    gain. `db` and `curve_db` are then 10 log10 of the mean of |y - s|^2, in the signals' own units, and
    `relative_db` is relative to the reference's power.

    An undefined score, such as that of a silent reference, has no value: None, or NaN within a list.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          noise: {type: NoiseAdder, snr_db: 20}
          mse: {type: Metric, measure: mse, start: 200}
        edges:
          - source -> noise -> z^-3 -> mse
          - source -> mse.reference
    """

    def select_algorithm(self) -> type[Node]:
        return (UNALIGNED_MEASURES if self.alignment == "none" else MEASURES)[self.measure]
