"""Building a model and its MTP head around weights that have not been read yet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlx import nn
from mlx.utils import tree_map_with_path
from mlx_lm.utils import _get_classes, infer_quant_config, load_config, load_model

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.inference_mlx._loading.files import ModelFiles, tensor_names
from generalist.inference_mlx._loading.tensors import Weights, read_weights
from generalist.inference_mlx._mtp import MtpHead
from generalist.inference_mlx._nvfp4 import ScaledNvfp4Linear


def check_architecture(name: str, config: dict[str, Any]) -> None:
    """Raises unless mlx-lm has this kind of model built in."""
    if config.get("model_file") is not None:
        raise ConfigError(
            f"{name} needs Python code of its own, which is never run. Choose another model."
        )
    try:
        _get_classes(config)
    except (ValueError, KeyError, TypeError, AttributeError):
        kind = one_line(str(config.get("model_type", "unknown")), 60)
        raise ConfigError(
            f"{name} is of type {kind}, which is not a text model that mlx-lm can run. "
            "Choose another, or serve it with another program and use --local."
        ) from None


def build(files: ModelFiles, folder: Path) -> tuple[nn.Module, MtpHead | None]:
    """The model whose documents, and unless it is a pack its weights, are staged in `folder`."""
    names = [name for path in files.tensors for name in tensor_names(path, files.remedy)]
    # Of ModelOpt's models, mlx-lm reads only some mixtures of experts.
    is_modelopt = any(name.endswith(".weight_scale_2") for name in names)
    is_dense = not any(".experts." in name for name in names)
    with _explained(files):
        config = load_config(folder)
        if files.is_pack or (is_modelopt and is_dense):
            weights = read_weights(files.tensors)
            model_class, args_class = _get_classes(config)
            model = model_class(args_class.from_dict(config))
            # Quantization's extra tensors must be renamed with their weights, so in one call.
            _fill(model, getattr(model, "sanitize", dict)(dict(weights)))
            return model, _mtp_head(model, config, weights)
        model, _ = load_model(folder, lazy=True, trust_remote_code=False)
        # mlx-lm reads more formats than the head does, and the model is whole without it.
        with suppress(ValueError):
            if any("mtp." in name for name in names):
                return model, _mtp_head(model, config, read_weights(files.tensors))
        return model, None


def _mtp_head(model: nn.Module, config: dict[str, Any], weights: Weights) -> MtpHead | None:
    # Configs declare a head that converters have dropped, so only the tensors can tell.
    own = {name.partition("mtp.")[2]: value for name, value in weights.items() if "mtp." in name}
    if not own or config["model_type"] != "qwen3_5":
        return None
    # Converters add 1 to the norms when they transpose the convolutions.
    if any("conv1d.weight" in name and value.shape[-1] != 1 for name, value in weights.items()):
        own = {name: value + 1 if "norm" in name else value for name, value in own.items()}
    head = MtpHead(model.language_model.args)
    _fill(head, own)
    return head


def _fill(module: nn.Module, weights: Weights) -> None:
    """Quantize each layer as its tensors are, and load them. Raises if any name or shape is off."""

    def fitted(path: str, layer: nn.Module) -> nn.Module:
        if f"{path}.scales" not in weights or not hasattr(layer, "to_quantized"):
            return layer
        plain = type(layer) is nn.Linear
        layer = layer.to_quantized(**infer_quant_config(path, layer, weights))
        scale = weights.get(f"{path}.global_scale")
        if scale is None or not plain or layer.mode != "nvfp4":
            return layer
        if scale.size not in (1, layer.weight.shape[0]):
            raise ValueError(f"{path} has {scale.size} global scales")
        return ScaledNvfp4Linear(layer.weight, layer.scales, scale, layer.get("bias"))

    leaves = module.leaf_modules()
    module.update_modules(tree_map_with_path(fitted, leaves, is_leaf=nn.Module.is_module))
    module.load_weights(list(weights.items()), strict=True)
    module.eval()


@contextmanager
def _explained(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
        cause = one_line(str(error), 300).rstrip(".")
        raise ConfigError(
            f"The weights of {files.name} do not match its config.json, or are in a format that "
            f"the engine cannot read: {cause}. {files.remedy}"
        ) from error
