"""The environment variables that Ray and Tune read, most of them only once, when they are imported."""

import secrets

FOR_WORKERS = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # A plant finds its files from the working directory.
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "30",  # A trial that is stopped closes its run before its process takes the next.
}
FOR_TUNE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # Nothing restores from Tune's state.
}


def for_own_ray() -> dict[str, str]:
    """A Ray for one sweep: on loopback only, and with a token that exists only in its processes' memory."""
    return FOR_WORKERS | {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this chooses loopback on every system.
    }
