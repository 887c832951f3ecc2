"""Lyon's cochlear model, the float front end of the R²SP paper, built on the `lyon` package."""

import numpy as np

from hwrc.errors import DataError, MissingDependencyError
from hwrc.extras import format_install_hint
from hwrc.program import State

_FRAME_SECONDS = 0.016
_QUALITY_FACTOR, _STEP_FACTOR, _SMOOTHING_FRAMES = 8, 0.25, 3
_GAIN_CONTROLS = {0.64: 0.0032, 0.16: 0.0016, 0.04: 0.0008, 0.01: 0.0004}
"""Each stage's time constant in seconds, and its target level (Slaney's toolbox)."""
_BLOCK_FRAMES = 64
_OUTER_EAR_SECTIONS = 2
"""The first sections of the cascade only shape the spectrum, and are not output channels."""


def get_frame_length(sample_rate: int) -> int:
    """Return the number of samples in one output frame."""
    return round(_FRAME_SECONDS * sample_rate)


class Cochlea:
    """Filters, rectification, gain control, differences between channels, and smoothing.

    The output equals `lyon_passive_ear` of the `lyon` package, and can be computed in chunks.
    """

    def __init__(self, sample_rate: int) -> None:
        try:
            from lyon.calc import LyonCalc
            from lyon.utils import design_lyon_filters, epsilon_from_tau, set_gain

            self._stages = LyonCalc()
        except (ImportError, OSError) as error:
            raise MissingDependencyError(
                "the cochlear model requires the package lyon, which runs on x86-64 Linux only; "
                + format_install_hint("lyon")
            ) from error
        self.period = get_frame_length(sample_rate)
        self._filters = design_lyon_filters(sample_rate, _QUALITY_FACTOR, _STEP_FACTOR)[0]
        self._controls = np.array(
            [(level, epsilon_from_tau(time, sample_rate)) for time, level in _GAIN_CONTROLS.items()]
        )
        pole = 1 - epsilon_from_tau(self.period / sample_rate * _SMOOTHING_FRAMES, sample_rate)
        smoothing = set_gain(np.array([0, 0, 1, -2 * pole, pole**2]), 1, 0, sample_rate)
        self._smoothing = np.ascontiguousarray(smoothing[:, None])

    def advance(self, audio: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return float32 `[batch, frames, channels]` for `audio` `[batch, time]`, and the state."""
        batch_size, sections = len(audio), self._filters.shape[1]
        shape = batch_size, 4 + len(self._controls), sections
        state = state or {"filters": np.zeros(shape), "pending_samples": audio[:, :0]}
        # The C functions of `lyon` do not check bounds.
        DataError.require(
            np.shape(state.get("filters", ())) == shape
            and np.shape(state.get("pending_samples", ()))[0] == batch_size,
            f"state must hold filter states of shape {list(shape)}; "
            "pass the state that this cochlea returned for this batch",
        )
        filter_states = np.array(state["filters"], np.float64, order="C")
        audio = np.hstack([state["pending_samples"], audio]).astype(np.float64)
        frame_count = audio.shape[1] // self.period
        outputs = np.empty((batch_size, frame_count, sections - _OUTER_EAR_SECTIONS), np.float32)
        for samples, filter_state, result in zip(audio, filter_states, outputs, strict=True):
            for start in range(0, frame_count, _BLOCK_FRAMES):
                stop = min(start + _BLOCK_FRAMES, frame_count)
                result[start:stop] = self._process_frames(
                    samples[start * self.period : stop * self.period], filter_state
                )
        return outputs, {
            "filters": filter_states,
            "pending_samples": audio[:, frame_count * self.period :],
        }

    def _process_frames(self, samples: np.ndarray, filter_state: np.ndarray) -> np.ndarray:
        """Return the frames of `samples`, which must be complete, and update `filter_state`."""
        stages = self._stages
        x = stages.soscascade(np.ascontiguousarray(samples), self._filters, filter_state[:2])[
            0
        ].clip(0)
        x[:: self.period, :_OUTER_EAR_SECTIONS] = 0  # As the toolbox does.
        x = stages.agc(x, self._controls, filter_state[4:])[0]
        x[:, 1:] = (x[:, :-1] - x[:, 1:]).clip(0)
        x = stages.sosfilters(x, self._smoothing, filter_state[2:4])[0]
        return x[self.period - 1 :: self.period, _OUTER_EAR_SECTIONS:]
