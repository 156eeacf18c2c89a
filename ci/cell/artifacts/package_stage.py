"""Making, proving and recording the artifacts of one cell."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from ci.cell.artifacts.making import kinds_for, make
from ci.cell.artifacts.proof import Proof, prove
from ci.cell.artifacts.runtime_needs import unpacked
from ci.cell.context import outputs
from ci.cell.context.ending import Ended
from ci.cell.context.job import Job
from ci.cell.folder.build_folder import BuildFolder
from ci.cell.sandbox import environment
from ci.results import Artifact
from doctor.core.schema import scrub
from envs.support.paths import erase

_SCHEMA = 1
_CHUNK_BYTES = 1 << 20


def package(job: Job, folder: BuildFolder) -> None:
    """An artifact that fails its proof is kept too, for a look at what is wrong with it."""
    work = folder.path / "packages"
    proofs: dict[str, Proof] = {}
    for kind in kinds_for(job):
        erase(work)
        with job.share():
            files = make(job, folder, kind, work / "made")
            contents = unpacked(job, folder.step.cmake, files, work / "unpacked")
            proof = proofs[kind] = prove(job, kind, files, contents)
            job.record.artifacts += (_kept(job, kind, file, proof) for file in files)
        job.log.write(f"{kind}: {proof.outcome}")
        _write_records(job, folder, proofs)
    erase(work)
    if failures := [proof.failure for proof in proofs.values() if proof.failure]:
        raise Ended("failed", *failures)


def _kept(job: Job, kind: str, file: Path, proof: Proof) -> Artifact:
    copy, checksum = outputs.keep(job, file, file.name), hashlib.sha256()
    with copy.open("rb") as content:
        while chunk := content.read(_CHUNK_BYTES):
            checksum.update(chunk)
    name = outputs.name_in_results(job, copy)
    return Artifact(name, kind, copy.stat().st_size, checksum.hexdigest(), proof.outcome)


def _write_records(job: Job, folder: BuildFolder, proofs: Mapping[str, Proof]) -> None:
    directory, result = outputs.directory(job), job.result("passed")
    sums = (f"{item.sha256}  {Path(item.file).name}\n" for item in result.artifacts)
    (directory / "SHA256SUMS").write_text("".join(sums), errors="surrogateescape")
    configure, prefix = folder.diagnosis.configure, folder.step.defines["CMAKE_INSTALL_PREFIX"]
    manifest = {
        "schema": _SCHEMA,
        "cell": result.id,
        "commit": result.commit,
        "dirty": result.dirty,
        "started_at": result.started_at,
        "environment": {"name": result.env, "key": environment.key(job)},
        "versions": result.versions,
        "options": {**configure.defines, "CMAKE_INSTALL_PREFIX": prefix},
        "disabled": result.disabled,
        "reproduce": result.reproduce,
        "artifacts": [asdict(item) for item in result.artifacts],
        "proofs": {kind: asdict(proof) for kind, proof in proofs.items()},
    }
    (directory / "manifest.json").write_text(json.dumps(scrub(manifest), indent=1) + "\n")
