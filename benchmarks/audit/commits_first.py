"""`ringfence` with a worker that commits before it publishes. The checker must catch it."""

from unittest.mock import patch

from ringfence import cli
from ringfence_worker.loop import Worker


class CommitsFirst(Worker):
    def _process(self, records, session, sizer):
        session.commit(records, None, lambda: None)
        session.settle()
        super()._process(records, session, sizer)


if __name__ == "__main__":
    with patch("ringfence.cli.commands.worker.Worker", CommitsFirst):
        cli.main()
