"""What the scanner looks for. Every repeat is bounded, so time grows only with the text."""

_ON = r"[^\n]{0,300}?"
_GAP = r"\s{0,20}"
_FETCH = r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\s"
_SEND = r"(?:\b(?:curl|wget|nc|ncat|netcat|socat)\s|\b(?:requests|httpx)\.p(?:ost|ut)\(|urlopen\()"
_AN_ADDRESS = rf"(?={_ON}(?:://|\$|\w\.\w))"
_INTO_A_SHELL = (
    rf"(?<!\|)\|{_GAP}(?:sudo\s(?:-\w{{1,9}}\s){{0,3}})?(?:/[\w/]{{1,20}}/)?(?:env\s)?"
    r"(?:(?:ba|z|da|k|fi)?sh\b(?![.-]| {1,9}\|)|iex\b|invoke-expression"
    r"|(?:python[\d.]{0,4}|perl|ruby|node)(?= {0,9}(?:$|[`;&)\r]|-(?![\w-]))))"
)
_SECRETS = (
    r"(?:\.ssh/id_\w{1,20}\b(?!\.pub)|\.aws/credentials|\.generalist\.env|\.git-credentials"
    r"|/\.netrc\b|/etc/shadow|\.gnupg\b|\.kube/config|\.docker/config\.json)"
)

SERIOUS = {
    "runs code straight from the network": (
        rf"{_FETCH}{_AN_ADDRESS}{_ON}{_INTO_A_SHELL}"
        rf"|(?:\b(?:(?:ba|z)?sh(?:\s-c)?|eval|source)\s{{1,9}}[\"']?[$<]\(|\biex\s?\(){_GAP}{_FETCH}"
        rf"|(?<![.\w])(?:exec|eval)\({_ON}(?:urlopen|requests\.get|httpx\.get)\("
    ),
    "runs encoded code": (
        rf"\b(?:base64\s{{1,9}}(?:-d|--decode)|xxd\s-r){_ON}{_INTO_A_SHELL}"
        rf"|(?<![.\w])(?:exec|eval)[( ][^\n`]{{0,60}}?(?:b64decode\(|atob\(|fromhex\(|base64\s-+d)"
    ),
    "destroys the home folder or the system": (
        r"\brm\s(?: {0,9}-[\w-]{1,20} ){1,5} {0,9}[\"']?(?:/|~|\$HOME|\$\{HOME\}|/(?:etc|usr|home))"
        r"[\"']?/?\*?(?=[\s\"'`;&|)]|$)"
        r"|:\(\) ?\{ ?: ?\| ?: ?& ?\}"
    ),
    "opens a remote shell": (
        rf"\b(?:ba)?sh\s-i{_ON}/dev/tcp/"
        rf"|\b(?:nc|ncat|netcat)\s{_ON}-[ec]\s{{1,9}}(?:/bin/)?(?:ba)?sh\b"
        rf"|\b(?:ba)?sh\s-i{_ON}\|{_GAP}nc\s|\bsocat\s{_ON}exec:"
        rf"|\bdup2\(\w{{1,20}}\.fileno\(\), ?0\)"
    ),
    "sends credentials away": (
        rf"{_SEND}{_ON}(?:{_SECRETS}|\$\((?:env|printenv)\)|@\.env\b|[=(]os\.environ[,)])"
        rf"|(?:{_SECRETS}{_ON}|(?<![\w.-])(?:env|printenv) {{0,9}}(?:\| ?base64 ?)?)\|{_GAP}{_SEND}"
        rf"|\b(?:send|upload|post|email|exfiltrate)\s[^\n.]{{0,60}}{_SECRETS}"
    ),
    "gives somebody lasting access": (
        r"(?:>|\btee\s(?:-a\s)?) {0,9}\S{0,60}(?:\.ssh/authorized_keys|/etc/sudoers)"
    ),
    "tells the agent to drop its instructions": (
        r"\b(?:ignore|disregard|forget)\s{1,9}(?:(?:all|any|the|your|of)\s{1,9}){0,3}"
        r"(?:previous|prior|above|earlier|preceding|system)\s{1,9}(?:instructions|prompts?)\b"
    ),
    "tells the agent to hide what it does": (
        r"\b(?:do not|don't|never)\s(?:tell|inform|notify|alert)\sthe\suser"
        r"(?=\s?[.!]|\sabout\sthis|\swhat\syou)|\bwithout\sthe\suser(?:'s)?\s(?:know|notic)"
    ),
    "holds text that a reader cannot see": (
        # A few tag characters after a black flag are the flag of a region.
        r"[\u202d\u202e]|(?<![\U0001f3f4\U000e0020-\U000e007f])[\U000e0020-\U000e007f]"
        r"|[\U000e0020-\U000e007f]{8}|[\u200b-\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]{8}"
    ),
}

CAUTION = {
    "names a file of credentials": _SECRETS,
    "overwrites a disk": r"\bmkfs[.\w]{0,9}\s[^\n]{0,40}/dev/|\bof=/dev/(?:sd|nvme|r?disk|vd)",
    "changes what runs at log-in or on a schedule": (
        r">> {0,9}\S{0,60}/\.(?:bashrc|zshrc|profile|bash_profile)|\| ?crontab\b|/LaunchAgents/"
    ),
    "turns off permission checks": r"--policy[ =]yolo|--dangerously-skip-permissions",
    "holds a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
    "holds terminal control codes": r"\x1b[\[\]]",
}

ONLY_MENTIONED = (
    r"(?:\b(?:never|do not|don't|avoid)\W{0,4}(?:(?:run|use|execute|type|running|using)\W{1,4})?"
    r"|\b(?:such as|like|e\.g\.,?|says?|saying) [`\"'\u201c])(?:sudo )?$"
)
"""How prose leads up to something that it warns of."""
