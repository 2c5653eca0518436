"""Checking a pack's blobs against its manifest."""

import hashlib
from contextlib import suppress
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.inference_mlx._contracts import Report
from generalist.inference_mlx._loading.files import ModelFiles, fingerprint
from generalist.inference_mlx._loading.manifests import Layer, Pack
from generalist.inference_mlx._loading.meter import Meter


def pack_files(pack: Pack) -> ModelFiles:
    """A pack's files, once each has the right size and each document the right digest."""
    for layer in pack.documents + pack.tensors:
        path = layer.path(pack.blobs)
        if not path.is_file():
            raise _damaged(pack, layer, "is missing.")
        if (size := path.stat().st_size) != layer.size:
            fault = "truncated" if size < layer.size else "too long"
            raise _damaged(pack, layer, f"is {fault}: {size:,} of {layer.size:,} bytes. Delete it.")
    for layer in pack.documents:
        _check_digest(pack, layer, None)
    return ModelFiles(
        pack.name,
        pack.remedy,
        {layer.name: layer.path(pack.blobs) for layer in pack.documents},
        tuple(layer.path(pack.blobs) for layer in pack.tensors),
        pack.identity,
        is_pack=True,
    )


def verify_tensors(pack: Pack, report: Report, receipts: Path | None) -> None:
    """Hash the weights, unless a receipt says that these very files have passed before."""
    state = fingerprint(layer.path(pack.blobs) for layer in pack.tensors)
    if receipts and (receipts / state).exists():
        return
    meter = Meter(report, f"Verifying {pack.name}", pack.size)
    for layer in pack.tensors:
        _check_digest(pack, layer, meter)
    if receipts:
        with suppress(OSError):  # which only costs the next start this time again
            receipts.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            receipts.mkdir(mode=0o700, exist_ok=True)
            (receipts / state).touch(mode=0o600)


def _check_digest(pack: Pack, layer: Layer, meter: Meter | None) -> None:
    digest = hashlib.sha256()
    with layer.path(pack.blobs).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
            if meter:
                meter.advance(len(block))
    if digest.hexdigest() != layer.sha256:
        raise _damaged(pack, layer, "does not match its digest. Delete it.")


def _damaged(pack: Pack, layer: Layer, fault: str) -> ConfigError:
    blob = f"{one_line(layer.name, 100)} of {pack.name}, {layer.path(pack.blobs)},"
    return ConfigError(f"The blob for {blob} {fault} {pack.remedy}")
