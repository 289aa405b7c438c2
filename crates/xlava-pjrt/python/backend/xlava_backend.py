"""Maturin's build backend, but for the tag of a Linux wheel.

Under pip, maturin tags it `linux_x86_64`, which no index accepts. This has it find the widest manylinux tag that fits.
"""

from collections.abc import Mapping
from typing import Any

import maturin

build_editable = maturin.build_editable
build_sdist = maturin.build_sdist
get_requires_for_build_editable = maturin.get_requires_for_build_editable
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # Without a value, the option leaves the choice to maturin, or to the same option among the user's own.
    arguments = ["--compatibility", *maturin.get_maturin_pep517_args(config_settings)]
    return str(maturin.build_wheel(wheel_directory, {"build-args": arguments}, metadata_directory))
