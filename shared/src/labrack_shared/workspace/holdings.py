"""Which folders count toward a user's quota."""

from labrack_shared.storage.usage import Folders, Usage
from labrack_shared.workspace.environments import EnvironmentStore
from labrack_shared.workspace.layout import ENVIRONMENT, RUNNING, DataFolder, names_in
from labrack_shared.workspace.running_work import RunningWork


class UserHoldings:
    def __init__(self, data: DataFolder, user_id: str) -> None:
        self._data, self._index = data, data.users / user_id

    def sessions(self) -> list[str]:
        return names_in(self._index)

    def folders(self, session: str) -> Folders:
        if not (self._index / session).exists():
            return Folders([], [])
        files, state = self._data.uploaded_files / session, self._data.sessions / session
        layers = EnvironmentStore(state / ENVIRONMENT).layers
        if not (names := names_in(layers)):
            return Folders([files, state], [])
        rest = [state / name for name in names_in(state) if name != ENVIRONMENT]
        return Folders([files, *rest], [layers / name for name in names])

    def is_busy(self, session: str) -> bool:
        return not RunningWork(self._data.sessions / session / RUNNING).is_quiet


def usage_of(data: DataFolder, user_id: str) -> Usage:
    return Usage(data.usage / user_id, data.unmeasured / user_id, UserHoldings(data, user_id))
