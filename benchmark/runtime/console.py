"""Print progress bars and messages to standard error."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from geoshift.tasks.core.text import replace_unprintable


class ConsoleReporter:
    """Reports progress on the console, and collects notes for the HTML report."""

    def __init__(self, quiet: bool) -> None:
        self.console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        self.notes: list[str] = []

    def track_progress[Item](self, items: Sequence[Item], title: str) -> Iterator[Item]:
        """Yield `items` while showing a progress bar.

        A log file cannot redraw the bar, so there a long iteration prints a line at every 10%.
        """
        print_lines = not self.console.is_terminal and len(items) >= 30
        with Progress(console=self.console, redirect_stdout=False) as progress:
            task_id = progress.add_task(title, total=len(items))
            for index, item in enumerate(items):
                if print_lines and index and 10 * index % len(items) < 10:
                    self.console.print(progress.get_renderable())
                yield item
                progress.advance(task_id)

    def log_message(self, message: str) -> None:
        # The message may quote an untrusted file, whose control codes must not reach the terminal.
        self.console.print(Text(replace_unprintable(message)))

    def add_notes(self, *notes: str) -> None:
        """Print `notes`, and append them to `self.notes`."""
        for note in notes:
            self.notes.append(note)
            self.log_message(note)
