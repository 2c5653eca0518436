"""How a session in a chat differs from one in a terminal."""

from collections.abc import Sequence

from generalist.core import Extension, Session, SlashCommand, UserMessage

# By name, so that a new command, or an extension's, is out until somebody decides otherwise.
COMMANDS = (
    *("/help", "/status", "/stop", "/later", "/retry", "/compact"),
    *("/goal", "/goal show", "/goal clear"),
    *("/queue", "/queue delete", "/queue resume", "/queue clear"),
    *("/sessions", "/clear", "/resume", "/fork", "/save", "/load"),
    *("/history", "/history list", "/history search", "/history show", "/history forget"),
    *("/context", "/usage", "/usage show", "/cost", "/tools", "/tools search", "/tools show"),
    *("/todo", "/todo clear", "/notes", "/ps", "/ps stop"),
    *("/kernel", "/kernel status", "/kernel restart", "/skills", "/skill"),
)
# These read other people's conversations, or change what other sessions are told.
DISABLED_TOOLS = ("archive", "propose_lesson", "draft_skill")


class Manners(Extension):
    session: Session

    def instructions(self, window: int) -> str:
        return "The user is in a chat that shows plain text. Be brief, and write no Markdown."

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("/status", "Show the model and the policy", self._status, immediate=True),
            SlashCommand("/stop", "Stop the running turn", self._stop, immediate=True),
            SlashCommand("/later TASK", "Queue a task, and do not steer with it", self._later),
            SlashCommand(
                "/sessions [ID]",
                "List this chat's conversations, or read one",
                self._sessions,
                immediate=True,
            ),
        )

    async def _status(self, _: str) -> str:
        status = self.session.status
        state = "Working" if status.busy else "Idle"
        return f"{state}, on {status.provider} {status.model}, under the {status.policy} policy."

    async def _stop(self, _: str) -> str | None:
        if not self.session.status.busy:
            return "Nothing is running."
        self.session.interrupt()
        return None

    async def _later(self, task: str) -> UserMessage:
        return UserMessage(task)

    async def _sessions(self, id: str) -> None:
        self.session.submit(f"/history show {id}" if id else "/history")
