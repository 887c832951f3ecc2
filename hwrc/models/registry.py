"""The registry of models, from which the commands derive their options and choices."""

from collections.abc import Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hwrc.errors import SettingsError
from hwrc.models.physical import register_device_models
from hwrc.models.spec import DataKind, ModelSpec
from hwrc.settings.fields import ModelSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples

MODEL_SPECS: dict[str, ModelSpec[Any]] = {}
"""Specs by model name. The first of each data kind is the default model for that kind."""


def register_model(class_path: str) -> None:
    """Register the `ModelSpec` subclass at `class_path`, which is `module:Class`."""
    spec = resolve_name(class_path)()
    SettingsError.require(
        spec.name not in MODEL_SPECS, f"{class_path}: the model name {spec.name!r} is already used"
    )
    MODEL_SPECS[spec.name] = spec


register_model("hwrc.models.vir_grid:ViRGridSpec")
register_model("hwrc.models.vir:ViRSpec")
register_model("hwrc.models.baselines:ViTSpec")
register_model("hwrc.models.baselines:ResNet8Spec")
register_model("hwrc.models.esn:ESNSpec")
register_model("hwrc.models.esn:R2SPSpec")
register_model("hwrc.models.vir_stream:ViRStreamSpec")
register_model("hwrc.models.ds_cnn:DSCNNSpec")
register_model("hwrc.models.anomaly:AnomalySpec")
register_model("hwrc.models.physical:RecordedStatesSpec")
register_device_models(MODEL_SPECS)


def get_model_spec(name: str) -> ModelSpec[Any]:
    """Return the spec of the model `name`, or raise `SettingsError` listing the valid names."""
    SettingsError.require(
        name in MODEL_SPECS, f"unknown model {name!r}; use {', '.join(MODEL_SPECS)}"
    )
    return MODEL_SPECS[name]


def get_default_specs() -> dict[DataKind, ModelSpec[Any]]:
    """Return the spec of the default model for each data kind."""
    defaults: dict[DataKind, ModelSpec[Any]] = {}
    for spec in MODEL_SPECS.values():
        defaults.setdefault(spec.data_kind, spec)
    return defaults


def list_settings_classes() -> list[type]:
    """Return the distinct settings classes of all models, in registration order."""
    return list(dict.fromkeys(spec.settings_class for spec in MODEL_SPECS.values()))


def get_help_sections() -> dict[str, str]:
    """Return the heading in `hwrc train --help` of each setting but `model`, in heading order."""
    shared = frozenset.intersection(*(spec.setting_names for spec in get_default_specs().values()))
    sections = dict.fromkeys(shared, "Most models")
    for spec in MODEL_SPECS.values():
        sections |= dict.fromkeys(spec.setting_names - sections.keys(), spec.help_section)
    del sections["model"]
    return sections


def get_baseline_settings() -> dict[str, ModelSettings]:
    """Return the settings of each baseline that `hwrc profile --against` accepts, by name."""
    return {
        name: spec.settings_class(model=spec.name, **options)
        for spec in MODEL_SPECS.values()
        for name, options in spec.baseline_variants.items()
    }


def create_settings(data_kind: DataKind, options: Mapping[str, Any]) -> ModelSettings:
    """Return the settings of `options["model"]`, or else of the default model for `data_kind`.

    Raise `SettingsError` if that model takes another kind of data or lacks one of the `options`.
    """
    name = options.get("model")
    spec = get_model_spec(name) if name else get_default_specs()[data_kind]
    SettingsError.require(
        spec.data_kind == data_kind,
        f"the data holds {data_kind}, which the model {name} does not take; use "
        + ", ".join(other.name for other in MODEL_SPECS.values() if other.data_kind == data_kind)
        + ". If an array of three axes holds grey images, give --image-size"
        * (data_kind == "series"),
    )
    subject = f"the model {name}" if name else f"the default model, {spec.name},"
    unknown = sorted(options.keys() - spec.setting_names)
    SettingsError.require(
        not unknown, f"{subject} has no setting {' or '.join(unknown)}; omit it or change the model"
    )
    return spec.settings_class(**{**options, "model": spec.name})


def select_settings(samples: "Samples", options: Mapping[str, Any]) -> ModelSettings:
    """Return `create_settings` for `samples`, with the model that is the default for them.

    A spec's `is_default_for` applies only if that model has every one of the `options`. A value
    that it rejects selects the default of the data kind, if that has the `options` too.
    """
    if not options.get("model"):
        for spec in MODEL_SPECS.values():
            is_eligible = spec.data_kind == samples.kind and options.keys() <= spec.setting_names
            if is_eligible and spec.is_default_for(samples):
                try:
                    return create_settings(samples.kind, {**options, "model": spec.name})
                except SettingsError:
                    if not options.keys() <= get_default_specs()[samples.kind].setting_names:
                        raise
    return create_settings(samples.kind, options)


def check_model_options(options: Mapping[str, Any]) -> None:
    """Raise `SettingsError` if `options` suit no model that any data could select."""
    if (name := options.get("model")) is not None:
        create_settings(get_model_spec(name).data_kind, options)
        return
    for spec in MODEL_SPECS.values():
        if type(spec).is_default_for is not ModelSpec.is_default_for:
            with suppress(SettingsError):
                create_settings(spec.data_kind, {**options, "model": spec.name})
                return
    errors = {}
    for data_kind in get_default_specs():
        try:
            create_settings(data_kind, options)
            return
        except SettingsError as error:
            errors[str(error)] = f"for {data_kind}: {error}"
    raise SettingsError("\n".join(errors.values() if len(errors) > 1 else errors))
