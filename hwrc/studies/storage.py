"""Optuna trials in a database that persists across runs and is shared between processes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
import sqlalchemy.exc
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hwrc.errors import OutputPathError, SettingsError

_LOCK_TIMEOUT_SECONDS = 60
_RANDOM_TRIAL_COUNT = 8


def open_study(url: str, name: str) -> optuna.Study:
    """Load or create the study `name` in the database at `url`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sqlite_options = {"connect_args": {"timeout": _LOCK_TIMEOUT_SECONDS}}
    try:
        database = optuna.storages.RDBStorage(
            url, sqlite_options if url.startswith("sqlite") else {}
        )
        return optuna.create_study(storage=database, study_name=name, load_if_exists=True)
    except (sqlalchemy.exc.SQLAlchemyError, ImportError, RuntimeError, ValueError) as error:
        raise SettingsError(
            f"cannot open the search's database ({_get_driver_error(error)}); set --storage to a "
            "URL such as sqlite:///search.db, and install its driver"
        ) from None


def delete_study(study: optuna.Study) -> None:
    """Delete `study` and its trials from its database."""
    optuna.delete_study(study_name=study.study_name, storage=study._storage)


def is_in_memory(url: str) -> bool:
    """Return whether `url` is an in-memory SQLite database, which is private to a connection."""
    return bool(re.fullmatch(r"sqlite[^:]*:///?(:memory:)?(\?.*)?", url))


@contextmanager
def convert_database_errors() -> Iterator[None]:
    """Raise `OutputPathError` if a database write in the block fails, such as on a full disk."""
    try:
        yield
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise OutputPathError(
            f"cannot write to the search's database ({_get_driver_error(error)}); its completed "
            "trials are saved, so fix the cause and repeat the command"
        ) from None


def _get_driver_error(error: Exception) -> object:
    """Return the driver's exception, as SQLAlchemy's message can contain the URL's password."""
    cause = error.__cause__ if isinstance(error, optuna.exceptions.OptunaError) else error
    return getattr(cause, "orig", None) or type(error).__name__


def enqueue_points(study: optuna.Study, points: list[dict[str, Any]]) -> None:
    """Enqueue each of `points` that is neither completed nor already waiting.

    The trial of a killed process stays in the RUNNING state, so its point is enqueued again.
    """
    known_points = [trial.params for trial in get_completed_trials(study)] + [
        trial.system_attrs["fixed_params"]
        for trial in study.get_trials(states=[TrialState.WAITING])
    ]
    for point in points:
        if point not in known_points:
            study.enqueue_trial(point)


def start_trial(
    study: optuna.Study, space: Mapping[str, Any], seed: int
) -> tuple[optuna.Trial, dict[str, Any]]:
    """Create a trial, and return it with the point that it samples from `space`."""
    trial = study.ask()
    # A seed per trial keeps workers and resumed searches from sampling the same points.
    trial_seed = ((seed << 20) + trial.number) % 2**32
    study.sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIAL_COUNT, seed=trial_seed
    )
    return trial, {name: _suggest_value(trial, name, space[name]) for name in space}


def _suggest_value(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    is_integer = isinstance(distribution, IntDistribution)
    suggest_number: Any = trial.suggest_int if is_integer else trial.suggest_float
    return suggest_number(name, distribution.low, distribution.high, log=distribution.log)


def get_completed_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def compute_elapsed_seconds(trials: list[Any]) -> float:
    """Return the length of the union of the completed `trials`' time intervals."""
    total = latest_end = 0.0
    for trial in sorted(trials, key=lambda trial: trial.datetime_start):
        start, end = trial.datetime_start.timestamp(), trial.datetime_complete.timestamp()
        total, latest_end = total + max(end - max(start, latest_end), 0), max(end, latest_end)
    return total
