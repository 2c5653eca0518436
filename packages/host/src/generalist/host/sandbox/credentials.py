"""Where secrets are usually kept: in which files, and in which variables."""

import re
from collections.abc import Mapping
from pathlib import Path

from generalist.core._internal import without_secrets

_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .npmrc .pypirc .pgpass
    .my.cnf .vault-token .terraform.d .password-store .pki .Xauthority .s3cfg .boto .mozilla
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .gradle/gradle.properties .cache/huggingface/token .local/share/keyrings .local/share/kwalletd
    .local/share/uv/credentials .claude .codex .gemini .generalist.env
    .bash_history .zsh_history .python_history Library/Keychains Library/Cookies
"""
_IN_CONFIG = "gcloud gh glab-cli hub op rclone sops git/credentials google-chrome chromium"
_IN_SYSTEM = (
    "/run /var/run /var/tmp /etc/shadow /etc/shadow- /etc/gshadow /etc/ssh /etc/ssl/private"
)
# These hold no secret, but lead to a program that does.
_AGENT_NAME = re.compile(
    r"_SOCK$|ASKPASS$|^(SSH_AGENT_PID|GPG_AGENT_INFO|DBUS_.*|(WAYLAND_)?DISPLAY|XAUTHORITY"
    r"|DOCKER_HOST|TMUX|XDG_RUNTIME_DIR)$",
    re.IGNORECASE,
)


def credential_paths(home: Path, config: Path) -> list[Path]:
    """What the sandbox always hides. `config` is the user's XDG configuration folder."""
    return [
        *(home / name for name in _IN_HOME.split()),
        *(config / name for name in _IN_CONFIG.split()),
        *map(Path, _IN_SYSTEM.split()),
    ]


def without_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a sandboxed program may have."""
    kept = without_secrets(environment).items()
    return {name: value for name, value in kept if not _AGENT_NAME.search(name)}
