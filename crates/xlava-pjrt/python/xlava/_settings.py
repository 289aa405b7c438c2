"""JAX's thread-local settings, carried from the thread that lowers a callback to the one that runs it.

They are those by which JAX tells its compiled functions apart, so each call has the values that the lowering had.
"""

import contextlib
import functools
import gc
from collections.abc import Callable
from typing import Any


def bind(callback: Callable[..., Any]) -> Callable[..., Any]:
    """`callback`, to be run on any thread under the settings of this one."""
    values = [(setting, setting.value) for setting in _settings()]

    def with_settings(*arguments: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for setting, value in values:
                if setting.value is not value:
                    stack.enter_context(setting(value))
            return callback(*arguments)

    return with_settings


def _settings() -> list[Any]:
    from jax._src import config

    names = config.config_ext.trace_context_names()
    own = [config.config_states[name] for name in names if name in config.config_states]
    return own + _user_contexts(names.count("user_context"))


@functools.lru_cache(maxsize=1)
def _user_contexts(count: int) -> list[Any]:
    """What `jax.make_user_context` has made. JAX keeps no list, so they are sought whenever their `count` changes."""
    from jax._src import config

    return [instance for instance in gc.get_referrers(config.UserConfig) if type(instance) is config.UserConfig]
